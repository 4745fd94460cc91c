"""Integer sums of coarse weights over the units that are on, for a bundle of chains at a time.

The sums are exact, so any way to reach them gives the same bits, and the cheaper of two is taken:

* If few units have changed, each chain adds the rows of the units that turned on and subtracts
  those of the units that turned off.
* Otherwise the bundle starts from zero, and units are grouped by which of its chains have them
  on. Each group's rows are added up once, for all of those chains. With half of the units on, that
  reads 15 rows in place of 32.

Either way the work is written down once as a plan, which every panel then follows. A plan is int32:

    plan = afresh, term, term, ..., 0
    term = chains (a bit for each), rows to add, -1, rows to subtract, -1

Rows are offsets into a panel, padded to a multiple of four with the row of zero weights.
"""

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.vectors import (
    CAN_COMPRESS,
    Pointer,
    Vector,
    Word,
    compress,
    convert,
    count_ones,
    from_bits,
    lane_numbers,
    load,
    lowest_one,
    opaque,
    pointer,
    splat,
    stack,
    store,
)
from fastgibbs._kernels.rbm.tables import SHIFT

BUNDLE = 4
_TERM_COST = 10  # of starting and finishing a term, in rows


@inline
def plan_size(n_sources: int) -> int:
    """Return the room that a plan may need."""
    return BUNDLE * n_sources + (12 << BUNDLE)


@inline
def list_rows(word: Word, first: int, out: Pointer) -> int:
    """Write `first + 32 k` for each set bit k, and return their number. Up to 16 more are lost."""
    count = count_ones(word)
    n = 0
    if CAN_COMPRESS:
        places = stack(np.uint8, 64)
        store(places, 0, compress(lane_numbers(np.uint8, 64), from_bits(word, 64)))
        while n == 0 or n < count:
            store(out, n, (convert(load(places, n, 16), np.int32) << 5) + first)
            n = opaque(n + 16)
    else:
        while n < count:  # rounds of eight keep branches predictable
            for k in range(8):
                out[n + k] = first + 32 * lowest_one(word)
                word &= word - ONE
            n += 8
    return count


@helper
def _is_sharing_cheaper(now: Pointer, before: Pointer, n_chains: int, n_words: int) -> bool:
    saved = -_TERM_COST * ((1 << n_chains) - 1 - n_chains)
    w = 0
    while w < n_words:
        in_any = now[w]
        at = w
        while at < n_chains * n_words:
            in_any |= now[at]
            saved += count_ones(now[at] ^ before[at])
            at = opaque(at + n_words)
        saved = saved - count_ones(in_any)
        w = w + 1
    return saved > 0


@helper
def write_plan(now: Pointer, before: Pointer, n_chains: int, n_words: int, plan: Pointer) -> int:
    """Plan the way from the sums of the rows of words `before` to those of `now`.

    Return the plan's length. If `before` is all zero, the old sums are not used.
    """
    shares = _is_sharing_cheaper(now, before, n_chains, n_words)
    was_on = False
    w = 0
    while w < n_chains * n_words and not was_on:
        was_on = before[w] != 0
        w = w + 1
    plan[0] = shares or not was_on
    n = 1
    chains = 1
    while chains >> n_chains == 0:
        plan[n] = chains
        began = n
        n = n + 1
        subtracts = 0
        # The units of a list are those in which four rows of words have the wanted bits.
        own = n_words * lowest_one(chains)
        a, b = pointer(now, own), pointer(before, own)
        c = a
        d = a
        unwanted = 2
        if shares:
            a = now
            b = pointer(now, n_words if n_chains > 1 else 0)
            c = pointer(now, 2 * n_words if n_chains > 2 else 0)
            d = pointer(now, 3 * n_words if n_chains > 3 else 0)
            unwanted = ~(chains | -(chains & 1) << n_chains)
        while subtracts < 2:
            first = n
            w = n_words if shares and subtracts else 0
            while w < n_words:
                units = _flip(a[w], unwanted) & _flip(b[w], unwanted >> 1)
                units &= _flip(c[w], unwanted >> 2) & _flip(d[w], unwanted >> 3)
                n = n + list_rows(units, 2048 * w, pointer(plan, n))
                w = opaque(w + 1)
            store(plan, n, splat(2048 * n_words, np.int32, 4))
            n += first - n & 3
            plan[n] = -1
            n += 1
            unwanted = ~unwanted
            subtracts = opaque(subtracts + 1)
        n = n if n > began + 3 else began  # drop a term without rows
        chains += 1 if shares else chains
    plan[n] = 0
    return n + 1


@inline
def _flip(word: Word, bits: int) -> Word:
    """Return the word, inverted if the lowest of `bits` is set."""
    return word ^ np.uint64(-(bits & 1))


@inline
def _add_four(coarse: Pointer, plan: Pointer, k: int) -> Vector:
    two = load(coarse, plan[k], 32) + load(coarse, plan[k + 1], 32)
    return two + load(coarse, plan[k + 2], 32) + load(coarse, plan[k + 3], 32)


@inline
def follow_plan(plan: Pointer, coarse: Pointer, n_chains: int, sums: Pointer) -> int:
    """Update a bundle's sums for one panel, 64 for each chain, and return the plan's length.

    Four rows add up within the two halves of an int32. Of each such sum only the upper half is
    taken apart; the lower halves follow at the end, from the total modulo 2^32.
    """
    k = n_chains if plan[0] else 0
    while k:
        k = opaque(k - 1)
        store(sums, 64 * k, splat(0, np.int32, 64))
    k = 1
    while plan[k]:
        chains = plan[k]
        first = k + 1
        whole = high = splat(0, np.int32, 32)
        k = first
        while plan[k] >= 0:
            four = _add_four(coarse, plan, k)
            whole = whole + four
            high = high + (four >> 16)
            k = k + 4
        n_added = k - first
        k = k + 1
        first = k
        while plan[k] >= 0:
            four = _add_four(coarse, plan, k)
            whole = whole - four
            high = high - (four >> 16)
            k = k + 4
        low = whole - (high << 16) - SHIFT * (n_added - (k - first))
        k += 1
        while chains:
            at = 64 * lowest_one(chains)
            store(sums, at, load(sums, at, 32) + low)
            store(sums, at + 32, load(sums, at + 32, 32) + high)
            chains &= chains - 1
    return k + 1
