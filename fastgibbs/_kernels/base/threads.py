"""Running a serial kernel on several threads.

Every kernel is a `nogil` function over a range of items (chains, groups or panels), and its result
does not depend on how the range is cut. So threads are optional, and are left out where Numba's
pool would be unsafe: in a forked child, where GNU OpenMP kills the process, and while another
Python thread uses the pool, which aborts the workqueue layer.
"""

import multiprocessing
import os
import threading
import types
from collections.abc import Callable
from typing import Any

import numba
from numba import prange

from fastgibbs._kernels.base.jit import inline, kernel
from fastgibbs._kernels.base.vectors import address_of, call_at, value_at

SLICE_NS = 50e6  # the work that a thread does before Python may answer Ctrl-C
_LAUNCH_NS = 20e3  # the least work that is worth a thread

_pool_lock = threading.Lock()
_serial: Any = None  # each driver has its own


def _pool_was_inherited() -> bool:
    """Tell whether this process was forked from one that may have started Numba's pool."""
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return multiprocessing.parent_process() is not None


def _retire_pool() -> None:
    _pool_lock.acquire(blocking=False)


if _pool_was_inherited():
    _retire_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_retire_pool)


def thread_limit(threads: int | None) -> int:
    """Return the number of threads that a call may use."""
    return min(threads or numba.config.NUMBA_NUM_THREADS, numba.config.NUMBA_NUM_THREADS)


def count_parts(items: int, item_ns: float, threads: int | None) -> int:
    """Return the number of threads that some work is worth."""
    n_parts = min(items, int(items * item_ns / _LAUNCH_NS))
    return min(n_parts, thread_limit(threads)) if n_parts > 1 else 1


def _drive(args: tuple[Any, ...], start: int, stop: int, n_parts: int) -> None:
    shared = address_of(args)  # a parallel loop cannot take nested tuples
    n = stop - start
    for part in prange(n_parts):
        k = numba.int64(part)
        _serial(*value_at(shared), start + n * k // n_parts, start + n * (k + 1) // n_parts)


def _make_driver(function: Callable[..., None], serial: Any) -> Any:
    # A closure would never hit the disk cache, so the driver finds its kernel as a global.
    driver = types.FunctionType(_drive.__code__, {**globals(), "_serial": serial})
    driver.__qualname__ = f"drive_{function.__qualname__}"
    return kernel(driver, parallel=True)


class Parallel:
    """A kernel `function(*args, start, stop)` with a `prange` driver around it."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.serial = kernel(function)
        self._alone, self._driver = self.serial, _make_driver(function, self.serial)

    def __call__(self, *args: Any, items: int, item_ns: float, threads: int | None) -> None:
        """Run the kernel on `range(items)`, where one item takes about `item_ns` nanoseconds."""
        n_parts = count_parts(items, item_ns, threads)
        if n_parts == 1 and items * item_ns < SLICE_NS:
            self._alone(*args, 0, items)
            return
        at_once = n_parts * max(1, int(4 * SLICE_NS / item_ns))
        for start in range(0, items, at_once):
            self._run(args, start, min(start + at_once, items), n_parts)

    def _run(self, args: tuple[Any, ...], start: int, stop: int, n_parts: int) -> None:
        if n_parts == 1 or not _pool_lock.acquire(blocking=False):
            self._alone(*args, start, stop)
            return
        # Numba fixes the start method of multiprocessing when it starts its pool.
        method_was_open = multiprocessing.get_start_method(allow_none=True) is None
        try:
            self._driver(args, start, stop, min(n_parts, stop - start))
        finally:
            if method_was_open:
                multiprocessing.set_start_method(None, force=True)
            _pool_lock.release()


class Pinned(Parallel):
    """A `Parallel` kernel whose arguments have the same Numba types in every call.

    Working out the types of some twenty arrays takes four times as long as the rest of a call, so
    it is done once. That is safe only if the kernel's own modules make all of those arrays. The
    driver then also calls the kernel by its address, and need not compile it a second time.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        drive = _typed_once(_make_driver(function, _call_at))
        self._alone, self._entry = _typed_once(self.serial), 0

        def drive_by_address(args: tuple[Any, ...], start: int, stop: int, n_parts: int) -> None:
            if not self._entry:
                signature = tuple(map(numba.typeof, (*args, start, stop)))
                self.serial.compile(signature)
                code = self.serial.overloads[signature]
                self._entry = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
            drive((self._entry, *args), start, stop, n_parts)

        self._driver = drive_by_address


@inline
def _call_at(entry: int, *args: Any) -> None:
    call_at(entry, args)


def _typed_once(dispatcher: Any) -> Callable[..., None]:
    compiled = None

    def call(*args: Any) -> None:
        nonlocal compiled
        if compiled is None:
            compiled = dispatcher.compile(tuple(map(numba.typeof, args)))
        compiled(*args)

    return call
