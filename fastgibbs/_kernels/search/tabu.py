"""Tabu search on cached fields, in float64.

Each move makes the cheapest flip among the units that have not moved lately, uphill or not. So it
passes through barriers of any height, such as a user's penalty terms: two flips make a swap, and
four an exchange.

A violated constraint costs its weight times the violation. Weights rise while their rows are
violated and fall while the walk finds feasible states, so the walk keeps crossing the boundary. An
equality also has a multiplier, which makes its two sides equally attractive.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.vectors import (
    lane_max,
    lane_numbers,
    load,
    maximum,
    pointer,
    select,
    splat,
)
from fastgibbs._kernels.search.layout import Limits, Sparse
from fastgibbs._kernels.search.population import next_random

LANES = 16
_GROWTH = 1.05
_STEP = 0.5  # added to the violation of an equality, so that a flip that meets it exactly stands out
_MULTIPLIER_RATE = 0.02
_WEIGHT_RANGE = 1e-18, 1e18


class Walk(NamedTuple):
    """A search in progress. All is float64, and arrays over units are padded to `LANES`."""

    spins: np.ndarray  # (unit,), 0 in the padding
    fields: np.ndarray  # (unit,)
    penalties: np.ndarray  # (unit,): what a flip adds to the constraints' cost; inf in the padding
    free_at: np.ndarray  # (unit,): the move from which a unit may flip again
    parts: np.ndarray  # the term of `penalties` that each entry of A stands for
    sums: np.ndarray  # (row,): As
    weights: np.ndarray  # (row,)
    multipliers: np.ndarray  # (row,)
    best: np.ndarray  # (unit,): the best spins so far
    scores: np.ndarray  # the energy of `spins`, then the violation and the energy of `best`


@inline
def _excess(limits: Limits, row: int, total: float) -> float:
    """Return by how much a sum is above its upper bound or, negative, below its lower one."""
    excess = max(total - limits.upper[row], 0.0) - max(limits.lower[row] - total, 0.0)
    return excess if abs(excess) > limits.tolerance[row] else 0.0


@helper
def _price_row(limits: Limits, walk: Walk, row: int) -> None:
    """Bring a row's terms of `walk.penalties` up to date."""
    starts, units, values = limits.by_row
    above, below = walk.sums[row] - limits.upper[row], limits.lower[row] - walk.sums[row]
    weight, multiplier, tolerance = walk.weights[row], walk.multipliers[row], limits.tolerance[row]
    step = _STEP if limits.lower[row] == limits.upper[row] else 0.0
    now = max(above, below) + step if max(above, below) > tolerance else 0.0
    for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        change = -2 * values[k] * walk.spins[units[k]]
        after = max(above + change, below - change)
        part = weight * ((after + step if after > tolerance else 0.0) - now) + multiplier * change
        walk.penalties[units[k]] += part - walk.parts[k]
        walk.parts[k] = part


@helper
def _adapt(limits: Limits, walk: Walk, was_feasible: bool, growth: float) -> tuple[int, float]:
    """Adjust the weights and multipliers; return the rows violated, and by how much in all."""
    n_violated, violation = 0, 0.0
    for row in range(len(walk.sums)):
        excess, weight = _excess(limits, row, walk.sums[row]), walk.weights[row]
        n_violated += excess != 0
        violation += abs(excess) * limits.scale[row]
        if was_feasible:
            walk.weights[row] = max(weight / _GROWTH, _WEIGHT_RANGE[0])
        elif excess:
            walk.weights[row] = min(weight * growth, _WEIGHT_RANGE[1])
        if excess and limits.lower[row] == limits.upper[row]:
            walk.multipliers[row] += _MULTIPLIER_RATE * (weight if excess > 0 else -weight)
        _price_row(limits, walk, row)
    return n_violated, violation


@inline
def _choose(walk: Walk, move: int, record: float) -> int:
    """Return the cheapest unit that is free to flip, or whose cost is below `record`."""
    gains, units = splat(-np.inf, np.float64, LANES), splat(0, np.float64, LANES)
    spins, fields = pointer(walk.spins, 0), pointer(walk.fields, 0)
    penalties, free_at = pointer(walk.penalties, 0), pointer(walk.free_at, 0)
    for k in range(0, len(walk.spins), LANES):
        gain = load(spins, k, LANES) * load(fields, k, LANES) * -2.0 - load(penalties, k, LANES)
        better = (gain > gains) & ((load(free_at, k, LANES) < move + 0.5) | (gain > -record))
        gains, units = select(better, gain, gains), select(better, float(k), units)
    units = select(gains == lane_max(gains), units + lane_numbers(np.float64, LANES), 0.0)
    return int(lane_max(maximum(units, 0.0)))


@kernel
def walk_on(
    couplings: Sparse, limits: Limits, walk: Walk, n_moves: int, tenure: int, urgency: float, seed: int
) -> None:
    """Make moves, after each of which the unit rests for 1 to `tenure` more.

    With an `urgency` of 1, weights rise as fast as they fall. With less, the walk is infeasible for
    more of the time, and keeps closer to low energies.
    """
    n_units, n_rows = len(couplings.starts) - 1, len(walk.sums)
    period = 4 + (2 * len(walk.parts) + 10 * n_rows) // n_units  # so that adapting is a small part of the work
    random, energy, was_feasible = np.uint64(seed), walk.scores[0], False
    n_violated, violation = 0, 0.0
    for move in range(n_moves):
        if n_rows and move % period == 0:
            n_violated, violation = _adapt(limits, walk, was_feasible, _GROWTH**urgency)
            was_feasible = False
        unit = min(_choose(walk, move, -np.inf if n_rows else walk.scores[2] - energy), n_units - 1)
        change, random = -2 * walk.spins[unit], next_random(random)
        energy -= change * walk.fields[unit]
        walk.spins[unit] += change
        walk.free_at[unit] = move + 2 + (np.int64(random >> np.uint64(32)) * tenure >> 32)
        for k in range(np.uint64(couplings.starts[unit]), np.uint64(couplings.starts[unit + 1])):
            walk.fields[couplings.columns[k]] += change * couplings.values[k]
        for k in range(np.uint64(limits.by_unit.starts[unit]), np.uint64(limits.by_unit.starts[unit + 1])):
            row = np.int64(limits.by_unit.columns[k])
            before = _excess(limits, row, walk.sums[row])
            walk.sums[row] += change * limits.by_unit.values[k]
            after = _excess(limits, row, walk.sums[row])
            n_violated += (after != 0) - (before != 0)
            violation += (abs(after) - abs(before)) * limits.scale[row]
            _price_row(limits, walk, row)
        if not n_violated:
            violation, was_feasible = 0.0, True
        least = walk.scores[1]
        if violation < least * (1 - 1e-9) or (
            violation <= least * (1 + 1e-9) and energy < walk.scores[2]
        ):
            walk.scores[1], walk.scores[2] = violation, energy
            for k in range(n_units):
                walk.best[k] = walk.spins[k]
    walk.scores[0] = energy
