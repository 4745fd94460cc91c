"""The one `prange` loop, and the prologue by which any kernel hands itself over to it.

A loop compiled for each kernel would take a second each time, mostly to unpack the arguments from
Python once more. So the kernel's own entry does that. `SpreadCompiler` puts this before its body:

    def kernel(*args, start, stop):
        if start < 0:
            loop, start, stop, n_parts = the `Launch` at address -start
            return loop(lambda a, b: kernel(*args, a, b), start, stop, n_parts)
"""

import ctypes
import functools
from typing import Any

from numba import int64, prange

from fastgibbs._kernels.base.internals import LOOP_TYPES, code_address
from fastgibbs._kernels.base.jit import kernel
from fastgibbs._kernels.base.vectors import call_at


@functools.partial(kernel, parallel=True)
def _loop(run_part: int, frame: int, start: int, stop: int, n_parts: int) -> None:
    n = stop - start
    for part in prange(n_parts):
        k = int64(part)
        call_at(run_part, (frame, start + n * k // n_parts, start + n * (k + 1) // n_parts))


class Launch:
    """Runs kernels on Numba's pool, one at a time. Making it compiles the loop."""

    def __init__(self) -> None:
        self._words = (ctypes.c_int64 * 4)(code_address(_loop, LOOP_TYPES))
        self._request = -ctypes.addressof(self._words)

    def __call__(
        self, code: Any, args: tuple[Any, ...], start: int, stop: int, n_parts: int
    ) -> None:
        """Run `code(*args, start, stop)` in parts."""
        words = self._words
        words[1] = start
        words[2] = stop
        words[3] = n_parts
        code(*args, self._request, 0)
