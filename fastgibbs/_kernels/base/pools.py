"""Two pools of threads: Numba's where it is safe, and plain Python threads where it is not.

Numba's pool launches work sooner, but it can end the process. Its workqueue layer aborts
when two threads launch at once, and the other thread may be the user's. GNU OpenMP kills or hangs
a forked child if the parent has used it, even through another library.
"""

import _thread
import functools
import multiprocessing
import os
import queue
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numba

from fastgibbs._kernels.base.spread import Launch
from fastgibbs._kernels.base.trials import WINDOW

Code: TypeAlias = Callable[..., None]
Launcher: TypeAlias = Callable[[Code, tuple[Any, ...], int, int, int], None]

# The `prange` loop is slow to compile, and a process's first few launches cannot repay that.
LAUNCHES_BEFORE_PRANGE = WINDOW
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def _numba_pool_exists() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


_pool_predates_import = _numba_pool_exists()


def _may_have_been_forked() -> bool:
    """Tell whether a fork before the import of this module may have left GNU OpenMP broken."""
    if sys.platform != "linux":
        return _pool_predates_import and multiprocessing.parent_process() is not None
    flags = 0
    with suppress(OSError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    # Some sandboxes report no flags.
    return bool(flags & _FORKED_WITHOUT_EXEC) if flags else _pool_predates_import


def _start_numba_pool() -> str:
    """Start Numba's pool and return the name of its layer, or "" after a fork."""
    if _may_have_been_forked():
        return ""
    # Numba fixes the start method of multiprocessing when it starts its pool.
    method_was_open = multiprocessing.get_start_method(allow_none=True) is None
    try:
        numba.get_num_threads()
    finally:
        if method_was_open:
            multiprocessing.set_start_method(None, force=True)
    return numba.threading_layer()


class Pools:
    """This process's threads. Only the holder of `lock` uses them."""

    def __init__(self) -> None:
        self._begin(is_forked=False)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: self._begin(is_forked=True))

    def _begin(self, is_forked: bool) -> None:
        self.lock = _thread.allocate_lock()
        self.is_forked = is_forked
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._n_workers = self._n_launches = 0
        self._prange: Launch | None = None
        self._layer = "" if is_forked else None

    @property
    def layer(self) -> str:
        if self._layer is None:
            self._layer = _start_numba_pool()
        return self._layer

    def launcher(self, threads: int | None) -> Launcher:
        """Return the function for one launch, after any compiling that it needs."""
        if self._prange is None:
            self._n_launches += 1
            if self.layer not in ("omp", "tbb") or self._n_launches <= LAUNCHES_BEFORE_PRANGE:
                return self._run_on_python_threads
            self._prange = Launch()
        if threads is None or threads >= numba.config.NUMBA_NUM_THREADS:
            return self._prange
        return functools.partial(_run_on_fewer, threads, self._prange)

    def forgo(self) -> Launcher:
        """Count a launch that could have used threads, and return the function that uses none."""
        self._n_launches += 1
        return _run_alone

    def _run_on_python_threads(
        self, code: Code, args: tuple[Any, ...], start: int, stop: int, n_parts: int
    ) -> None:
        """Run `code(*args, start, stop)` in parts. Even Ctrl-C waits until all have ended.

        A `ThreadPoolExecutor` is slower to launch, and refuses work once the main thread
        has ended.
        """
        if self.layer:
            n_parts = min(n_parts, numba.get_num_threads())
        with suppress(RuntimeError):  # the system allows no more threads
            while self._n_workers < n_parts - 1:
                _thread.start_new_thread(_serve, (self._jobs,))
                self._n_workers += 1
        n_parts = min(n_parts, self._n_workers + 1)
        cuts = [start + (stop - start) * k // n_parts for k in range(n_parts + 1)]
        errors: list[BaseException] = []
        ended: list[int] = []
        wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()

        def run_part(k: int) -> None:
            try:
                code(*args, cuts[k], cuts[k + 1])
            except BaseException as error:
                errors.append(error)
            ended.append(k)
            wakeups.put(None)

        # `list` hands out all of these in one step, which Ctrl-C cannot split.
        handouts = map(self._jobs.put, [functools.partial(run_part, k) for k in range(1, n_parts)])
        try:
            list(handouts)
            code(*args, cuts[0], cuts[1])
        finally:
            while len(ended) < n_parts - 1:
                try:
                    wakeups.get()
                except KeyboardInterrupt as error:
                    errors.append(error)
        if errors:
            raise errors[0]


def _run_alone(code: Code, args: tuple[Any, ...], start: int, stop: int, _: int) -> None:
    code(*args, start, stop)


def _run_on_fewer(threads: int, launch: Launch, *job: Any) -> None:
    """Keep Numba from waking all of its threads, also those that have no part."""
    allowed = numba.get_num_threads()
    try:
        numba.set_num_threads(min(threads, allowed))
        launch(*job)
    finally:
        numba.set_num_threads(allowed)


def _serve(jobs: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        jobs.get()()
