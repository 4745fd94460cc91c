"""The log-probability of each unit given the rest of its row, and its gradient, in float64.

A panel is 8 units, one a lane. Rows are read four bits at a time: a table holds the 16 sums of
weights that those bits can select, so that a field costs one addition for every four units. The
gradient goes the other way, into 16 bins of residuals. Rows pass in blocks, one word after the
other, so that the tables in use stay in the first cache.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.exponential import exp_of_negative, log_one_plus
from fastgibbs._kernels.base.jit import helper
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import (
    absolute,
    fma,
    from_bits,
    load,
    maximum,
    pointer,
    select,
    splat,
    store,
)

PANEL = 8
_BLOCK = 256
_WORD_TABLES = 16 * 16 * PANEL  # the numbers in the tables of one word


class Terms(NamedTuple):
    """One number for each parameter. Units are padded to whole words, and targets to panels."""

    weights: np.ndarray  # (unit, target)
    bias: np.ndarray  # (target,)


@Parallel
def add_conditionals(
    words: np.ndarray,
    counts: np.ndarray,
    model: Terms,
    values: np.ndarray,
    gradient: Terms,
    start: int,
    stop: int,
) -> None:
    """Add to `values`, (target,), and to `gradient`, for the panels `start` to `stop`.

    `words` is (word, row) uint64, and row r counts `counts[r]` times.
    """
    n_words, n_rows = words.shape
    size = n_words * _WORD_TABLES
    memory = np.empty(2 * size + (_BLOCK + 1) * PANEL)
    first = -(np.int64(memory.ctypes.data) >> 3) & 7  # start on a cache line
    sums = first
    bins = first + size
    fields = pointer(memory, first + 2 * size)
    for panel in range(start, stop):
        target = PANEL * panel
        _fill_tables(model.weights, target, pointer(memory, sums), pointer(memory, bins))
        for row in range(0, n_rows, _BLOCK):
            n = min(_BLOCK, n_rows - row)
            for r in range(n):
                store(fields, PANEL * r, load(model.bias, target, 8))
            for w in range(n_words):
                tables = pointer(memory, sums + w * _WORD_TABLES)
                _add_fields(pointer(words, (w, row)), n, tables, fields)
            own = pointer(words, (target >> 6, row))
            value, slope = _to_residuals(own, target & 63, pointer(counts, row), n, fields)
            store(values, target, load(values, target, 8) + value)
            store(gradient.bias, target, load(gradient.bias, target, 8) + slope)
            for w in range(n_words):
                tables = pointer(memory, bins + w * _WORD_TABLES)
                _add_to_bins(pointer(words, (w, row)), n, tables, fields)
        _add_bins(pointer(memory, bins), target, gradient.weights)


@helper
def _fill_tables(weights: np.ndarray, target: int, sums: Any, bins: Any) -> None:
    zero = splat(0.0, np.float64, 8)
    for unit in range(0, len(weights), 4):
        table = 4 * PANEL * unit
        store(sums, table, zero)
        for bit in range(4):
            step = load(weights, (unit + bit, target), 8)
            for k in range(table, table + (PANEL << bit), PANEL):
                store(sums, k + (PANEL << bit), load(sums, k, 8) + step)
    for k in range(0, 4 * PANEL * len(weights), PANEL):
        store(bins, k, zero)


@helper
def _add_fields(words: Any, n: int, sums: Any, fields: Any) -> None:
    for r in range(n):
        word = np.int64(words[r])
        total = load(fields, PANEL * r, 8)
        for k in range(16):
            total += load(sums, PANEL * (16 * k + (word >> 4 * k & 15)), 8)
        store(fields, PANEL * r, total)


@helper
def _to_residuals(words: Any, shift: int, counts: Any, n: int, fields: Any) -> tuple[Any, Any]:
    """Replace each field by count * (x - p); return the sums of log-probabilities and of those."""
    value = slope = splat(0.0, np.float64, 8)
    for r in range(n):
        on = from_bits(words[r] >> np.uint64(shift), 8)
        field = load(fields, PANEL * r, 8)
        against = select(on, -field, field)  # the log-odds of the value that was not seen
        e = exp_of_negative(-absolute(field))
        value = fma(maximum(against, 0.0) + log_one_plus(e), -counts[r], value)
        miss = select(against < 0.0, e, 1.0) * counts[r] / (1.0 + e)
        residual = select(on, miss, -miss)
        slope += residual
        store(fields, PANEL * r, residual)
    return value, slope


@helper
def _add_to_bins(words: Any, n: int, bins: Any, residuals: Any) -> None:
    for r in range(n):
        word = np.int64(words[r])
        residual = load(residuals, PANEL * r, 8)
        for k in range(16):
            at = PANEL * (16 * k + (word >> 4 * k & 15))
            store(bins, at, load(bins, at, 8) + residual)


@helper
def _add_bins(bins: Any, target: int, gradient: np.ndarray) -> None:
    for unit in range(len(gradient)):
        total = load(gradient, (unit, target), 8)
        for k in range(16):
            if k >> (unit & 3) & 1:
                total += load(bins, PANEL * (16 * (unit >> 2) + k), 8)
        store(gradient, (unit, target), total)
