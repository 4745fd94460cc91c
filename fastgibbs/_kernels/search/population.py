"""Metropolis sweeps of 64 replicas, one a vector lane, and selection among them.

A population is one word for each unit: bit r is set if the spin is up in replica r. Fields are
summed afresh at each visit. Energies are counted in twice the layout's quantum, so that a flip
costs `s_i f_i`.

A flip is taken if its cost is at most the temperature times an exponential variate. The 64 variates
are a window, at a random place, of one fixed table. The replicas are therefore not independent,
which a search can afford and a sampler could not.

Constraints enter as an augmented Lagrangian, which all replicas share: a row costs `stiffness / 2`
times the squared distance of `sum + shift` from its bounds, and `stiffness * shift` is its
multiplier.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.vectors import (
    Integer,
    Pointer,
    Vector,
    Word,
    concatenate,
    convert,
    count_ones,
    from_bits,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    opaque,
    pointer,
    select,
    splat,
    store,
    to_bits,
)
from fastgibbs._kernels.search.layout import Layout, Limits

REPLICAS = 64
_WINDOW_BITS = 12
N_VARIATES = 2**_WINDOW_BITS + REPLICAS
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)  # MMIX
_TILE = 16  # positions
_MULTIPLIER_RATE = 0.1
_LEAST_STIFFNESS = 0.5  # times the temperature
_MOST_STIFFNESS = 1e12
_MOST_GROWTH = 0.5  # of a stiffness in one sweep


class Penalties(NamedTuple):
    """The state of the augmented Lagrangian."""

    sums: np.ndarray  # (row, replica) float32: As, as of the last sweep
    stiffness: np.ndarray  # (row,) float64
    shift: np.ndarray  # (row,) float64
    allowed: np.ndarray  # (row,) float64: the mean squared violation that stiffness steers to
    rate: float  # the share of its stiffness that a row loses in a sweep without violation


@inline
def next_random(state: Word) -> Word:
    """Step a linear congruential generator, of which only the high bits are good."""
    return state * _MULTIPLIER + _INCREMENT


@inline
def below(state: Word, limit: int) -> Integer:
    """Return the whole number from 0 to `limit - 1` that a generator's state stands for."""
    return np.int64(state >> np.uint64(32)) * limit >> 32


@inline
def _field(
    layout: Layout, weights: Pointer, base: Pointer, words: Pointer, position: int, dtype: Any
) -> Vector:
    columns = pointer(layout.columns, 0)
    bounds = pointer(layout.starts, position)
    field = splat(base[position], dtype, REPLICAS)
    k = bounds[0]
    while k < bounds[1]:
        field = select(from_bits(words[columns[k]], REPLICAS), field + weights[k], field)
        field = select(from_bits(words[columns[k + 1]], REPLICAS), field + weights[k + 1], field)
        k = opaque(k + 2)
    return field


@inline
def _ones(word: Word) -> Vector:
    """Return a word's bits as float32. A mask would be built bit by bit on AVX2."""
    places = lane_numbers(np.int32, 32)
    low = splat(word, np.int32, 32)
    high = splat(word >> np.uint64(32), np.int32, 32)
    return convert(concatenate(low >> places, high >> places) & 1, np.float32)


@inline
def window_at(thresholds: np.ndarray, random: Word) -> Vector:
    """Return a variate for each replica, from the place that a generator's state stands for."""
    return load(pointer(thresholds, 0), random >> np.uint64(64 - _WINDOW_BITS), REPLICAS)


@helper
def _sweep_whole(
    layout: Layout,
    words: Pointer,
    start: int,
    stop: int,
    thresholds: np.ndarray,
    random: Word,
    dtype: Any,
) -> tuple[Word, int]:
    """Update positions whose fields fit `dtype`. Partial sums may wrap around."""
    weights, base = pointer(layout.whole_weights, 0), pointer(layout.whole_base, 0)
    order = pointer(layout.order, 0)
    uphill = 0
    for position in range(start, stop):
        field = _field(layout, weights, base, words, position, dtype)
        unit = order[position]
        random = next_random(random)
        # The cost is the field or its negative. Without AVX-512, it is quicker to choose by bits.
        up = words[unit]
        window = window_at(thresholds, random)
        flips = ~(up & to_bits(field > window) | ~up & to_bits(-field > window))
        words[unit] = up ^ flips
        uphill += count_ones(flips & (up & to_bits(field > 0) | ~up & to_bits(field < 0)))
    return random, uphill


@inline
def _squared_distance(sums: Vector, lower: float, upper: float) -> Vector:
    distance = maximum(maximum(sums - upper, lower - sums), 0.0)
    return distance * distance


@inline
def _update_float(
    layout: Layout,
    limits: Limits,
    penalties: Penalties,
    words: Pointer,
    position: int,
    window: Vector,
) -> int:
    weights, base = pointer(layout.weights, 0), pointer(layout.base, 0)
    field = _field(layout, weights, base, words, position, np.float32)
    unit = layout.order[position]
    spins = _ones(words[unit]) * 2 - 1
    cost = field * spins
    starts, rows, values = limits.by_unit
    for k in range(starts[unit], starts[unit + 1]):
        row = rows[k]
        sums = load(penalties.sums, (row, 0), REPLICAS)
        shift = penalties.shift[row]
        lower, upper = limits.lower[row] - shift, limits.upper[row] - shift
        after = _squared_distance(sums - spins * (2 * values[k]), lower, upper)
        cost += (after - _squared_distance(sums, lower, upper)) * (penalties.stiffness[row] / 2)
    flips = ~to_bits(cost > window)
    words[unit] ^= flips
    if flips:
        _add_to_sums(limits, penalties, unit, _ones(flips) * spins * -2)
    # Penalties adapt, so flips that are uphill by them alone go on at any temperature.
    return count_ones(flips & to_bits(cost > 0) & to_bits(field * spins > 0))


