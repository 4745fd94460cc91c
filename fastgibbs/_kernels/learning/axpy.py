"""The one step of L-BFGS's recursion, on long float32 vectors. No sum depends on the threads."""

import numpy as np

from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import convert, fma, lane_sum, load, splat, store

CHUNK = 2**13


@Parallel
def add_then_dot(
    y: np.ndarray, a: float, x: np.ndarray, w: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    """Add ``a * x`` to y, and set `sums`, (chunk,), to the new y times w. x may be y, or w."""
    for chunk in range(start, stop):
        first = CHUNK * chunk
        last = min(CHUNK * (chunk + 1), len(y))
        whole = last - (last - first) % 16
        totals = splat(0.0, np.float64, 16)
        for k in range(first, whole, 16):
            new = fma(load(x, k, 16), a, load(y, k, 16))
            store(y, k, new)
            totals += convert(new * load(w, k, 16), np.float64)
        sums[chunk] = lane_sum(totals)
        for k in range(whole, last):
            y[k] += a * x[k]
            sums[chunk] += y[k] * w[k]
