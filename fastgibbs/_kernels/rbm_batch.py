"""The rows from which an RBM's gradient is made, listed by row and by visible unit."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.bits import list_ones, n_words
from fastgibbs._kernels.groups import transpose
from fastgibbs._kernels.jit import helper, kernel
from fastgibbs._kernels.vectors import (
    count_ones,
    from_bits,
    lane_sum,
    load,
    pointer,
    select,
    splat,
    stack,
)

MAX_ROWS = 256  # few enough for their hidden probabilities to stay in cache during an update


class Batch(NamedTuple):
    """Visible states of the data and of the model. A row is held as bits or as real values."""

    words: np.ndarray  # (row, word) uint64; used by rows of bits
    values: np.ndarray  # (row, visible unit) float32; used by real rows
    is_real: np.ndarray  # (row,) bool
    shares: np.ndarray  # (row,) float32: the row's weight, positive for data, negative for samples


def make_batch(n_visible: int) -> Batch:
    """Return room for `MAX_ROWS`."""
    return Batch(
        np.zeros((MAX_ROWS, n_words(n_visible)), np.uint64),
        np.empty((MAX_ROWS, n_visible), np.float32),
        np.zeros(MAX_ROWS, bool),
        np.zeros(MAX_ROWS, np.float32),
    )


class Lists(NamedTuple):
    """A compressed sparse matrix: list k has the entries `ends[k] : ends[k + 1]`.

    Each panel reads all of it, so it is kept small: without real rows, all entries share a value.
    """

    ends: np.ndarray  # int64
    places: np.ndarray  # int32 for units, uint8 for rows
    values: np.ndarray  # float32: entry k has the value `values[k & mask]`
    mask: int


@kernel
def list_entries(batch: Batch, n_rows: int, visible_gradient: np.ndarray) -> tuple[Lists, Lists]:
    """Return the nonzero entries of the first rows, by row and by unit, and write gb."""
    n_visible, size, mask = batch.values.shape[1], 8, 0
    for row in range(n_rows):
        if batch.is_real[row]:
            size, mask = size + n_visible, -1
        else:
            for w in range(batch.words.shape[1]):
                size += count_ones(batch.words[row, w])
    ends, ones = np.zeros(n_rows + 1, np.int64), np.ones(size & mask | 1, np.float32)
    rows = Lists(ends, np.empty(size, np.int32), ones, mask)
    ends, ones = np.zeros(n_visible + 1, np.int64), np.ones(size & mask | 1, np.float32)
    columns = Lists(ends, np.empty(size, np.uint8), ones, mask)
    _list_rows(batch, rows)
    _list_columns(batch, n_rows, columns, visible_gradient)
    return rows, columns


@helper
def _list_rows(batch: Batch, rows: Lists) -> None:
    units, values, n = pointer(rows.places, 0), pointer(rows.values, 0), 0
    for row in range(len(rows.ends) - 1):
        if batch.is_real[row]:
            given = pointer(batch.values, (row, 0))
            for i in range(batch.values.shape[1]):
                units[n], values[n] = i, given[i]
                n += given[i] != 0
            values[n] = 1.0
        else:
            for w in range(batch.words.shape[1]):
                n = list_ones(batch.words[row, w], 64 * w, units, n)
        rows.ends[row + 1] = n


@helper
def _list_columns(batch: Batch, n_rows: int, columns: Lists, gradient: np.ndarray) -> None:
    places, values, n = pointer(columns.places, 0), pointer(columns.values, 0), 0
    shares, n_blocks = pointer(batch.shares, 0), n_rows + 63 >> 6
    blocks, real_rows, n_real = stack(np.uint64, MAX_ROWS), stack(np.int32, MAX_ROWS), 0
    for row in range(n_rows):
        real_rows[n_real] = row
        n_real += batch.is_real[row]
    for i in range(len(columns.ends) - 1):
        if i % 64 == 0:
            for row in range(64 * n_blocks):
                has_bits = row < n_rows and not batch.is_real[row]
                blocks[row] = batch.words[row, i >> 6] if has_bits else np.uint64(0)
            for block in range(n_blocks):
                transpose(pointer(blocks, 64 * block))
        total = 0.0
        for k in range(n_real):
            value = pointer(batch.values, (real_rows[k], i))[0]
            places[n], values[n] = real_rows[k], value
            total += shares[real_rows[k]] * value
            n += value != 0
        values[n & columns.mask] = 1.0
        sums = splat(0.0, np.float32, 64)
        for block in range(n_blocks):
            word = blocks[64 * block + i % 64]
            n = list_ones(word, 64 * block, places, n)
            sums += select(from_bits(word, 64), load(shares, 64 * block, 64), 0.0)
        columns.ends[i + 1], gradient[i] = n, total + lane_sum(sums)
