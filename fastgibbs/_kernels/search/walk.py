"""One state that moves by single flips, with its fields and sums cached in float64."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import inline, kernel
from fastgibbs._kernels.base.vectors import lowest_one
from fastgibbs._kernels.search.layout import Limits, Sparse

LANES = 16
ENERGY, VIOLATION, N_VIOLATED = range(3)  # the entries of a score
_SAME = 1e-9  # the relative difference between violations that rounding can explain


class Walk(NamedTuple):
    """A state, and the best one so far. Arrays over units are padded with zeros to `LANES`."""

    spins: np.ndarray  # (unit,)
    fields: np.ndarray  # (unit,)
    sums: np.ndarray  # (row,): As
    score: np.ndarray
    best_spins: np.ndarray
    best_score: np.ndarray


@inline
def entries(matrix: Sparse, row: int) -> range:
    """Return a row's places. Unsigned indices need no test for negative ones."""
    return range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1]))


@inline
def excess(limits: Limits, row: int, total: float) -> float:
    """Return by how much a sum is above its upper bound or, negative, below its lower one."""
    distance = max(total - limits.upper[row], 0.0) - max(limits.lower[row] - total, 0.0)
    return distance if abs(distance) > limits.tolerance[row] else 0.0


@inline
def flip(couplings: Sparse, limits: Limits, walk: Walk, unit: int) -> None:
    """Flip a spin, and keep the new state if it is the best."""
    change = -2 * walk.spins[unit]
    score = walk.score
    best = walk.best_score
    score[ENERGY] -= change * walk.fields[unit]
    walk.spins[unit] += change
    for k in entries(couplings, unit):
        walk.fields[couplings.columns[k]] += change * couplings.values[k]
    for k in entries(limits.by_unit, unit):
        row = limits.by_unit.columns[k]
        before = excess(limits, row, walk.sums[row])
        walk.sums[row] += change * limits.by_unit.values[k]
        after = excess(limits, row, walk.sums[row])
        score[N_VIOLATED] += int(after != 0) - int(before != 0)
        score[VIOLATION] += (abs(after) - abs(before)) * limits.scale[row]
    if not score[N_VIOLATED]:
        score[VIOLATION] = 0.0
    if score[VIOLATION] < best[VIOLATION] * (1 - _SAME) or (
        score[VIOLATION] <= best[VIOLATION] * (1 + _SAME) and score[ENERGY] < best[ENERGY]
    ):
        best[ENERGY] = score[ENERGY]
        best[VIOLATION] = score[VIOLATION]
        for k in range(len(walk.spins)):
            walk.best_spins[k] = walk.spins[k]


@kernel
def follow_gray_code(couplings: Sparse, limits: Limits, walk: Walk, start: int, stop: int) -> None:
    """Make these steps of the path on which steps 1 to 2^n - 1 visit every state."""
    for step in range(start, stop):
        flip(couplings, limits, walk, lowest_one(step))
