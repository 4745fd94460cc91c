"""Block Gibbs on a lattice with sites, not chains, packed into words: 512 in each operation.

A chain is a row of bits in the order of the units. A lattice's couplings lie on a few diagonals of
its matrix, and the neighbours along one diagonal are that row, shifted. So a block of 512 sites has
a short list of terms: a shift, a mask of the sites that have such a bond, and one of the negative
bonds. All sites decide as in `acceptances`, and those of one colour class keep the outcome.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.rng import STREAM_WORDS, RandomKey, seed_stream
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    count_ones,
    load,
    opaque,
    pointer,
    splat,
    stack,
    store,
)
from fastgibbs._kernels.sites.acceptances import (
    BATCH,
    CELLS,
    ZERO,
    Chances,
    clear_rows,
    draw_acceptances,
    tally,
)

MARGIN = 16  # words of zeros on both sides of a row, into which shifts may reach
TILE = 4 * BATCH  # words that share a random stream


class Diagonals(NamedTuple):
    """A lattice. Equal masks are stored once, and named by their place in `masks`."""

    starts: np.ndarray  # (block + 1,) int64, into `terms`
    terms: np.ndarray  # (term, 3) int64: the first neighbour's unit; the masks of bonds and signs
    degrees: np.ndarray  # int64: the numbers of neighbours that occur
    by_degree: np.ndarray  # (block, degree) int64: the mask of the sites that have so many
    masks: np.ndarray  # uint64, 8 for each
    classes: np.ndarray  # (colour, word) uint64


def _blocks(bits: np.ndarray) -> np.ndarray:
    return np.pad(np.packbits(bits, bitorder="little"), (0, -len(bits) % 512 // 8)).view("V64")


def make_diagonals(matrix: Any, offsets: np.ndarray, classes: list[np.ndarray]) -> Diagonals:
    """Lay out a dense or CSR matrix, whose entries other than zero are on these diagonals."""
    n = matrix.shape[0]
    bonded = []
    negative = []
    degree = np.zeros(n, np.uint8)
    for offset in offsets.tolist():
        values = np.pad(matrix.diagonal(offset), (max(0, -offset), max(0, offset)))
        bonded.append(_blocks(values != 0))
        negative.append(_blocks(values < 0))
        degree += values != 0
    degrees = np.flatnonzero(np.bincount(degree))
    table = np.array([*bonded, *negative, *(_blocks(degree == d) for d in degrees)]).T
    unique, places = np.unique(table.ravel(), return_inverse=True)
    places = 8 * places.reshape(table.shape)
    masks = aligned_zeros((8 * len(unique),), np.uint64)
    masks[:] = unique.view(np.uint64)
    block, k = np.nonzero(masks.reshape(-1, 8).max(axis=1)[places[:, : len(offsets)] // 8])
    terms = [512 * block + offsets[k], places[block, k], places[block, len(offsets) + k]]
    colours = np.zeros((len(classes), n), bool)
    for colour, sites in zip(colours, classes, strict=True):
        colour[sites] = True
    return Diagonals(
        np.searchsorted(block, np.arange(len(table) + 1)),
        np.column_stack(terms),
        degrees,
        places[:, 2 * len(offsets) :].copy(),
        masks,
        np.array([_blocks(colour) for colour in colours]).view(np.uint64),
    )


@inline
def _favours_on(lattice: Diagonals, words: Pointer, term: Pointer) -> Vector:
    w = term[0] >> 6
    shift = term[0] & 63
    neighbours = load(words, w, 8) >> shift | load(words, w + 1, 8) << 1 << 63 - shift
    return neighbours ^ load(lattice.masks, term[2], 8)


@inline
def _decide(lattice: Diagonals, words: Pointer, block: int, rows: Pointer) -> Vector:
    """Return the new values of a block's sites, as if each were the only one redrawn."""
    coins = load(rows, 0, 8)
    every = ~splat(0, np.uint64, 8)
    at_most = (every, every, every)
    bounds = pointer(lattice.starts, block)
    k = bounds[0]
    while k < bounds[1]:
        term = pointer(lattice.terms, (k, 0))
        absent = ~load(lattice.masks, term[1], 8)
        at_most = tally(at_most, _favours_on(lattice, words, term) ^ coins | absent)
        k = opaque(k + 1)
    (none, one, two) = at_most
    k = 0
    while k < lattice.degrees.shape[0]:
        at = pointer(rows, BATCH * (ZERO + pointer(lattice.degrees, k)[0]))
        overturned = none & load(at, 0, 8) | (one ^ none) & load(at, -2 * BATCH, 8)
        overturned |= (two ^ one) & load(at, -4 * BATCH, 8)
        coins ^= overturned & load(lattice.masks, pointer(lattice.by_degree, (block, k))[0], 8)
        k = opaque(k + 1)
    return coins


