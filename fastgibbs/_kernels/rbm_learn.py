"""One step of gradient ascent for an RBM, fused with the gradient.

The gradient in W is the sum over a batch's rows of `share * v s(v)'`. Row i of it adds up s(v)
over the rows that have unit i on, so it is made in registers and applied at once. A panel of
hidden units is read from memory once, for s(v), the gradient and the update. Panels are
independent: no sum depends on the number of threads.

Centering (Montavon and Mueller 2012) climbs in the parameters of
`E = -(v - m)'W(h - l) - b~'v - c~'h`, with offsets m and l. In terms of the plain gradient g:

    W moves along  gW - m gc' - gb l',    b~ along gb,    c~ along gc,

and since b = b~ - W l and c = c~ - W'm, the biases also move by -dW l and -dW'm.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.bits import aligned_zeros
from fastgibbs._kernels.jit import helper, inline, kernel
from fastgibbs._kernels.logistic import sigmoid
from fastgibbs._kernels.rbm_batch import Batch, Lists, list_entries
from fastgibbs._kernels.rbm_tables import Tables
from fastgibbs._kernels.threads import Pinned
from fastgibbs._kernels.vectors import (
    convert,
    fma,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    pointer,
    splat,
    stack,
    store,
)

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
    visible_parts: np.ndarray  # scratch, (1 + hidden panel, unit): gb, and each panel's dW l
    hidden: np.ndarray  # scratch, (hidden panel, row, 64): s(v); a thread uses its first panel's


def make_optimizer(tables: Tables, batch: Batch) -> Optimizer:
    """Return an optimizer at rest, without centering."""
    n_panels, n_rows, _ = tables.weights.shape
    visible, hidden = (aligned_zeros((2, n), np.float32) for n in (n_rows, 64 * n_panels))
    velocity = aligned_zeros(tables.weights.shape, np.float32)
    parts = aligned_zeros((1 + n_panels, n_rows), np.float32)
    scratch = aligned_zeros((n_panels, len(batch.shares), 64), np.float32)
    return Optimizer(velocity, visible[0], hidden[0], visible[1], hidden[1], parts, scratch)


@inline
def _add_rows(first: Any, matrix: Any, lists: Lists, k: int, width: int, out: Any) -> None:
    """Write `first` plus the 64-wide rows of a matrix that list k names, times its values.

    If `width` is at most 16, nothing is added to the other columns.
    """
    places, values = pointer(lists.places, 0), pointer(lists.values, 0)
    start, stop = pointer(lists.ends, k)[0], pointer(lists.ends, k)[1]
    if width > 16:
        for at in range(start, stop):
            first = fma(load(matrix, 64 * places[at], 64), values[at & lists.mask], first)
        store(out, 0, first)
        return
    store(out, 0, first)
    even, odd = load(out, 0, 16), splat(0.0, np.float32, 16)  # two sums hide the latency
    for at in range(start, stop):
        even, odd = odd, fma(load(matrix, 64 * places[at], 16), values[at & lists.mask], even)
    store(out, 0, even + odd)


@helper
def _infer_hidden(tables: Tables, rows: Lists, panel: int, hidden: Any) -> None:
    """Write s(v) = sigmoid(W'v + c) for each row; it is 0 for padding."""
    weights, n_rows = pointer(tables.weights, (panel, 0, 0)), len(rows.ends) - 1
    width = min(64, tables.hidden.n_units - 64 * panel)
    for row in range(n_rows):
        bias = load(tables.hidden.bias, 64 * panel, 64)
        _add_rows(bias, weights, rows, row, width, pointer(hidden, 64 * row))
    for j in range(0, 64, 16):
        is_real = convert(lane_numbers(np.int32, 16) < width - j, np.float32)
        for k in range(j, 64 * n_rows, 64):
            store(hidden, k, sigmoid(load(hidden, k, 16)) * is_real if j < width else is_real)


@helper
def _ascend_panel(
    tables: Tables,
    optimizer: Optimizer,
    hidden: Any,
    shares: np.ndarray,
    columns: Lists,
    visible_gradient: np.ndarray,
    step: Step,
    panel: int,
) -> None:
    first, width = 64 * panel, tables.hidden.n_units - 64 * panel
    hidden_gradient, moved = stack(np.float32, 64), stack(np.float32, 64)  # gc and dW'm
    offset = pointer(optimizer.hidden_offset, first)
    for j in range(0, 64, 32):
        old_offset = load(offset, j, 32)
        total = lag = splat(0.0, np.float32, 32)
        for row in range(len(shares)):
            s, share = load(hidden, 64 * row + j, 32), shares[row]
            total, lag = fma(s, share, total), fma(s - old_offset, max(share, 0.0), lag)
            store(hidden, 64 * row + j, s * share)
        store(hidden_gradient, j, total)
        store(offset, j, fma(lag, step.tracking, old_offset))
    store(moved, 0, splat(0.0, np.float32, 64))

    direction = stack(np.float32, 64)
    shrink = max(step.shrink, _FLUSH) if step.shrink or step.l2 else 0.0
    for i in range(tables.visible.n_units):
        m = optimizer.visible_offset[i]
        centering = fma(
            load(offset, 0, 64), -visible_gradient[i], load(hidden_gradient, 0, 64) * -m
        )
        _add_rows(centering, hidden, columns, i, width, direction)

        weights = pointer(tables.weights, (panel, i, 0))
        velocity = pointer(optimizer.weights_velocity, (panel, i, 0))
        along_offset = splat(0.0, np.float32, 16)
        for j in range(0, 64, 16):
            if j >= width:
                break
            old = load(weights, j, 16)
            v = fma(old, -step.l2, load(direction, j, 16))
            if step.keeps_velocity:
                v = fma(load(velocity, j, 16), step.momentum, v) + _FLUSH - _FLUSH
                store(velocity, j, v)
            new = fma(v, step.rate, old)
            if shrink:
                new += maximum(-maximum(new, -shrink), -shrink)
            store(weights, j, new)
            along_offset = fma(new - old, load(offset, j, 16), along_offset)
            store(moved, j, fma(new - old, m, load(moved, j, 16)))
        optimizer.visible_parts[1 + panel, i] = lane_sum(along_offset)

    v = fma(load(optimizer.hidden_velocity, first, 64), step.momentum, load(hidden_gradient, 0, 64))
    store(optimizer.hidden_velocity, first, v)
    bias = fma(v, step.rate, load(tables.hidden.bias, first, 64)) - load(moved, 0, 64)
    store(tables.hidden.bias, first, bias)


@Pinned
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
    visible_gradient = np.empty(tables.visible.n_units, np.float32)
    rows, columns = list_entries(batch, n_rows, visible_gradient)
    for i in range(len(visible_gradient) if start == 0 else 0):
        optimizer.visible_parts[0, i] = visible_gradient[i]
    hidden, shares = pointer(optimizer.hidden, (start, 0, 0)), batch.shares[:n_rows]
    for panel in range(start, stop):
        _infer_hidden(tables, rows, panel, hidden)
        _ascend_panel(tables, optimizer, hidden, shares, columns, visible_gradient, step, panel)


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
