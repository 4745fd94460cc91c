"""The rows from which an RBM's gradient is made, listed by row and by visible unit."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.bits import list_ones, n_words
from fastgibbs._kernels.jit import helper, kernel
from fastgibbs._kernels.vectors import count_ones, pointer


class Batch(NamedTuple):
    """Visible states of the data and of the model. A row is held as bits or as real values."""

    words: np.ndarray  # (row, word) uint64; used by rows of bits
    values: np.ndarray  # (row, visible unit) float32; used by real rows
    is_real: np.ndarray  # (row,) bool
    shares: np.ndarray  # (row,) float32: the row's weight, positive for data, negative for samples


def make_batch(n_rows: int, n_visible: int) -> Batch:
    """Return room for `n_rows`."""
    return Batch(
        np.zeros((n_rows, n_words(n_visible)), np.uint64),
        np.empty((n_rows, n_visible), np.float32),
        np.zeros(n_rows, bool),
        np.zeros(n_rows, np.float32),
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
        np.zeros(n_visible + 2, np.int64), np.empty(size, np.int32), np.empty(size, np.float32)
    )
    _list_rows(batch, rows)
    _transpose(rows, batch.shares, columns)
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
def _transpose(rows: Lists, shares: np.ndarray, columns: Lists) -> None:
    """A counting sort by unit."""
    units, values = pointer(rows.places, 0), pointer(rows.values, 0)
    places, factors = pointer(columns.places, 0), pointer(columns.values, 0)
    counts, next_free = pointer(columns.ends, 2), pointer(columns.ends, 1)
    for k in range(rows.ends[-1]):
        counts[units[k]] += 1
    for i in range(len(columns.ends) - 2):
        counts[i] += next_free[i]
    for row in range(len(rows.ends) - 1):
        share = shares[row]
        for k in range(rows.ends[row], rows.ends[row + 1]):
            at = next_free[units[k]]
            next_free[units[k]], places[at], factors[at] = at + 1, row, share * values[k]