@helper
def _redraw_batch(
    lattice: Diagonals,
    words: Pointer,
    free: Pointer,
    colour: Pointer,
    first: int,
    n_words: int,
    rows: Pointer,
) -> None:
    for w in range(0, n_words, 8):
        store(rows, w, _decide(lattice, words, first + w >> 3, pointer(rows, w)))
    for w in range(first, first + n_words, 8):  # afterwards, or shifted loads would wait for it
        old = load(words, w, 8)
        mask = load(free, w, 8) & load(colour, w, 8)
        store(words, w, old ^ (old ^ load(rows, w - first, 8)) & mask)


@Pinned
def run_diagonals(
    lattice: Diagonals,
    chances: Chances,
    states: np.ndarray,
    key: RandomKey,
    passes: tuple[int, int, int],
    draws: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `draws`, (chain, draw, word) uint64, with the states after every so many passes.

    `states` is (chain, 2, word): the units and the mask of free ones. A pass redraws one colour.
    `passes` gives the first, how many to a draw, and the parts into which a chain's tiles are cut:
    an item is a part, and there may be several only in a single pass.
    """
    memory, rows = stack(np.uint64, STREAM_WORDS), stack(np.uint64, CELLS)
    (first_pass, n_passes, n_parts) = passes
    (n_colours, n_words) = lattice.classes.shape
    n_tiles = (n_words + TILE - 1) // TILE
    width = draws.shape[2]
    clear_rows(rows)
    for item in range(start, stop):
        chain = item // n_parts
        part = item % n_parts
        words, free = pointer(states, (chain, 0, MARGIN)), pointer(states, (chain, 1, MARGIN))
        begin = n_tiles * part // n_parts * TILE
        end = n_tiles * (part + 1) // n_parts * TILE
        for index in range(draws.shape[1]):
            for number in range(first_pass + index * n_passes, first_pass + (index + 1) * n_passes):
                colour = pointer(lattice.classes, (number % n_colours, 0))
                for first in range(begin, min(end, n_words), BATCH):
                    if first % TILE == 0:
                        seed_stream(memory, key.words, key.first + chain, number, first // TILE)
                    n = min(BATCH, n_words - first)
                    draw_acceptances(chances, chain, memory, n, rows)
                    _redraw_batch(lattice, words, free, colour, first, n, rows)
            for w in range(width):
                pointer(draws, (chain, index, w))[0] = words[w]


@Pinned
def count_broken(
    lattice: Diagonals, states: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Write twice the number of bonds that each chain defies."""
    broken = stack(np.uint64, 8)
    for chain in range(start, stop):
        words = pointer(states, (chain, 0, MARGIN))
        total = 0
        for block in range(len(lattice.by_degree)):
            for k in range(lattice.starts[block], lattice.starts[block + 1]):
                term = pointer(lattice.terms, (k, 0))
                differs = load(words, 8 * block, 8) ^ _favours_on(lattice, words, term)
                store(broken, 0, differs & load(lattice.masks, term[1], 8))
                for w in range(8):
                    total += count_ones(broken[w])
        out[chain] = total
