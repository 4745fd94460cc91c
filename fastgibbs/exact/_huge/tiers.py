"""Shrinking the huge numbers of a sum, so that all its values keep their order.

Write each term as ``count * step + rest``, with whole counts. If the step is far above the sum of
all the rests, then the counts decide the order of two sums, and the rests only break ties. Any
other step that is far above the rests does the same. The rests may in turn have such a *tier*.
"""

import math
from typing import NamedTuple

import numpy as np

_MOST_STEPS = 2**14  # in the largest term


class Tier(NamedTuple):
    """The part ``counts * step`` of some terms, which became ``counts * new_step``."""

    counts: np.ndarray
    step: float
    new_step: float


def shrink_tiers(terms: np.ndarray, huge: float, margin: float) -> tuple[np.ndarray, list[Tier]]:
    """Return the terms with those above `huge` shrunk, and their tiers from the top down.

    Sums whose counts differ stay more than `margin` apart, and the others keep their difference.
    """
    step = largest = float(np.abs(terms).max(initial=0.0))
    while step > max(huge, largest / _MOST_STEPS):
        rest = _remainders(terms, step)
        if step >= _far_above(rest, margin):
            counts = np.rint(terms / step)
            rest, lower = shrink_tiers(rest, huge, margin)
            new_step = min(step, safe_step(rest, margin) or step)
            return counts * new_step + rest, [Tier(counts, step, new_step), *lower]
        step = float(np.abs(rest).max())  # as in Euclid's algorithm
    return terms, []


def safe_step(terms: np.ndarray, margin: float) -> float:
    """Return a power of two that outweighs any sum of these terms, or 0 if 0 would do."""
    least = _far_above(terms, margin)
    return least and 2 * math.ldexp(0.5, math.frexp(least)[1])


def _far_above(terms: np.ndarray, margin: float) -> float:
    with np.errstate(over="ignore"):
        return 4 * (float(np.abs(terms).sum()) + margin)


def _remainders(terms: np.ndarray, step: float) -> np.ndarray:
    """Return each term less the nearest multiple of `step`. Nothing here rounds."""
    rest = np.fmod(terms, step)
    return rest - np.where(np.abs(rest) > step / 2, np.copysign(step, rest), 0.0)
