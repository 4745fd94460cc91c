"""One step of gradient ascent for an RBM, fused with the gradient.

The gradient in W is the sum over a batch's rows of `share * v s(v)'`. Row i of it adds up s(v)
over the rows that have unit i on, so it is made in registers and applied at once. A panel of
hidden units is read from memory once, for s(v), the gradient and the update. Panels are
independent: no sum depends on the number of threads.

The rule is that of `ascent`, with the offsets m of v and l of h. The offset l follows the data's
s(v), and moves with each `Batch`: within an update, if that takes several.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.logistic import sigmoid
from fastgibbs._kernels.base.rng import make_key
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    convert,
    fma,
    lane_numbers,
    lane_sum,
    load,
    pointer,
    splat,
    stack,
    store,
)
from fastgibbs._kernels.learning.ascent import Step, accelerated, centered, moved_weight
from fastgibbs._kernels.learning.rbm_batch import (
    BITS,
    MAX_ROWS,
    MAX_STRETCH,
    REAL,
    Batch,
    Plans,
    make_plans,
)
from fastgibbs._kernels.rbm.block_sums import add_rows, add_scaled_rows, fill_rows
from fastgibbs._kernels.rbm.fresh import LayerUpdate, draw_panel
from fastgibbs._kernels.rbm.tables import BIAS, Tables

_FLUSH = 1e-25  # what has decayed below this becomes 0, before it is subnormal and slow


class Optimizer(NamedTuple):
    """What ascent keeps beside the parameters. All float32, padded like `Tables`."""

    weights_velocity: np.ndarray
    visible_velocity: np.ndarray
    hidden_velocity: np.ndarray
    visible_offset: np.ndarray
    hidden_offset: np.ndarray
    visible_parts: np.ndarray  # scratch, (1 + hidden panel, unit): gb, and each panel's dW l
    # Scratch, (hidden panel, row, 64), of which a thread uses one panel's: `MAX_ROWS` for s(v),
    # then a stretch of gW, whose rows are cleared as they are used.
    rows: np.ndarray


NO_CHAINS = LayerUpdate(True, np.empty((0, 0), np.uint64), 0, 0, make_key(0), 0)


def make_optimizer(tables: Tables) -> Optimizer:
    """Return an optimizer at rest, without centering."""
    n_panels, n_rows, _ = tables.weights.shape
    visible, hidden = (aligned_zeros((2, n), np.float32) for n in (n_rows, 64 * n_panels))
    velocity = aligned_zeros(tables.weights.shape, np.float32)
    parts = aligned_zeros((1 + n_panels, n_rows), np.float32)
    rows = aligned_zeros((n_panels, MAX_ROWS + min(n_rows, MAX_STRETCH), 64), np.float32)
    return Optimizer(velocity, visible[0], hidden[0], visible[1], hidden[1], parts, rows)


@helper
def _sum_fields(
    tables: Tables, batch: Batch, plans: Plans, n_rows: int, panel: int, fields: Any
) -> None:
    """Write W'v + c for each row."""
    width = tables.hidden.n_units - 64 * panel
    fill_rows(load(tables.hidden.units, (BIAS, 64 * panel), 64), n_rows, fields)
    for w in range(batch.words.shape[1]):
        block = pointer(tables.weights, (panel, 64 * w, 0))
        add_rows(block, width, pointer(plans.by_row, (BITS, w, 0)), fields)
        if len(plans.by_row) > REAL:
            plan, values = pointer(plans.by_row, (REAL, w, 0)), pointer(batch.values, (0, 64 * w))
            add_scaled_rows(block, plan, values, batch.values.shape[1], 1, fields)


@helper
def _weigh_hidden(
    hidden: Any, width: int, shares: np.ndarray, tracking: float, offset: Any, gradient: Any
) -> None:
    """Turn each row's fields into `share * s(v)`, which is 0 for padding. Write gc, and move l."""
    for j in range(0, 64, 16):
        is_unit = convert(lane_numbers(np.int32, 16) < width - j, np.float32)
        old_offset = load(offset, j, 16)
        total = lag = splat(0.0, np.float32, 16)
        for row in range(len(shares) if j < width else 0):
            s, share = sigmoid(load(hidden, 64 * row + j, 16)) * is_unit, shares[row]
            total, lag = fma(s, share, total), fma(s - old_offset, max(share, 0.0), lag)
            store(hidden, 64 * row + j, s * share)
        for row in range(0 if j < width else len(shares)):
            store(hidden, 64 * row + j, splat(0.0, np.float32, 16))
        store(gradient, j, total)
        store(offset, j, fma(lag, tracking, old_offset))


