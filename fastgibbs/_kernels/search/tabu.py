"""Tabu search.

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
from fastgibbs._kernels.base.vectors import lane_max, lane_numbers, load, pointer, select, splat
from fastgibbs._kernels.search.layout import Limits, Sparse
from fastgibbs._kernels.search.population import below, next_random
from fastgibbs._kernels.search.walk import ENERGY, LANES, N_VIOLATED, Walk, entries, excess, flip

_GROWTH = 1.05
_STEP = 0.5  # added to the violation of an equality, so that a flip that meets it stands out
_MULTIPLIER_RATE = 0.02
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-18, 1e18


class Memory(NamedTuple):
    """What a tabu search keeps beside its walk, in float64."""

    free_at: np.ndarray  # (unit,): the move from which a unit may flip again
    penalties: np.ndarray  # (unit,): what a flip adds to the constraints' cost; inf in the padding
    parts: np.ndarray  # the term of `penalties` that each entry of A stands for
    weights: np.ndarray  # (row,)
    multipliers: np.ndarray  # (row,)


@helper
def _price_row(limits: Limits, walk: Walk, memory: Memory, row: int) -> None:
    """Bring a row's terms of the penalties up to date."""
    _, units, values = limits.by_row
    above, below = walk.sums[row] - limits.upper[row], limits.lower[row] - walk.sums[row]
    weight, multiplier = memory.weights[row], memory.multipliers[row]
    step = _STEP * (limits.lower[row] == limits.upper[row])
    tolerance = limits.tolerance[row]
    now = max(above, below) + step if max(above, below) > tolerance else 0.0
    for k in entries(limits.by_row, row):
        change = -2 * values[k] * walk.spins[units[k]]
        after = max(above + change, below - change)
        part = weight * ((after + step if after > tolerance else 0.0) - now) + multiplier * change
        memory.penalties[units[k]] += part - memory.parts[k]
        memory.parts[k] = part


@helper
def _adapt(limits: Limits, walk: Walk, memory: Memory, was_feasible: bool, growth: float) -> None:
    for row in range(len(walk.sums)):
        distance = excess(limits, row, walk.sums[row])
        weight = memory.weights[row]
        if was_feasible:
            memory.weights[row] = max(weight / _GROWTH, _LEAST_WEIGHT)
        elif distance:
            memory.weights[row] = min(weight * growth, _MOST_WEIGHT)
        if distance and limits.lower[row] == limits.upper[row]:
            memory.multipliers[row] += _MULTIPLIER_RATE * (weight if distance > 0 else -weight)
        _price_row(limits, walk, memory, row)


@inline
def _choose(walk: Walk, memory: Memory, move: int, record: float) -> int:
    """Return the unit of highest gain that is free to flip, or whose gain passes `record`."""
    gains = splat(-np.inf, np.float64, LANES)
    units = splat(0, np.float64, LANES)
    spins, fields = pointer(walk.spins, 0), pointer(walk.fields, 0)
    penalties, free_at = pointer(memory.penalties, 0), pointer(memory.free_at, 0)
    for k in range(0, len(walk.spins), LANES):
        gain = load(spins, k, LANES) * load(fields, k, LANES) * -2.0 - load(penalties, k, LANES)
        better = (gain > gains) & ((load(free_at, k, LANES) < move + 0.5) | (gain > record))
        gains = select(better, gain, gains)
        units = select(better, float(k), units)
    units += lane_numbers(np.float64, LANES)
    return int(lane_max(select(gains == lane_max(gains), units, 0.0)))


@kernel
def make_moves(
    couplings: Sparse,
    limits: Limits,
    walk: Walk,
    memory: Memory,
    n_moves: int,
    tenure: int,
    urgency: float,
    seed: int,
) -> None:
    """Make moves, after each of which the unit rests for 1 to `tenure` more.

    With an `urgency` of 1, weights rise as fast as they fall. With less, the walk is infeasible for
    more of the time, and keeps closer to low energies.
    """
    n_units = len(couplings.starts) - 1
    n_rows = len(walk.sums)
    period = 4 + (2 * len(memory.parts) + 10 * n_rows) // n_units  # keeps the cost of adapting low
    random = np.uint64(seed)
    growth = _GROWTH**urgency
    was_feasible = False
    for move in range(n_moves):
        if n_rows and move % period == 0:
            _adapt(limits, walk, memory, was_feasible, growth)
            was_feasible = False
        record = np.inf if n_rows else walk.score[ENERGY] - walk.best_score[ENERGY]
        unit = min(_choose(walk, memory, move, record), n_units - 1)
        random = next_random(random)
        flip(couplings, limits, walk, unit)
        memory.free_at[unit] = move + 2 + below(random, tenure)
        for k in entries(limits.by_unit, unit):
            _price_row(limits, walk, memory, np.int64(limits.by_unit.columns[k]))
        was_feasible |= not walk.score[N_VIOLATED]
