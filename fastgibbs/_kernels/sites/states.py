"""One step of a Gibbs scan over categorical units, for 16 chains at a time.

A group holds a word for each bit of z, and one such plane of words for every 64 of its chains.
Kernels count only the allowed states of a unit, so a forbidden one has no field and no weight.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.choice import LANES, MOST_WEIGHTS, pick, weigh
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.rng import draw, load_stream, store_stream
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    load,
    opaque,
    pointer,
    reinterpret,
    stack,
    store,
    to_bits,
    view_at,
)
from fastgibbs._kernels.sites.scan import Tile


class States(NamedTuple):
    """The allowed states of each unit. A binary unit lists only the one in which it is on."""

    firsts: np.ndarray  # (unit + 1,) int64: where each unit's stretch of `bits` starts
    bits: np.ndarray  # (state,) uint32: its place in z
    n_categorical: int  # the leading units
    plane: int  # the words of 64 chains


@inline
def states_of(states: States, unit: int) -> tuple[Pointer, int]:
    """Return a pointer to the bits of a unit's states, and their number."""
    bounds = pointer(states.firsts, unit)
    return pointer(states.bits, bounds[0]), bounds[1] - bounds[0]


@inline
def masks_of(states: States, words: Pointer, chain: int) -> Pointer:
    """Return a pointer whose entry `4 b` has bit b of the 16 chains from `chain` on."""
    return pointer(view_at(words, (chain >> 6) * states.plane, np.uint16), chain >> 4 & 3)


@inline
def _next_words(tile: Tile) -> Vector:
    bits, stream = draw(load_stream(tile.stream))
    store_stream(tile.stream, stream)
    return reinterpret(bits, np.uint32)


@helper
def skip_to_start(tile: Tile) -> None:
    """Discard the random words of the tile's steps that an earlier call took."""
    for _ in range(tile.start * -(-tile.n_chains // LANES)):
        _next_words(tile)


@inline
def redraw(states: States, tile: Tile, unit: int, chain: int, fields: Pointer) -> None:
    """Redraw a unit in the 16 chains from `chain` on, given (state, lane) fields in quanta."""
    words = _next_words(tile)
    weights = stack(np.float32, MOST_WEIGHTS)
    if tile.is_forced:
        forced = stack(np.uint32, LANES)
        k = 0
        while k < LANES:
            forced[k] = tile.forced[min(chain + k, tile.n_chains - 1)]
            k = opaque(k + 1)
        words = load(forced, 0, LANES)
    bits, n = states_of(states, unit)
    n_choices = n
    if unit >= states.n_categorical:
        first = load(fields, 0, LANES)
        store(fields, LANES, first - first)
        n_choices = 2
    mode, total = weigh(fields, n_choices, load(tile.scales, chain, LANES), weights)
    chosen = pick(weights, n_choices, mode, total, words)
    masks = masks_of(states, tile.words, chain)
    k = 0
    held = masks_of(states, tile.held, chain)[4 * bits[0]] if tile.any_held else np.uint16(0)
    while k < n:
        masks[4 * bits[k]] = masks[4 * bits[k]] & held | to_bits(chosen == k) & ~np.uint64(held)
        k = opaque(k + 1)
