"""One step of gradient ascent for an RBM, fused with the gradient.

The gradient in W is the sum over a batch's rows of `share * v s(v)'`. Row i of it adds up s(v)
over the rows that have unit i on, so it is made in registers and applied at once. Hidden panels
are independent: no sum depends on the number of threads.

Centering (Montavon and Mueller 2012) climbs in the parameters of
`E = -(v - m)'W(h - l) - b~'v - c~'h`, with offsets m and l. In terms of the plain gradient g:

    W moves along  gW - m gc' - gb l',    b~ along gb,    c~ along gc,

and since b = b~ - W l and c = c~ - W'm, the biases also move by -dW l and -dW'm.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.bits import aligned_zeros
from fastgibbs._kernels.jit import helper, kernel
from fastgibbs._kernels.rbm_batch import Batch
from fastgibbs._kernels.rbm_tables import Tables
from fastgibbs._kernels.threads import Parallel
from fastgibbs._kernels.vectors import fma, lane_sum, load, maximum, pointer, splat, stack, store

_FLUSH = 1e-25  # what has decayed below this becomes 0, before it is subnormal and slow


class Step(NamedTuple):
    """`velocity = momentum * velocity + g - l2 * W`, then `W += rate * velocity`."""

    rate: float
    momentum: float
    l2: float
    shrink: float  # each weight then moves this far towards 0
    tracking: float  # how far the hidden offsets move towards the mean of the data's s(v)
    keeps_velocity: bool  # if not, the velocity of W is taken as 0 and is not touched


class Optimizer(NamedTuple):
    """What ascent keeps beside the parameters. All float32, padded like `Tables`."""

    weights_velocity: np.ndarray
    visible_velocity: np.ndarray
    hidden_velocity: np.ndarray
    visible_offset: np.ndarray
    hidden_offset: np.ndarray
    visible_parts: np.ndarray  # scratch, (1 + hidden panel, unit): gb, then each panel's dW l


def make_optimizer(tables: Tables) -> Optimizer:
    """Return an optimizer at rest, without centering."""
    n_panels, n_rows, _ = tables.weights.shape
    visible, hidden = (aligned_zeros((2, n), np.float32) for n in (n_rows, 64 * n_panels))
    velocity = aligned_zeros(tables.weights.shape, np.float32)
    parts = aligned_zeros((1 + n_panels, n_rows), np.float32)
    return Optimizer(velocity, visible[0], hidden[0], visible[1], hidden[1], parts)


class _Columns(NamedTuple):
    """A batch by visible unit: the rows that have it on, and `share * value` for each."""

    ends: np.ndarray  # (2 + unit,) int64: unit i has the entries ends[i] : ends[i + 1]
    rows: np.ndarray  # int32
    factors: np.ndarray  # float32
    gradient: np.ndarray  # (unit,) float32: gb


@helper
def _sort_by_unit(batch: Batch, n_rows: int, columns: _Columns) -> None:
    counts, ends = pointer(columns.ends, 2), pointer(columns.ends, 1)
    rows, factors = pointer(columns.rows, 0), pointer(columns.factors, 0)
    gradient = pointer(columns.gradient, 0)
    for row in range(n_rows):
        units = pointer(batch.units, (row, 0))
        for k in range(batch.counts[row]):
            counts[units[k]] += 1
    for i in range(len(columns.gradient)):
        counts[i] += ends[i]
    for row in range(n_rows):
        units, values = pointer(batch.units, (row, 0)), pointer(batch.values, (row, 0))
        share = batch.shares[row]
        for k in range(batch.counts[row]):
            i, factor = units[k], share * values[k]
            at = ends[i]
            ends[i], rows[at], factors[at] = at + 1, row, factor
            gradient[i] += factor


@helper
def _ascend_panel(
    tables: Tables,
    optimizer: Optimizer,
    batch: Batch,
    n_rows: int,
    columns: _Columns,
    step: Step,
    panel: int,
) -> None:
    hidden, first = pointer(batch.hidden, (panel, 0, 0)), 64 * panel
    hidden_gradient, moved = stack(np.float32, 64), stack(np.float32, 64)  # gc and dW'm
    offset = pointer(optimizer.hidden_offset, first)
    for j in range(0, 64, 32):
        old_offset = load(offset, j, 32)
        total = lag = splat(0.0, np.float32, 32)
        for row in range(n_rows):
            s, share = load(hidden, 64 * row + j, 32), batch.shares[row]
            total, lag = fma(s, share, total), fma(s - old_offset, max(share, 0.0), lag)
        store(hidden_gradient, j, total)
        store(offset, j, fma(lag, step.tracking, old_offset))
    store(moved, 0, splat(0.0, np.float32, 64))

    ends, rows = pointer(columns.ends, 0), pointer(columns.rows, 0)
    factors, direction = pointer(columns.factors, 0), stack(np.float32, 64)
    shrink = max(step.shrink, _FLUSH) if step.rate else 0.0
    for i in range(tables.visible.n_units):
        m = optimizer.visible_offset[i]
        g = fma(load(offset, 0, 64), -columns.gradient[i], load(hidden_gradient, 0, 64) * -m)
        for k in range(ends[i], ends[i + 1]):
            g = fma(load(hidden, 64 * rows[k], 64), factors[k], g)
        store(direction, 0, g)

        weights = pointer(tables.weights, (panel, i, 0))
        velocity = pointer(optimizer.weights_velocity, (panel, i, 0))
        along_offset = splat(0.0, np.float32, 16)
        for j in range(0, 64, 16):
            old = load(weights, j, 16)
            v = fma(old, -step.l2, load(direction, j, 16))
            if step.keeps_velocity:
                v = fma(load(velocity, j, 16), step.momentum, v) + _FLUSH - _FLUSH
                store(velocity, j, v)
            new = fma(v, step.rate, old)
            new += maximum(-maximum(new, -shrink), -shrink)
            store(weights, j, new)
            along_offset = fma(new - old, load(offset, j, 16), along_offset)
            store(moved, j, fma(new - old, m, load(moved, j, 16)))
        optimizer.visible_parts[1 + panel, i] = lane_sum(along_offset)

    v = fma(load(optimizer.hidden_velocity, first, 64), step.momentum, load(hidden_gradient, 0, 64))
    store(optimizer.hidden_velocity, first, v)
    bias = fma(v, step.rate, load(tables.hidden.bias, first, 64)) - load(moved, 0, 64)
    store(tables.hidden.bias, first, bias)


@Parallel
def ascend_panels(
    tables: Tables,
    optimizer: Optimizer,
    batch: Batch,
    n_rows: int,
    step: Step,
    start: int,
    stop: int,
) -> None:
    """Move the weights and hidden biases of some panels; `ascend_visible` completes the step."""
    n_visible, n_entries = tables.visible.n_units, 0
    for row in range(n_rows):
        n_entries += batch.counts[row]
    columns = _Columns(
        np.zeros(n_visible + 2, np.int64),
        np.empty(n_entries, np.int32),
        np.empty(n_entries, np.float32),
        np.zeros(n_visible, np.float32),
    )
    _sort_by_unit(batch, n_rows, columns)
    for panel in range(start, stop):
        _ascend_panel(tables, optimizer, batch, n_rows, columns, step, panel)
    if start == 0:
        for i in range(n_visible):
            optimizer.visible_parts[0, i] = columns.gradient[i]


@kernel
def ascend_visible(bias: np.ndarray, velocity: np.ndarray, parts: np.ndarray, step: Step) -> None:
    """Move the visible biases, from the parts that the panels have left."""
    for i in range(0, len(bias), 64):
        v = fma(load(velocity, i, 64), step.momentum, load(parts, (0, i), 64))
        store(velocity, i, v)
        change = v * step.rate
        for part in range(1, len(parts)):
            change -= load(parts, (part, i), 64)
        store(bias, i, load(bias, i, 64) + change)