@helper
def _sweep_floats(
    layout: Layout,
    limits: Limits,
    penalties: Penalties,
    words: Pointer,
    thresholds: np.ndarray,
    random: Word,
) -> tuple[Word, int]:
    first = layout.int16_end
    end = len(layout.order)
    n_tiles = (end - first + _TILE - 1) // _TILE
    stride = 1
    uphill = 0
    # A stiff constraint lets units trade places only with those visited next. In a fixed order that
    # is slow diffusion, so each sweep goes through the tiles with a stride of its own.
    if len(limits.lower) and n_tiles:
        stride = below(random, n_tiles)
        while math.gcd(stride, n_tiles) != 1:
            stride += 1
    for tile in range(n_tiles):
        start = first + tile * stride % n_tiles * _TILE
        for position in range(start, min(start + _TILE, end)):
            random = next_random(random)
            window = window_at(thresholds, random)
            uphill += _update_float(layout, limits, penalties, words, position, window)
    return random, uphill


@inline
def _add_to_sums(limits: Limits, penalties: Penalties, unit: int, change: Vector) -> None:
    starts, rows, values = limits.by_unit
    for k in range(starts[unit], starts[unit + 1]):
        at = rows[k], 0
        store(penalties.sums, at, load(penalties.sums, at, REPLICAS) + change * values[k])


@helper
def _adapt(limits: Limits, penalties: Penalties, temperature: float) -> None:
    """Move each multiplier towards its row's mean force, and each stiffness towards its aim."""
    for row in range(len(limits.lower)):
        sums = load(penalties.sums, (row, 0), REPLICAS)
        lower, upper = limits.lower[row], limits.upper[row]
        shift, stiffness = penalties.shift[row], penalties.stiffness[row]
        excess = maximum(sums - (upper - shift), 0.0) - maximum((lower - shift) - sums, 0.0)
        shift += _MULTIPLIER_RATE * (lane_sum(excess) / REPLICAS - shift)
        violation = lane_sum(_squared_distance(sums, lower, upper)) / REPLICAS
        surplus = violation / (penalties.allowed[row] + 1e-12) - (temperature > 0)
        new = stiffness * (1 + min(penalties.rate * surplus, _MOST_GROWTH))
        new = min(max(new, _LEAST_STIFFNESS * temperature), _MOST_STIFFNESS)
        shift *= stiffness / new
        # A shift that decays for long would become subnormal, and slow.
        penalties.shift[row] = shift if abs(shift) > 1e-9 else 0.0
        penalties.stiffness[row] = new


@kernel
def sweep(
    layout: Layout,
    limits: Limits,
    penalties: Penalties,
    population: np.ndarray,
    variates: np.ndarray,
    temperature: float,
    n_sweeps: int,
    seed: int,
) -> int:
    """Run sweeps at one temperature, and return the number of flips that went uphill."""
    int8s, int16s = np.empty(N_VARIATES, np.int8), np.empty(N_VARIATES, np.int16)
    floats = np.empty(N_VARIATES, np.float32)
    for k in range(0, N_VARIATES, REPLICAS):
        some = load(variates, k, REPLICAS) * temperature
        store(floats, k, some)
        store(int8s, k, convert(-maximum(-some, -127.0), np.int8))
        store(int16s, k, convert(-maximum(-some, -32767.0), np.int16))
    words = pointer(population, 0)
    random = np.uint64(seed)
    uphill = 0
    if len(limits.lower):
        for row in range(len(limits.lower)):
            store(penalties.sums, (row, 0), splat(0, np.float32, REPLICAS))
        for unit in range(len(population)):
            spins = _ones(words[unit]) * 2 - 1
            _add_to_sums(limits, penalties, unit, spins)
    middle, end = layout.int8_end, layout.int16_end
    for _ in range(n_sweeps):
        random, first = _sweep_whole(layout, words, np.int64(0), middle, int8s, random, np.int8)
        random, second = _sweep_whole(layout, words, middle, end, int16s, random, np.int16)
        random, third = _sweep_floats(layout, limits, penalties, words, floats, random)
        uphill += first + second + third
        _adapt(limits, penalties, temperature)
    return uphill


@kernel
def energies(
    layout: Layout, limits: Limits, penalties: Penalties, population: np.ndarray, out: np.ndarray
) -> None:
    """Write each replica's energy after a sweep, penalties included, to within float32 rounding."""
    words = pointer(population, 0)
    weights = pointer(layout.weights, 0)
    total = splat(0, np.float64, REPLICAS)
    for position in range(len(population)):
        field = _field(layout, weights, layout.base, words, position, np.float32)
        field += layout.own[position]
        up = from_bits(words[layout.order[position]], REPLICAS)
        total += convert(select(up, field, -field) * -0.25, np.float64)
    for row in range(len(limits.lower)):
        sums = load(penalties.sums, (row, 0), REPLICAS) + penalties.shift[row]
        squares = _squared_distance(sums, limits.lower[row], limits.upper[row])
        total += convert(squares, np.float64) * (penalties.stiffness[row] / 2)
    store(out, 0, total)


@kernel
def copy_replicas(population: np.ndarray, sources: np.ndarray) -> None:
    """Make each replica r a copy of replica `sources[r]`, for uint64 sources."""
    places = load(sources, 0, REPLICAS)
    for unit in range(len(population)):
        population[unit] = to_bits((splat(population[unit], np.uint64, REPLICAS) >> places & 1) > 0)
