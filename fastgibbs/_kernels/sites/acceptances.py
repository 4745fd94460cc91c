"""Gibbs decisions a bit at a time, for couplings of one magnitude and no field.

A fair coin proposes a value. If m more neighbours oppose it than favour it, with m > 0, it stands
with probability `2 sigmoid(-m x)`, where x is the log-odds that one neighbour lends; else it always
stands. That is the Gibbs conditional. Coins and acceptances do not depend on the state, so they are
made ahead, in rows of `BATCH` words: row 0 holds the coins, and row `ZERO + m` the proposals that
level m overturns.

Accepting needs no comparison. Draw random bits until the first 1: if that is the k-th, which has
probability 2^-k, take the k-th binary digit of the probability. Digits are stored as planes, so
that each of a word's 64 lanes has its own beta.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros
from fastgibbs._kernels.base.groups import transpose
from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.rng import draw, load_stream, store_stream
from fastgibbs._kernels.base.vectors import (
    Pointer,
    load,
    opaque,
    pointer,
    splat,
    stack,
    store,
    to_bits,
)

MAX_DEGREE = 6
BATCH = 64
ZERO = 5
CELLS = BATCH * (ZERO + MAX_DEGREE + 1)
_DIGITS = 31  # with the coin, 32 bits
_EAGER = 11  # digits that are always drawn; they settle all 512 lanes 4 times in 5


class Chances(NamedTuple):
    """The probabilities of some groups of 64 lanes."""

    levels: np.ndarray  # int64: the values of m that can occur; at least two
    digits: np.ndarray  # (group, level, 64) uint64: plane k is worth 2^(k - 31)
    forced: np.ndarray  # (group, row) uint64, in place of the random rows; normally empty


def make_chances(degrees: np.ndarray, n_groups: int) -> Chances:
    """Return room for the probabilities of sites with these numbers of neighbours."""
    levels = sorted({m for degree in degrees for m in range(degree, 0, -2)})
    even = np.array(levels + levels[-1:] * (len(levels) % 2), np.int64)
    digits = aligned_zeros((n_groups, len(even), 64), np.uint64)
    return Chances(even, digits, np.empty((0, 0), np.uint64))


@kernel
def set_digits(levels: np.ndarray, planes: np.ndarray, odds: np.ndarray) -> None:
    """Fill the digits, given (group, lane) values of x."""
    for group in range(planes.shape[0]):
        for index in range(levels.shape[0]):
            digits = pointer(planes, (group, index, 0))
            x = pointer(odds, (group, 0))
            for lane in range(64):
                if lane and x[lane] == x[lane - 1]:
                    digits[lane] = digits[lane - 1]
                else:
                    stands = int(2 / (1 + math.exp(x[lane] * levels[index])) * 2**_DIGITS + 0.5)
                    digits[lane] = stands - (stands >> _DIGITS)
            transpose(digits)


def with_forced(chances: Chances, words: np.ndarray) -> Chances:
    """Take each lane's coin from the top bit of its word, and compare the rest with the digits."""
    lanes = np.resize(words, (len(chances.digits), 64)).astype(np.uint64)
    forced = np.zeros((len(lanes), CELLS // BATCH), np.uint64)
    _compare(chances, lanes, forced)
    return chances._replace(forced=forced)


@kernel
def _compare(chances: Chances, lanes: np.ndarray, forced: np.ndarray) -> None:
    for group in range(len(lanes)):
        words = pointer(lanes, (group, 0))
        transpose(words)
        forced[group, 0] = coins = ~words[_DIGITS]
        for index in range(len(chances.levels)):
            stands = np.uint64(0)
            for bit in range(_DIGITS):
                digit = chances.digits[group, index, bit]
                clear = words[bit] ^ coins  # in the word's distance from the nearer end
                stands = clear & digit | stands & (clear | digit)
            forced[group, ZERO + chances.levels[index]] = ~stands


@inline
def clear_rows(rows: Pointer) -> None:
    """Prepare the rows of the levels that overturn nothing."""
    for k in range(BATCH, BATCH * (ZERO + 1), 8):
        store(rows, k, splat(0, np.uint64, 8))


@helper
def draw_acceptances(
    chances: Chances, group: int, memory: Pointer, n_words: int, rows: Pointer
) -> None:
    """Fill the start of each row from the stream in `memory`, 8 words at a time."""
    stream = load_stream(memory)
    firsts = stack(np.uint64, 256)
    levels = pointer(chances.levels, 0)
    n_levels = chances.levels.shape[0]
    digits = pointer(chances.digits, (group, 0, _DIGITS - 1))  # the highest one
    for step in range(0, n_words, 8):
        coins, stream = draw(stream)
        store(rows, step, coins)
        one = two = waiting = ~splat(0, np.uint64, 8)
        for k in range(_EAGER):  # the first two levels in passing
            bits, stream = draw(stream)
            store(firsts, 8 * k, waiting & bits)
            one &= ~(waiting & bits & digits[-k])
            two &= ~(waiting & bits & digits[64 - k])
            waiting &= ~bits
        k = _EAGER
        while to_bits(waiting > 0) and k < _DIGITS:
            bits, stream = draw(stream)
            store(firsts, 8 * k, waiting & bits)
            one &= ~(waiting & bits & digits[-k])
            two &= ~(waiting & bits & digits[64 - k])
            waiting &= ~bits
            k += 1
        store(rows, BATCH * (ZERO + levels[0]) + step, one)
        store(rows, BATCH * (ZERO + levels[1]) + step, two)
        for index in range(2, n_levels, 2):
            one = two = splat(0, np.uint64, 8)
            for j in range(k):
                one |= load(firsts, 8 * j, 8) & digits[64 * index - j]
                two |= load(firsts, 8 * j, 8) & digits[64 * index + 64 - j]
            store(rows, BATCH * (ZERO + levels[index]) + step, ~one)
            store(rows, BATCH * (ZERO + levels[index + 1]) + step, ~two)
    store_stream(memory, stream)
    k = 0
    while k < BATCH * chances.forced.shape[1]:
        store(rows, k, splat(pointer(chances.forced, (group, k // BATCH))[0], np.uint64, 8))
        k = opaque(k + 8)


@inline
def tally(at_most: Any, opposes: Any) -> Any:
    """Count one neighbour into the lanes in which at most 0, 1 and 2 favour the proposal."""
    none, one, two = at_most
    return none & opposes, none | one & opposes, one | two & opposes
