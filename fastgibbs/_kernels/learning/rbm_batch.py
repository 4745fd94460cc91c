"""The rows from which an RBM's gradient is made, as plans by row and by visible unit."""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import n_words
from fastgibbs._kernels.base.groups import transpose
from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.vectors import (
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
    """Where the first rows are not zero, for `add_rows`. A kind is `BITS`, or `REAL` if any is."""

    by_row: np.ndarray  # (kind, word of units, plan): its places are rows
    by_unit: np.ndarray  # (kind, stretch of units, word of rows, plan): its places are units
    stretch: int  # the visible units whose rows of the gradient are summed together
    visible_gradient: np.ndarray  # (unit,) float32: gb, the sum of the rows times their shares


@kernel
def make_plans(batch: Batch, n_rows: int, n_hidden: int) -> Plans:
    """Return the plans of the first `n_rows`."""
    n_kinds, n_blocks, width = BITS + 1, n_rows + 63 >> 6, batch.words.shape[1]
    for row in range(n_rows):
        n_kinds = REAL + 1 if batch.is_real[row] else n_kinds
    stretch = min(MAX_STRETCH, 64 * width) if n_rows > 64 else 64  # to repay tables, or stay in L1
    n_stretches = (64 * width - 1) // stretch + 1
    plans = Plans(
        np.empty((n_kinds, width, word_plan_size(n_rows)), np.uint64),
        np.empty((n_kinds, n_stretches, n_blocks, word_plan_size(stretch)), np.uint64),
        stretch,
        np.zeros(64 * width, np.float32),
    )
    for kind in range(n_kinds):
        _write_plans(batch, n_rows, n_hidden, kind, plans)
    return plans


@helper
def _write_plans(batch: Batch, n_rows: int, n_hidden: int, kind: int, plans: Plans) -> None:
    by_row, by_unit = stack(np.uint64, MAX_ROWS), stack(np.uint64, _STRETCH_WORDS)
    n_blocks, n_units = plans.by_unit.shape[2], len(plans.visible_gradient)
    for first in range(0, n_units, plans.stretch):
        length = min(plans.stretch, n_units - first)
        for unit in range(first, first + length, 64):
            gradient = pointer(plans.visible_gradient, unit)
            _mark_rows(batch, n_rows, kind, unit, by_row, gradient)
            plan_words(by_row, n_rows, n_hidden, pointer(plans.by_row, (kind, unit >> 6, 0)))
            for block in range(n_blocks):
                square = pointer(by_unit, MAX_STRETCH * block + unit - first)
                store(square, 0, load(by_row, 64 * block, 64))
                transpose(square)
                if kind == BITS:
                    shares = pointer(batch.shares, 64 * block)
                    _add_shares(square, shares, min(64, n_rows - 64 * block), gradient)
        for block in range(n_blocks):
            plan = pointer(plans.by_unit, (kind, first // plans.stretch, block, 0))
            plan_words(pointer(by_unit, MAX_STRETCH * block), length, n_hidden, plan)


@inline
def _mark_rows(batch: Batch, n_rows: int, kind: int, unit: int, words: Any, gradient: Any) -> None:
    """Write a word for each row of one kind, and 0 for the rest. Add real rows to the gradient."""
    store(words, n_rows - 1 & -64, splat(0, np.uint64, 64))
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
def _add_shares(words: Any, shares: Any, n_rows: int, gradient: Any) -> None:
    """Add the shares of the rows that each of 64 words names, equal shares at a time."""
    left = ~np.uint64(0) >> 64 - n_rows
    while left:
        share, i = shares[lowest_one(left)], 0
        run = left & to_bits(load(shares, 0, 64) == share)
        while i < 64:
            gradient[i] += share * np.float32(count_ones(words[i] & run))
            i = opaque(i + 1)
        left ^= run