@helper
def _sum_gradient(
    batch: Batch, plans: Plans, hidden: Any, width: int, first: int, sums: Any
) -> None:
    """Add the rows of gW to `sums`, for the stretch of visible units from `first` on."""
    for w in range(plans.by_unit.shape[2]):
        block, stretch = pointer(hidden, 4096 * w), first // plans.stretch
        add_rows(block, width, pointer(plans.by_unit, (BITS, stretch, w, 0)), sums)
        if len(plans.by_unit) > REAL:
            plan = pointer(plans.by_unit, (REAL, stretch, w, 0))
            values = pointer(batch.values, (64 * w, first))
            add_scaled_rows(block, plan, values, 1, batch.values.shape[1], sums)


@inline
def _move(weights: Any, velocity: Any, direction: Any, step: Step) -> Any:
    """Step 32 weights along their centered gradient, and return how far they moved."""
    old = load(weights, 0, 32)
    v = load(velocity, 0, 32) if step.keeps_velocity else old
    new, v = moved_weight(old, v, direction, step, _FLUSH)
    if step.keeps_velocity:
        store(velocity, 0, v)
    store(weights, 0, new)
    return new - old


@helper
def _ascend_panel(
    tables: Tables,
    optimizer: Optimizer,
    batch: Batch,
    plans: Plans,
    n_rows: int,
    step: Step,
    panel: int,
    hidden: Any,
) -> None:
    first, width = 64 * panel, min(64, tables.hidden.n_units - 64 * panel)
    hidden_gradient, moved = stack(np.float32, 64), stack(np.float32, 64)  # gc and dW'm
    offset, sums = pointer(optimizer.hidden_offset, first), pointer(hidden, 64 * MAX_ROWS)
    _weigh_hidden(hidden, width, batch.shares[:n_rows], step.tracking, offset, hidden_gradient)
    store(moved, 0, splat(0.0, np.float32, 64))

    means = pointer(optimizer.visible_offset, 0)
    visible_gradient = pointer(plans.visible_gradient, 0)
    parts = pointer(optimizer.visible_parts, (1 + panel, 0))
    for corner in range(0, tables.visible.n_units, plans.stretch):
        _sum_gradient(batch, plans, hidden, width, corner, sums)
        for i in range(corner, min(corner + plans.stretch, tables.visible.n_units)):
            weights = pointer(tables.weights, (panel, i, 0))
            velocity = pointer(optimizer.weights_velocity, (panel, i, 0))
            row, m, gb = pointer(sums, 64 * (i - corner)), means[i], visible_gradient[i]
            along_offset = splat(0.0, np.float32, 32)
            for j in range(0, 64, 32):
                if j >= width:
                    break
                gc = load(hidden_gradient, j, 32)
                direction = centered(load(row, j, 32), m, gb, load(offset, j, 32), gc)
                store(row, j, splat(0.0, np.float32, 32))
                change = _move(pointer(weights, j), pointer(velocity, j), direction, step)
                along_offset = fma(change, load(offset, j, 32), along_offset)
                store(moved, j, fma(change, m, load(moved, j, 32)))
            parts[i] = lane_sum(along_offset)

    v = accelerated(load(optimizer.hidden_velocity, first, 64), load(hidden_gradient, 0, 64), step)
    store(optimizer.hidden_velocity, first, v)
    bias = pointer(tables.hidden.units, (BIAS, first))
    store(bias, 0, fma(v, step.rate, load(bias, 0, 64)) - load(moved, 0, 64))


@Pinned
def ascend_panels(
    tables: Tables,
    optimizer: Optimizer,
    batch: Batch,
    n_rows: int,
    step: Step,
    chains: LayerUpdate,
    start: int,
    stop: int,
) -> None:
    """Move the weights and hidden biases of some panels; `ascend_visible` completes the step.

    The last rows are the visible units of `chains`, whose hidden units are drawn in passing.
    """
    plans = make_plans(batch, n_rows, tables.hidden.n_units)
    for i in range(0, len(plans.visible_gradient) if start == 0 else 0, 64):
        store(optimizer.visible_parts, (0, i), load(plans.visible_gradient, i, 64))
    hidden = pointer(optimizer.rows, (start, 0, 0))
    for panel in range(start, stop):
        _sum_fields(tables, batch, plans, n_rows, panel, hidden)
        if chains.n_chains:
            width = min(64, tables.hidden.n_units - 64 * panel)
            draw_panel(chains, panel, width, pointer(hidden, 64 * (n_rows - chains.n_chains)))
        _ascend_panel(tables, optimizer, batch, plans, n_rows, step, panel, hidden)


@Pinned
def ascend_visible(
    bias: np.ndarray, velocity: np.ndarray, parts: np.ndarray, step: Step, start: int, stop: int
) -> None:
    """Move the visible biases, from the parts that the panels have left."""
    for i in range(64 * start, 64 * stop, 64):
        v = accelerated(load(velocity, i, 64), load(parts, (0, i), 64), step)
        store(velocity, i, v)
        change = v * step.rate
        for part in range(1, len(parts)):
            change -= load(parts, (part, i), 64)
        store(bias, i, load(bias, i, 64) + change)
