"""The rows from which an RBM's gradient is made: visible values and hidden probabilities."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.bits import aligned_zeros, list_ones, n_words
from fastgibbs._kernels.jit import helper
from fastgibbs._kernels.logistic import sigmoid
from fastgibbs._kernels.rbm_tables import Tables
from fastgibbs._kernels.threads import Parallel
from fastgibbs._kernels.vectors import fma, lane_numbers, load, pointer, select, splat, store


class Batch(NamedTuple):
    """Rows of data and of the model's samples, each as a list of its nonzero visible units."""

    counts: np.ndarray  # (row,) int64: the length of each list
    units: np.ndarray  # (row, entry) int32
    values: np.ndarray  # (row, entry) float32
    hidden: np.ndarray  # (panel, row, 64) float32: s(v), and 0 for padding
    shares: np.ndarray  # (row,) float32: the row's weight, positive for data, negative for samples


def make_batch(n_rows: int, n_visible: int, n_hidden: int) -> Batch:
    """Return room for `n_rows`."""
    width = 64 * n_words(n_visible) + 16
    return Batch(
        np.zeros(n_rows, np.int64),
        np.empty((n_rows, width), np.int32),
        np.empty((n_rows, width), np.float32),
        aligned_zeros((n_words(n_hidden), n_rows, 64), np.float32),
        np.zeros(n_rows, np.float32),
    )


@helper
def _infer_hidden(tables: Tables, batch: Batch, start: int, stop: int) -> None:
    """Compute s(v) = sigmoid(W'v + c) for the rows `start:stop`."""
    for panel in range(len(tables.weights)):
        weights = pointer(tables.weights, (panel, 0, 0))
        n_real = min(64, tables.hidden.n_units - 64 * panel)
        for row in range(start, stop):
            units, values = pointer(batch.units, (row, 0)), pointer(batch.values, (row, 0))
            fields = load(tables.hidden.bias, 64 * panel, 64)
            for k in range(batch.counts[row]):
                fields = fma(load(weights, 64 * units[k], 64), values[k], fields)
            out = pointer(batch.hidden, (panel, row, 0))
            store(out, 0, fields)
            for j in range(0, 64, 16):
                is_real = lane_numbers(np.int32, 16) < n_real - j
                store(out, j, select(is_real, sigmoid(load(out, j, 16)), 0.0))


@Parallel
def add_bits(
    tables: Tables,
    batch: Batch,
    offset: int,
    share: float,
    words: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Put rows of (row, word) uint64 into the batch, from its row `offset` on."""
    for row in range(start, stop):
        units, n = pointer(batch.units, (offset + row, 0)), 0
        for w in range(words.shape[1]):
            n = list_ones(words[row, w], 64 * w, units, n)
        for k in range(0, n, 16):
            store(batch.values, (offset + row, k), splat(1.0, np.float32, 16))
        batch.counts[offset + row], batch.shares[offset + row] = n, share
    _infer_hidden(tables, batch, offset + start, offset + stop)


@Parallel
def add_values(
    tables: Tables,
    batch: Batch,
    offset: int,
    share: float,
    rows: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Put rows of (row, visible unit) float32 into the batch, from its row `offset` on."""
    for row in range(start, stop):
        given, n = pointer(rows, (row, 0)), 0
        units = pointer(batch.units, (offset + row, 0))
        values = pointer(batch.values, (offset + row, 0))
        for i in range(tables.visible.n_units):
            units[n], values[n] = i, given[i]
            n += given[i] != 0
        batch.counts[offset + row], batch.shares[offset + row] = n, share
    _infer_hidden(tables, batch, offset + start, offset + stop)
