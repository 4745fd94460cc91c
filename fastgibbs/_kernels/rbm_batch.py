"""The rows from which an RBM's gradient is made, listed by row and by visible unit."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.bits import list_ones, n_words
from fastgibbs._kernels.groups import transpose
from fastgibbs._kernels.jit import helper, kernel
from fastgibbs._kernels.vectors import count_ones, opaque, pointer, stack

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
    """A compressed sparse matrix: list k has the entries `ends[k] : ends[k + 1]`."""

    ends: np.ndarray  # int64
    places: np.ndarray  # int32
    values: np.ndarray  # float32


@kernel
def list_entries(batch: Batch, n_rows: int) -> tuple[Lists, Lists]:
    """Return the nonzero entries of the first rows: by row, and times their shares by unit."""
    n_visible, size = batch.values.shape[1], 8
    for row in range(n_rows):
        if batch.is_real[row]:
            size += n_visible
        else:
            for w in range(batch.words.shape[1]):
                size += count_ones(batch.words[row, w])
    rows = Lists(
        np.zeros(n_rows + 1, np.int64), np.empty(size, np.int32), np.ones(size, np.float32)
    )
    columns = Lists(
        np.zeros(n_visible + 1, np.int64), np.empty(size, np.int32), np.empty(size, np.float32)
    )
    _list_rows(batch, rows)
    _list_columns(batch, n_rows, columns)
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
def _list_columns(batch: Batch, n_rows: int, columns: Lists) -> None:
    places, factors, n = pointer(columns.places, 0), pointer(columns.values, 0), 0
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
        for k in range(n_real):
            value = pointer(batch.values, (real_rows[k], i))[0]
            places[n], factors[n] = real_rows[k], shares[real_rows[k]] * value
            n += value != 0
        first = n
        for block in range(n_blocks):
            n = list_ones(blocks[64 * block + i % 64], 64 * block, places, n)
        while first < n:
            factors[first], first = shares[places[first]], opaque(first + 1)
        columns.ends[i + 1] = n
