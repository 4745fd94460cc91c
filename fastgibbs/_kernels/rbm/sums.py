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

from typing import Any

import numpy as np

from fastgibbs._kernels.base.bits import list_ones
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.vectors import count_ones, load, lowest_one, opaque, splat, store
from fastgibbs._kernels.rbm.tables import SHIFT

BUNDLE = 4
_TERM_COST = 10  # of starting and finishing a term, in rows


@inline
def plan_size(n_sources: int) -> int:
    """Return the room that a plan may need."""
    return BUNDLE * n_sources + (12 << BUNDLE)


@inline
def _close_list(plan: Any, first: int, n: int, n_words: int) -> int:
    store(plan, n, splat(64 * n_words, np.int32, 4))
    n += first - n & 3
    while first < n:
        store(plan, first, load(plan, first, 8) * 32)
        first = opaque(first + 8)
    plan[n] = -1
    return n + 1


@helper
def write_plan(now: Any, before: Any, n_chains: int, n_words: int, plan: Any) -> int:
    """Plan the way from the sums of the rows of words `before` to those of `now`.

    Return the plan's length. If `before` is all zero, the old sums are not used.
    """
    n_on = n_changed = n_before = 0
    for w in range(n_words):
        in_any, at = np.uint64(0), w
        while at < n_chains * n_words:
            in_any |= now[at]
            n_changed += count_ones(now[at] ^ before[at])
            n_before += count_ones(before[at])
            at = opaque(at + n_words)
        n_on += count_ones(in_any)
    extra_terms = (1 << n_chains) - 1 - n_chains
    shares = n_on + _TERM_COST * extra_terms < n_changed
    plan[0], n = shares or n_before == 0, 1
    for term in range((1 << n_chains) - 1 if shares else n_chains):
        plan[n] = chains = term + 1 if shares else 1 << term
        began, n = n, n + 1
        for subtracts in range(2):
            first = n
            for w in range(0 if shares and subtracts else n_words):
                if shares:
                    units, c = ~np.uint64(0), 0
                    while c < n_chains:
                        units &= now[c * n_words + w] ^ np.uint64((chains >> c & 1) - 1)
                        c = opaque(c + 1)
                else:
                    new, old = now[term * n_words + w], before[term * n_words + w]
                    units = old & ~new if subtracts else new & ~old
                n = list_ones(units, 64 * w, plan, n)
            n = _close_list(plan, first, n, n_words)
        n = n if n > began + 3 else began  # drop a term without rows
    plan[n] = 0
    return n + 1


@inline
def _add_four(coarse: Any, plan: Any, k: int) -> Any:
    two = load(coarse, plan[k], 32) + load(coarse, plan[k + 1], 32)
    return two + load(coarse, plan[k + 2], 32) + load(coarse, plan[k + 3], 32)


@inline
def follow_plan(plan: Any, coarse: Any, n_chains: int, sums: Any) -> int:
    """Update a bundle's sums for one panel, 64 for each chain, and return the plan's length.

    Four rows add up within the two halves of an int32. Of each such sum only the upper half is
    taken apart; the lower halves follow at the end, from the total modulo 2^32.
    """
    for c in range(n_chains if plan[0] else 0):
        store(sums, 64 * c, splat(0, np.int32, 64))
    k = 1
    while plan[k]:
        chains, first = plan[k], k + 1
        whole = high = splat(0, np.int32, 32)
        k = first
        while plan[k] >= 0:
            four = _add_four(coarse, plan, k)
            whole, high, k = whole + four, high + (four >> 16), k + 4
        n_added, k = k - first, k + 1
        first = k
        while plan[k] >= 0:
            four = _add_four(coarse, plan, k)
            whole, high, k = whole - four, high - (four >> 16), k + 4
        low = whole - (high << 16) - SHIFT * (n_added - (k - first))
        k += 1
        while chains:
            at = 64 * lowest_one(chains)
            store(sums, at, load(sums, at, 32) + low)
            store(sums, at + 32, load(sums, at + 32, 32) + high)
            chains &= chains - 1
    return k + 1
