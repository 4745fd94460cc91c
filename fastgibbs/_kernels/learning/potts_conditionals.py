"""The log-probability of each categorical unit given the rest of its row, and its gradient.

A unit's fields are a sum of one padded row of couplings for each other unit. Every unit has a
common state, whose row is folded into the bias, so only the units that differ from it cost
anything. The gradient goes the other way: a residual is added to the same rows of a second table.
Those sums have the precision of the parameters, and the softmax between them is in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.exponential import exp_of_negative
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import (
    convert,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    pointer,
    select,
    splat,
    stack,
    store,
)

_BATCH = 32  # rows whose softmaxes overlap in the processor
_NEVER = -1e30  # the field of a lane past the last state


class Rows(NamedTuple):
    """Rows of codes, and a list for each of the bits in which it leaves the common states."""

    codes: np.ndarray  # (unit, row) uint8
    counts: np.ndarray  # (row,)
    ends: np.ndarray  # (row + 1,): where each list lies in `bits`
    bits: np.ndarray  # uint16
    common: np.ndarray  # (unit,): the bit of each common state


@Parallel
def add_conditionals(
    rows: Rows,
    starts: np.ndarray,
    offsets: np.ndarray,
    theta: np.ndarray,
    values: np.ndarray,
    gradients: tuple[np.ndarray, np.ndarray],
    start: int,
    stop: int,
) -> None:
    """Add to `values`, (unit,), and to `gradients`, for the units `start` to `stop`.

    `theta` is laid out as in `blocks`, and `offsets`, (unit, unit), has the place of each block or
    else -1. Of a block's two units, each adds to a gradient of its own.
    """
    n_bits = starts[-1]
    widest = 0
    for unit in range(start, stop):
        widest = max(widest, _width(starts, unit))
    memory = np.empty((2 * n_bits + 2 + _BATCH) * widest + 16, theta.dtype)
    first = (-np.int64(memory.ctypes.data) & 63) // memory.itemsize  # start on a cache line
    for unit in range(start, stop):
        width = _width(starts, unit)
        size = (n_bits + 1) * width  # the last row is the bias
        table = pointer(memory, first)
        bins = pointer(memory, first + size)
        fields = pointer(memory, first + 2 * size)
        for k in range(2 * size):
            table[k] = 0
        _fill_table(rows.common, starts, offsets, theta, unit, width, table)
        for row in range(0, len(rows.counts), _BATCH):
            n = min(_BATCH, len(rows.counts) - row)
            _add_fields(rows, row, n, table, n_bits, width, fields)
            own = pointer(rows.codes, (unit, row))
            counts = pointer(rows.counts, row)
            values[unit] += _to_residuals(own, counts, n, width, fields, theta.dtype.type)
            _add_to_bins(rows, row, n, bins, n_bits, width, fields)
        _add_bins(rows.common, starts, offsets, gradients, unit, width, bins)


@inline
def _width(starts: np.ndarray, unit: int) -> int:
    q = starts[unit + 1] - starts[unit]
    return 8 if q <= 8 else -(-q // 24) * 24


@inline
def _strides(starts: np.ndarray, unit: int, other: int) -> tuple[int, int]:
    """Return the steps, in their block, between the states of `unit` and of `other`."""
    if unit < other:
        return starts[other + 1] - starts[other], 1
    return 1, starts[unit + 1] - starts[unit]


@helper
def _fill_table(
    common: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    theta: np.ndarray,
    unit: int,
    width: int,
    table: Any,
) -> None:
    q = starts[unit + 1] - starts[unit]
    bias = pointer(table, starts[-1] * width)
    for a in range(width):
        bias[a] = theta[starts[unit] + a] if a < q else _NEVER
    for other in range(len(common)):
        if offsets[unit, other] >= 0:
            own, step = _strides(starts, unit, other)
            block = pointer(theta, offsets[unit, other] - starts[other] * step)
            usual = pointer(block, common[other] * step)
            for a in range(q):
                bias[a] += usual[a * own]
            for bit in range(starts[other], starts[other + 1]):
                for a in range(q):
                    table[bit * width + a] = block[bit * step + a * own] - usual[a * own]


@helper
def _add_fields(
    rows: Rows, row: int, n: int, table: Any, n_bits: int, width: int, fields: Any
) -> None:
    bits = pointer(rows.bits, 0)
    ends = pointer(rows.ends, row)
    for r in range(n):
        if width == 8:
            total = load(table, 8 * n_bits, 8)
            for k in range(ends[r], ends[r + 1]):
                total += load(table, 8 * bits[k], 8)
            store(fields, 8 * r, total)
            continue
        for lane in range(0, width, 24):
            part = pointer(table, lane)
            at = n_bits * width
            x = load(part, at, 8)
            y = load(part, at + 8, 8)
            z = load(part, at + 16, 8)
            for k in range(ends[r], ends[r + 1]):
                line = pointer(part, bits[k] * width)
                x = x + load(line, 0, 8)
                y = y + load(line, 8, 8)
                z = z + load(line, 16, 8)
            at = r * width + lane
            store(fields, at, x)
            store(fields, at + 8, y)
            store(fields, at + 16, z)


@helper
def _to_residuals(own: Any, counts: Any, n: int, width: int, fields: Any, dtype: Any) -> float:
    """Replace the fields by count * (z - p), and return the sum of the log-probabilities."""
    value = 0.0
    weights = stack(np.float64, 264)
    for r in range(n):
        line = pointer(fields, r * width)
        tops = load(line, 0, 8)
        for lane in range(8, width, 8):
            tops = maximum(tops, load(line, lane, 8))
        top = np.float64(lane_max(tops))
        totals = splat(0.0, np.float64, 8)
        for lane in range(0, width, 8):
            # The floor keeps a residual from being subnormal in float32.
            e = exp_of_negative(maximum(convert(load(line, lane, 8), np.float64) - top, -50.0))
            store(weights, lane, e)
            totals += e
        total = lane_sum(totals)
        value += counts[r] * (line[own[r]] - top - np.log(total))
        share = counts[r] / total
        for lane in range(0, width, 8):
            seen = lane_numbers(np.int64, 8) == own[r] - lane
            against = load(weights, lane, 8) * -share
            store(line, lane, convert(select(seen, against + counts[r], against), dtype))
    return value


@inline
def _add_at(line: Any, at: int, x: Any) -> None:
    store(line, at, load(line, at, 8) + x)


@helper
def _add_to_bins(
    rows: Rows, row: int, n: int, bins: Any, n_bits: int, width: int, residuals: Any
) -> None:
    bits = pointer(rows.bits, 0)
    ends = pointer(rows.ends, row)
    for r in range(n):
        for lane in range(0, width, 8):
            _add_at(bins, n_bits * width + lane, load(residuals, r * width + lane, 8))
        if width == 8:
            x = load(residuals, 8 * r, 8)
            for k in range(ends[r], ends[r + 1]):
                _add_at(bins, 8 * bits[k], x)
            continue
        for lane in range(0, width, 24):
            part = pointer(bins, lane)
            source = pointer(residuals, r * width + lane)
            x = load(source, 0, 8)
            y = load(source, 8, 8)
            z = load(source, 16, 8)
            for k in range(ends[r], ends[r + 1]):
                line = pointer(part, bits[k] * width)
                _add_at(line, 0, x)
                _add_at(line, 8, y)
                _add_at(line, 16, z)


@helper
def _add_bins(
    common: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    gradients: tuple[np.ndarray, np.ndarray],
    unit: int,
    width: int,
    bins: Any,
) -> None:
    q = starts[unit + 1] - starts[unit]
    bias = pointer(bins, starts[-1] * width)
    for a in range(q):
        gradients[0][starts[unit] + a] += bias[a]
    for other in range(len(common)):
        if offsets[unit, other] >= 0:
            own, step = _strides(starts, unit, other)
            gradient = gradients[0] if unit < other else gradients[1]
            block = pointer(gradient, offsets[unit, other] - starts[other] * step)
            usual = pointer(bins, common[other] * width)  # gets what the other states leave
            for a in range(q):
                usual[a] = bias[a]
            for bit in range(starts[other], starts[other + 1]):
                if bit != common[other]:
                    for a in range(q):
                        usual[a] -= bins[bit * width + a]
            for bit in range(starts[other], starts[other + 1]):
                for a in range(q):
                    block[bit * step + a * own] += bins[bit * width + a]
