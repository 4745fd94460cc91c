"""Someone else's parallel Numba code. It does not import fastgibbs."""

import numba


@numba.njit(parallel=True, nogil=True, cache=True)
def total(values):
    result = 0.0
    for i in numba.prange(len(values)):
        result += values[i]
    return result
