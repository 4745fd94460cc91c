"""Gibbs for couplings of one magnitude, no field and few neighbours: 64 chains in each operation.

A fair coin proposes a value. If m more neighbours oppose it than favour it, with m > 0, it stands
with probability `2 sigmoid(-m x)`, where x is the log-odds that one neighbour lends; else it always
stands. That is the Gibbs conditional. Coins and acceptances do not depend on the state, so they
are made ahead, for 8 steps at a time and for each level m that the graph can reach.

Accepting needs no comparison. Draw random bits until the first 1: if that is the k-th, which has
probability 2^-k, take the k-th binary digit of the probability. Digits are stored as planes, a bit
for each chain, so that each chain has its own beta.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.groups import transpose
from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.rng import draw, load_stream, store_stream
from fastgibbs._kernels.base.vectors import (
    load,
    opaque,
    pointer,
    splat,
    stack,
    store,
    to_bits,
)
from fastgibbs._kernels.sites.bonds import Bonds, favours_on
from fastgibbs._kernels.sites.scan import Tile, fetch_rows, fetch_words, scan_kernel, set_site

MAX_DEGREE = 6
_DIGITS = 31  # with the coin, 32 bits
_EAGER = 11  # digits that are always drawn; they settle all 512 lanes 4 times in 5
_BATCH = 64
_COINS = 0  # the row of the coins; row _ZERO + m holds the proposals that level m overturns
_ZERO = 3
_ALL = ~np.uint64(0)
_CELLS = _BATCH * (_ZERO + MAX_DEGREE + 1)


class Tables(NamedTuple):
    """The graph, and the probabilities of all chains."""

    bonds: Bonds
    levels: np.ndarray  # int64: the values of m that can occur
    digits: np.ndarray  # (group, level, 64) uint64: plane k is worth 2^(k - 31)


@kernel
def set_digits(tables: Tables, betas: np.ndarray, coupling: float) -> None:
    """Fill `tables.digits`, given each chain's beta and the magnitude of a coupling of spins."""
    for group in range(len(tables.digits)):
        for index in range(len(tables.levels)):
            digits = pointer(tables.digits, (group, index, 0))
            for chain in range(min(64, len(betas) - 64 * group)):
                beta = pointer(betas, 64 * group + chain)
                if chain and beta[0] == beta[-1]:
                    digits[chain] = digits[chain - 1]
                else:
                    stands = 2 / (1 + math.exp(beta[0] * coupling * 2 * tables.levels[index]))
                    digits[chain] = min(int(stands * 2**_DIGITS + 0.5), 2**_DIGITS - 1)
            transpose(digits)


@inline
def _draw_acceptances(tables: Tables, tile: Tile, n_steps: int, rows: Any) -> None:
    stream, firsts = load_stream(tile.stream), stack(np.uint64, 256)
    levels, n_levels = pointer(tables.levels, 0), len(tables.levels)
    digits = pointer(tables.digits, (tile.group, 0, _DIGITS - 1))  # the highest one
    for step in range(0, n_steps, 8):
        coins, stream = draw(stream)
        store(rows, _BATCH * _COINS + step, coins)
        waiting = ~splat(0, np.uint64, 8)
        for k in range(_EAGER):
            bits, stream = draw(stream)
            store(firsts, 8 * k, waiting & bits)
            waiting &= ~bits
        for index in range(n_levels):
            planes = pointer(firsts, opaque(index) - index)  # or LLVM copies them all, to no gain
            stands = splat(0, np.uint64, 8)
            for k in range(_EAGER):
                stands |= load(planes, 8 * k, 8) & digits[64 * index - k]
            store(rows, _BATCH * (_ZERO + levels[index]) + step, ~stands)
        k = _EAGER
        while to_bits(waiting > 0) and k < _DIGITS:
            bits, stream = draw(stream)
            for index in range(n_levels):
                at = _BATCH * (_ZERO + levels[index]) + step
                store(rows, at, load(rows, at, 8) & ~(waiting & bits & digits[64 * index - k]))
            waiting &= ~bits
            k += 1
    store_stream(tile.stream, stream)


@helper
def _force_acceptances(tables: Tables, tile: Tile, rows: Any) -> None:
    """Take the coin from a forced word's top bit, and compare the rest with the digits."""
    words = stack(np.uint64, 64)
    for chain in range(tile.n_chains):
        words[chain] = tile.forced[chain]
    transpose(words)
    coins = ~words[_DIGITS]
    store(rows, _BATCH * _COINS, splat(coins, np.uint64, _BATCH))
    for index in range(len(tables.levels)):
        stands = np.uint64(0)
        for bit in range(_DIGITS):
            digit = tables.digits[tile.group, index, bit]
            clear = words[bit] ^ coins  # in the word's distance from the nearer end
            stands = clear & digit | stands & (clear | digit)
        store(rows, _BATCH * (_ZERO + tables.levels[index]), splat(~stands, np.uint64, _BATCH))


@inline
def _tally(at_most: Any, opposes: Any) -> Any:
    """Count one neighbour into the chains in which at most 0, 1 and 2 favour the proposal."""
    none, one, two = at_most
    return none & opposes, none | one & opposes, one | two & opposes


@inline
def _decide(words: Any, columns: Any, signs: Any, degree: int, acceptances: Any) -> Any:
    coins, at_most, k = acceptances[_BATCH * _COINS], (_ALL, _ALL, _ALL), 0
    if degree >= 4:
        at_most, k = _tally(at_most, favours_on(words, columns, signs, 0) ^ coins), 4
        at_most = _tally(at_most, favours_on(words, columns, signs, 1) ^ coins)
        at_most = _tally(at_most, favours_on(words, columns, signs, 2) ^ coins)
        at_most = _tally(at_most, favours_on(words, columns, signs, 3) ^ coins)
    while k < degree:
        at_most = _tally(at_most, favours_on(words, columns, signs, k) ^ coins)
        k = opaque(k + 1)
    none, one, two = at_most
    overturned = none & acceptances[_BATCH * (_ZERO + degree)]
    overturned |= (one ^ none) & acceptances[_BATCH * (_ZERO + degree - 2)]
    if degree > 4:
        overturned |= (two ^ one) & acceptances[_BATCH * (_ZERO + degree - 4)]
    return coins ^ overturned


@scan_kernel
def run_multispin(tables: Tables, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    bonds, rows = tables.bonds, stack(np.uint64, _CELLS)
    starts, words = pointer(bonds.starts, 0), tile.words
    for level in range(-2, 1):
        store(rows, _BATCH * (_ZERO + level), splat(0, np.uint64, _BATCH))
    for corner in range(0, tile.stop, _BATCH):
        first, last = max(corner, tile.start), min(corner + _BATCH, tile.stop)
        if tile.is_scattered:
            fetch_rows(tile, first, last, starts, bonds.columns, bonds.signs)
        _draw_acceptances(tables, tile, last - corner, rows)
        fetch_words(tile, first, last, starts, pointer(bonds.columns, 0))
        if tile.is_forced:
            _force_acceptances(tables, tile, rows)
        for step in range(first, last):
            site, acceptances = tile.sites[step], pointer(rows, step - corner)
            k, degree = starts[site], starts[site + 1] - starts[site]
            columns, signs = pointer(bonds.columns, k), pointer(bonds.signs, k)
            if degree == 4:  # the square lattice gets code without loops
                on = _decide(words, columns, signs, np.int64(4), acceptances)
            else:
                on = _decide(words, columns, signs, degree, acceptances)
            set_site(tile, site, on)
