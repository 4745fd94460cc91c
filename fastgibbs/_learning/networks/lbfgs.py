"""L-BFGS in float32, for millions of parameters.

SciPy's keeps some 40 float64 numbers for each parameter, and its own work on them takes longer than
a pass over a protein family. This one keeps 18 to 30 of half the size. The objective must be
concave.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgibbs._kernels.learning.axpy import CHUNK, add_then_dot

_HISTORY_BYTES = 640e6
_ROUNDING = 1e-8  # of a value, whose terms have errors of float32 with random signs
_N_TRIALS = 12


def history_length(size: int) -> int:
    """Return the number of steps that are remembered."""
    return int(np.clip(_HISTORY_BYTES / (8 * size), 4, 10))


def climb(
    problem: Any,
    objective: Callable[[np.ndarray], tuple[Any, np.ndarray]],
    start: np.ndarray,
    tolerance: float,
    max_steps: int,
) -> tuple[np.ndarray, float]:
    """Return the best parameters of a `Problem` without a lasso, and their steepest slope."""
    scale, sums = problem.scale(), np.empty(-(-len(start) // CHUNK))

    def dot(y: np.ndarray, w: np.ndarray, a: float = 0.0, x: np.ndarray | None = None) -> float:
        """Add ``a * x`` to y, and return y times w."""
        x = y if x is None else x
        add_then_dot(y, a, x, w, sums, items=len(sums), item_ns=CHUNK, threads=problem.threads)
        return float(sums.sum())

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(theta)
        shrink = problem.ridge * theta
        value -= dot(shrink, theta) / 2
        gradient -= shrink
        del shrink
        gradient = problem.centred(gradient)
        gradient /= scale
        problem.tick()
        return value, gradient

    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque()
    theta, (value, slopes), stretch = start, evaluate(start), 0.02
    for _ in range(max_steps):
        if max(slopes.max(), -slopes.min()) <= tolerance:
            break
        step, shares, a, x = slopes.copy(), [], 0.0, slopes
        for s, y, curvature in reversed(history):
            shares.append(dot(step, s, a, x) / curvature)
            a, x = -shares[-1], y
        dot(step, step, a, x)
        step *= stretch
        a = 0.0
        for s, y, curvature in history:
            a, x = shares.pop() - dot(step, y, a, x) / curvature, s
        rise = dot(step, slopes, a, x)
        if len(history) == history_length(len(theta)):
            history.popleft()
        s = y = x = slopes  # lets go of the oldest step
        for _ in range(_N_TRIALS):
            point = problem.uncentred(step / scale)
            point += theta
            new_value, new_slopes = evaluate(point)
            drop = rise - dot(step, new_slopes)
            if new_value >= value - _ROUNDING * abs(value) and drop < 3 * rise:
                break
            shorten = min(max(rise / drop, 0.1), 0.5) if drop > 0 else 0.5
            step *= shorten
            rise *= shorten
            point = new_slopes = slopes  # lets go of the trial
        else:
            break
        if not drop > 0:  # only rounding is left
            break
        stretch = drop / dot(slopes, slopes, -1.0, new_slopes)
        history.append((step, slopes, drop))
        theta, value, slopes = point, new_value, new_slopes
    return theta, float(max(slopes.max(), -slopes.min()))
