"""The rows from which an RBM's gradient is made, as plans by row and by visible unit."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import n_words, round_down
from fastgibbs._kernels.base.groups import transpose
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.vectors import (
    Pointer,
    count_ones,
    fma,
    load,
    lowest_one,
    opaque,
    pointer,
    splat,
    stack,
    store,
    to_bits,
    view_at,
)
from fastgibbs._kernels.rbm.block_sums import plan_words, word_plan_size

MAX_ROWS = 256  # few enough for their hidden probabilities to stay in cache during an update
MAX_STRETCH = 1024
BITS, REAL = 0, 1
_STRETCH_WORDS = MAX_STRETCH * MAX_ROWS // 64


class Batch(NamedTuple):
    """Visible states of the data and of the model. A row is held as bits or as real values."""

    words: np.ndarray  # (row, word) uint64; used by rows of bits
    values: np.ndarray  # (row, visible unit) float32, padded to whole words; used by real rows
    is_real: np.ndarray  # (row,) bool
    shares: np.ndarray  # (row,) float32: the row's weight, positive for data, negative for samples


def make_batch(n_visible: int) -> Batch:
    """Return room for `MAX_ROWS`."""
    return Batch(
        np.zeros((MAX_ROWS, n_words(n_visible)), np.uint64),
        np.zeros((MAX_ROWS, 64 * n_words(n_visible)), np.float32),
        np.zeros(MAX_ROWS, bool),
        np.zeros(MAX_ROWS, np.float32),
    )


class Plans(NamedTuple):
    """The layout of a batch's plans for `add_rows`, in uint64 words of room.

    The room begins with gb, the float32 sum of the rows times their shares. Then come, for `BITS`
    and for any `REAL` rows, a plan for each word of units, whose places are rows, and a plan for
    each stretch of units and word of rows, whose places are units.
    """

    n_kinds: int
    stretch: int  # the visible units whose rows of the gradient are summed together
    n_blocks: int  # words of rows
    row_size: int  # of one plan
    unit_size: int
    rows_at: int  # where the first of these plans begins
    units_at: int
    kind_size: int
    size: int


@lru_cache
def lay_out_plans(n_rows: int, width: int, has_real_rows: bool) -> Plans:
    """Return the layout for rows of `width` words."""
    stretch = min(MAX_STRETCH, 64 * width) if n_rows > 64 else 64  # to repay tables, or stay in L1
    n_blocks = n_words(n_rows)
    (row_size, unit_size) = map(word_plan_size, (n_rows, stretch))
    by_row = width * row_size
    by_unit = -(-64 * width // stretch) * n_blocks * unit_size
    n_kinds = 1 + has_real_rows
    first = 32 * width
    each = by_row + by_unit
    places = first, first + by_row, each, first + n_kinds * each
    return Plans(n_kinds, stretch, n_blocks, row_size, unit_size, *places)


@inline
def plan_by_row(plans: Plans, room: Pointer, kind: int, unit: int) -> Pointer:
    """Return the plan for the word that begins at `unit`."""
    return pointer(room, plans.rows_at + kind * plans.kind_size + (unit >> 6) * plans.row_size)


@inline
def plan_by_unit(plans: Plans, room: Pointer, kind: int, unit: int, block: int) -> Pointer:
    """Return the plan for the stretch that holds `unit`, and for a word of rows."""
    index = unit // plans.stretch * plans.n_blocks + block
    return pointer(room, plans.units_at + kind * plans.kind_size + index * plans.unit_size)


@helper
def write_plans(
    batch: Batch, n_rows: int, n_known: int, n_hidden: int, plans: Plans, room: Pointer
) -> None:
    """Write the plans of the first `n_rows` into `room`. Those by row begin at row `n_known`."""
    by_row, by_unit = stack(np.uint64, MAX_ROWS), stack(np.uint64, _STRETCH_WORDS)
    n_units = batch.values.shape[1]
    stretch = plans.stretch
    gb = view_at(room, 0, np.float32)
    unit = kind = int(np.int64(0))  # no literal, for which helpers would be compiled twice
    while kind < plans.n_kinds:
        gradient = pointer(gb, unit)
        place = unit % stretch
        block = 0
        if kind == BITS:
            store(gradient, 0, splat(0.0, np.float32, 64))
        _mark_rows(batch, n_rows, kind, unit, by_row, gradient)
        plan = plan_by_row(plans, room, kind, unit)
        plan_words(pointer(by_row, n_known), n_rows - n_known, n_hidden, plan)
        while 64 * block < n_rows:
            square = pointer(by_unit, MAX_STRETCH * block + place)
            store(square, 0, load(by_row, 64 * block, 64))
            transpose(square)
            if kind == BITS:
                shares = pointer(batch.shares, 64 * block)
                _add_shares(square, shares, n_rows - 64 * block, gradient)
            if place + 64 == stretch or unit + 64 == n_units:
                plan = plan_by_unit(plans, room, kind, unit, block)
                plan_words(pointer(square, -place), place + 64, n_hidden, plan)
            block += 1
        unit, kind = (unit + 64, kind) if unit + 64 < n_units else (0, kind + 1)


@inline
def _mark_rows(
    batch: Batch, n_rows: int, kind: int, unit: int, words: Pointer, gradient: Pointer
) -> None:
    """Write a word for each row of one kind, and 0 for the rest. Add real rows to the gradient."""
    store(words, round_down(n_rows - 1, 64), splat(0, np.uint64, 64))
    row = 0
    while row < n_rows:
        if batch.is_real[row] != (kind == REAL):
            words[row] = 0
        elif kind == BITS:
            words[row] = pointer(batch.words, (row, unit >> 6))[0]
        else:
            values = load(batch.values, (row, unit), 64)
            words[row] = ~to_bits(values == 0.0)
            store(gradient, 0, fma(values, batch.shares[row], load(gradient, 0, 64)))
        row = opaque(row + 1)


@inline
def _add_shares(words: Pointer, shares: Pointer, n_rows: int, gradient: Pointer) -> None:
    """Add the shares of the rows that each of 64 words names, equal shares at a time."""
    left = ~np.uint64(0) >> (64 - n_rows if n_rows < 64 else 0)
    while left:
        share = shares[lowest_one(left)]
        i = 0
        run = left & to_bits(load(shares, 0, 64) == share)
        while i < 64:
            gradient[i] += share * np.float32(count_ones(words[i] & run))
            i = opaque(i + 1)
        left ^= run
