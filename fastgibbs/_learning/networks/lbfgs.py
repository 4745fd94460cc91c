"""L-BFGS in float32, for millions of parameters.

SciPy's keeps some 40 float64 numbers for each parameter, and its own work on them takes longer than
a pass over a protein family. This one keeps 18 to 30 of half the size. The objective must be
concave.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.learning.axpy import CHUNK, add_then_dot
from fastgibbs._learning.networks.problem import NetworkProblem, Objective

_HISTORY_BYTES = 640e6
_ROUNDING = 1e-8  # of a value, whose terms have errors of float32 with random signs
_N_TRIALS = 12
_FIRST_STRETCH = 0.02


def history_length(size: int) -> int:
    """Return the number of steps that are remembered."""
    return int(np.clip(_HISTORY_BYTES / (8 * size), 4, 10))


class _PastStep(NamedTuple):
    step: np.ndarray
    fall: np.ndarray  # of the slopes, over the step
    curvature: float  # the product of the two


class _Trial(NamedTuple):
    theta: np.ndarray
    value: float
    slopes: np.ndarray
    curvature: float  # along the step that led here


class _Vectors:
    """Products of long vectors, each fused with an update so that memory is read once."""

    def __init__(self, size: int, threads: int | None) -> None:
        self._sums = np.empty(-(-size // CHUNK))
        self._threads = threads

    def add_then_dot(self, y: np.ndarray, a: float, x: np.ndarray, w: np.ndarray) -> float:
        """Add ``a * x`` to y, and return y times w."""
        sums = self._sums
        add_then_dot(y, a, x, w, sums, items=len(sums), item_ns=CHUNK, threads=self._threads)
        return float(sums.sum())

    def dot(self, y: np.ndarray, w: np.ndarray) -> float:
        return self.add_then_dot(y, 0.0, y, w)


def climb(
    problem: NetworkProblem,
    objective: Objective,
    start: np.ndarray,
    tolerance: float,
    max_steps: int,
) -> tuple[np.ndarray, float]:
    """Return the best parameters of a problem without a lasso, and their steepest slope."""
    scale = problem.scale()
    vectors = _Vectors(len(start), problem.threads)

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(theta)
        shrink = problem.ridge * theta
        value -= vectors.dot(shrink, theta) / 2
        gradient -= shrink
        del shrink
        gradient = problem.centred(gradient)
        gradient /= scale
        problem.tick()
        return value, gradient

    def search_line(
        theta: np.ndarray, value: float, step: np.ndarray, rise: float
    ) -> _Trial | None:
        """Shorten `step` in place, until it neither lowers the value nor overshoots far."""
        for _ in range(_N_TRIALS):
            point = problem.uncentred(step / scale)
            point += theta
            new_value, new_slopes = evaluate(point)
            curvature = rise - vectors.dot(step, new_slopes)
            if new_value >= value - _ROUNDING * abs(value) and curvature < 3 * rise:
                return _Trial(point, new_value, new_slopes, curvature)
            shorten = min(max(rise / curvature, 0.1), 0.5) if curvature > 0 else 0.5
            step *= shorten
            rise *= shorten
            del point, new_slopes
        return None

    history: deque[_PastStep] = deque()
    theta = start
    value, slopes = evaluate(start)
    stretch = _FIRST_STRETCH
    for _ in range(max_steps):
        if _steepest(slopes) <= tolerance:
            break
        step, rise = _propose_step(slopes, history, stretch, vectors)
        if len(history) == history_length(len(theta)):
            history.popleft()  # before the trials, which need its memory
        trial = search_line(theta, value, step, rise)
        if trial is None or not trial.curvature > 0:  # only rounding is left
            break
        fall = slopes
        stretch = trial.curvature / vectors.add_then_dot(fall, -1.0, trial.slopes, fall)
        history.append(_PastStep(step, fall, trial.curvature))
        theta = trial.theta
        value = trial.value
        slopes = trial.slopes
        problem.report(theta)
    return theta, _steepest(slopes)


def _propose_step(
    slopes: np.ndarray, history: deque[_PastStep], stretch: float, vectors: _Vectors
) -> tuple[np.ndarray, float]:
    """Return the step of the two-loop recursion, and its product with the slopes.

    Each addition of ``factor * addend`` waits for the next product, and shares its pass.
    """
    step = slopes.copy()
    shares = []
    factor = 0.0
    addend = slopes
    for past in reversed(history):
        shares.append(vectors.add_then_dot(step, factor, addend, past.step) / past.curvature)
        factor = -shares[-1]
        addend = past.fall
    vectors.add_then_dot(step, factor, addend, step)
    step *= stretch
    factor = 0.0
    for past in history:
        product = vectors.add_then_dot(step, factor, addend, past.fall)
        factor = shares.pop() - product / past.curvature
        addend = past.step
    return step, vectors.add_then_dot(step, factor, addend, slopes)


def _steepest(slopes: np.ndarray) -> float:
    return float(max(slopes.max(), -slopes.min()))
