"""How far a transition matrix is from detailed balance, and from keeping a distribution."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import Matrix

TOLERANCE = 1e-9  # of a relative residual in float64
# Below this a float64 probability nears underflow, and a ratio of two says nothing.
_LEAST_RESOLVED = 1e-280
_BLOCK_ENTRIES = 2**18


class Balance(NamedTuple):
    """The largest gaps between the flows ``p[a] T[a, b]`` and ``p[b] T[b, a]``."""

    absolute: float
    absolute_pair: tuple[int, int]
    relative: float  # divided by the larger of the two flows
    relative_pair: tuple[int, int]


def tolerance_of(values: object) -> float:
    """Return the relative error that rounding may leave in probabilities of this type."""
    return 1e-5 if getattr(values, "dtype", None) == np.float32 else TOLERANCE


def _moves(matrix: Matrix) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the source, the target and the probability of each possible move, in blocks."""
    n_states = matrix.shape[0]
    step = max(1, _BLOCK_ENTRIES * n_states // matrix.size)
    for start in range(0, n_states, step):
        block = sparse.coo_array(matrix[start : start + step])
        yield block.row + start, block.col, block.data


def balance(matrix: Matrix, log_p: np.ndarray) -> Balance:
    """Compare the flows of every pair of states. Ratios are taken in logs, so p may be tiny."""
    absolute = relative = (0.0, (0, 0))
    for a, b, forward in _moves(matrix):
        with np.errstate(divide="ignore"):
            there = log_p[a] + np.log(forward)
            back = log_p[b] + np.log(matrix[b, a])
        # Each pair is judged in the direction of its larger flow.
        shortfall = -np.expm1(np.minimum(back - there, 0))
        shortfall[there - np.maximum(log_p[a], log_p[b]) < np.log(_LEAST_RESOLVED)] = 0
        absolute = max(absolute, _largest(shortfall * np.exp(there), a, b))
        relative = max(relative, _largest(shortfall, a, b))
    return Balance(*absolute, *relative)


def _largest(values: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[float, tuple[int, int]]:
    where = values.argmax()
    return abs(float(values[where])), (int(a[where]), int(b[where]))


def stationary_residual(matrix: Matrix, log_p: np.ndarray) -> float:
    """Return the largest relative gap between the flows into and out of a state.

    They are equal for every state exactly when p is stationary. Staying put is left out of
    both, so that it cannot hide a fault in a chain that rarely moves.
    """
    inflow = np.zeros(len(log_p))
    outflow = np.zeros(len(log_p))
    p = np.exp(log_p)
    for a, b, forward in _moves(matrix):
        flow = np.where(a == b, 0, p[a] * forward)
        np.add.at(inflow, b, flow)
        np.add.at(outflow, a, flow)
    larger = np.maximum(np.maximum(inflow, outflow), _LEAST_RESOLVED)
    return float((np.abs(inflow - outflow) / larger).max())
