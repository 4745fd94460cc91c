"""Heat-bath sweeps of 64 replicas of categorical units, one replica a vector lane.

A population is one word for each state of each unit: bit r is set if replica r has that state. A
unit takes the state whose field plus the temperature times a Gumbel variate is highest. As in
`population`, the variates are windows of one table, so the replicas are not independent.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import inline, kernel
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    convert,
    count_ones,
    fma,
    from_bits,
    maximum,
    opaque,
    pointer,
    select,
    splat,
    store,
    to_bits,
)
from fastgibbs._kernels.search.population import REPLICAS, below, next_random, window_at


class Slots(NamedTuple):
    """The energy `-z'Jz/2 - h'z`, where z has a slot for each state of each unit."""

    firsts: np.ndarray  # (unit + 1,) int64: each unit's first slot
    starts: np.ndarray  # (slot + 1,) int64: J in CSR form
    columns: np.ndarray  # uint32
    weights: np.ndarray  # float32
    own: np.ndarray  # (slot,) float32: h


@inline
def _field(slots: Slots, words: Pointer, slot: int) -> Vector:
    columns, weights = pointer(slots.columns, 0), pointer(slots.weights, 0)
    bounds = pointer(slots.starts, slot)
    field = splat(slots.own[slot], np.float32, REPLICAS)
    k = bounds[0]
    while k < bounds[1]:
        field = select(from_bits(words[columns[k]], REPLICAS), field + weights[k], field)
        k = opaque(k + 1)
    return field


@kernel
def sweep(
    slots: Slots,
    population: np.ndarray,
    variates: np.ndarray,
    temperature: float,
    n_sweeps: int,
    seed: int,
) -> int:
    """Run sweeps at one temperature, and return the number of changes that went uphill."""
    words = pointer(population, 0)
    random = np.uint64(seed)
    uphill = 0
    for _ in range(n_sweeps):
        for unit in range(len(slots.firsts) - 1):
            first = slots.firsts[unit]
            end = slots.firsts[unit + 1]
            top = old = new = splat(-np.inf, np.float32, REPLICAS)
            winner = splat(0, np.uint8, REPLICAS)
            random = next_random(random)
            slot = first + below(random, end - first)  # the first to be tried wins a tie
            for _ in range(end - first):
                field = _field(slots, words, slot)
                random = next_random(random)
                score = fma(window_at(variates, random), temperature, field)
                new = select(score > top, field, new)
                winner = select(score > top, slot - first, winner)
                top = maximum(score, top)
                old = select(from_bits(words[slot], REPLICAS), field, old)
                slot = slot + 1 if slot + 1 < end else first
            for slot in range(first, end):
                words[slot] = to_bits(winner == slot - first)
            uphill += count_ones(to_bits(new < old))
    return uphill


@kernel
def energies(slots: Slots, population: np.ndarray, out: np.ndarray) -> None:
    """Write each replica's energy, to within float32 rounding."""
    words = pointer(population, 0)
    total = splat(0, np.float64, REPLICAS)
    for slot in range(len(population)):
        if words[slot]:
            both = _field(slots, words, slot) + slots.own[slot]
            total -= convert(select(from_bits(words[slot], REPLICAS), both * 0.5, 0.0), np.float64)
    store(out, 0, total)
