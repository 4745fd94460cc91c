"""Shrinking an RBM's step along stiff directions, after `rbm_step` has taken it in full.

The columns of U are orthonormal directions among the visible units, and d holds the share of a step
that is taken back along each. Q and e are the same for the hidden units. The step D of the weights
becomes

    P D R,    where P = I - U diag(d) U' and R = I - Q diag(e) Q'.

With the offsets m and l of centering, the biases' steps become `P (db + D Q diag(e) Q' l)` and
`R (dc + D' U diag(d) U' m)`. That is P and R applied to the steps of the centered biases. D
includes the penalties, so training has the same fixed points as without scaling.

`project_panels` makes U'D and D Q. `shrink_projections` does the small algebra, and `retake_panels`
writes the new weights. No sum depends on the number of threads.
"""

import math
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    Pointer,
    fma,
    lane_sum,
    load,
    opaque,
    pointer,
    splat,
    store,
)
from fastgibbs._kernels.rbm.products import Strided, add_product

_FLUSH = 1e-25  # smaller weights become 0, before they are subnormal and slow


class StiffLayer(NamedTuple):
    """One layer's part in a scaled step. All float32, with units padded like `Tables`."""

    directions: np.ndarray  # (unit, direction), padded with zeros to whole tiles
    transposed: np.ndarray  # (direction, unit)
    taken_back: np.ndarray  # (direction,)
    n_stiff: int  # the directions that count, as a multiple of `TILE_ROWS`
    bias: np.ndarray  # the learner's own, as is the next
    offset: np.ndarray
    old_bias: np.ndarray


class Projections(NamedTuple):
    """Scratch, all float32."""

    on_visible: np.ndarray  # (visible direction, hidden unit): U'D
    on_hidden: np.ndarray  # (panel, visible unit, hidden direction): each panel's part of D Q
    on_both: np.ndarray  # (visible direction, hidden direction): U'D Q
    squares: np.ndarray  # (panel,): the sum of the squares of D
    factor: np.ndarray  # (1,): what is left of the scaled step after clipping


@inline
def _rows(matrix: np.ndarray, row: int, column: int) -> Strided:
    return Strided(pointer(matrix, (row, column)), matrix.shape[1], np.int64(1))


@inline
def _panel_rows(panels: np.ndarray, panel: int, row: int) -> Strided:
    return Strided(pointer(panels, (panel, row, 0)), panels.shape[2], np.int64(1))


@helper
def _clear(start: Pointer, count: int) -> None:
    k = 0
    while k < count:
        store(start, k, splat(0.0, np.float32, 16))
        k = opaque(k + 16)


@Pinned
def project_panels(
    weights: np.ndarray,
    old: np.ndarray,
    n_hidden: int,
    visible: StiffLayer,
    hidden: StiffLayer,
    found: Projections,
    start: int,
    stop: int,
) -> None:
    """Replace some panels of `weights` by their step D, and project that."""
    n_rows = weights.shape[1]
    n_columns = found.on_hidden.shape[2]
    block = np.int64(64)
    for panel in range(start, stop):
        width = min(64, n_hidden - 64 * panel)
        squares = splat(0.0, np.float32, 16)
        for k in range(visible.n_stiff):
            _clear(pointer(found.on_visible, (k, 64 * panel)), block)
        _clear(pointer(found.on_hidden, (panel, 0, 0)), n_rows * n_columns)
        for i in range(0, n_rows, 64):
            new = pointer(weights, (panel, i, 0))
            before = pointer(old, (panel, i, 0))
            k = 0
            while k < 4096:
                step = load(new, k, 16) - load(before, k, 16)
                store(new, k, step)
                squares = fma(step, step, squares)
                k = opaque(k + 16)
            steps = _panel_rows(weights, panel, i)
            add_product(
                _rows(found.on_visible, 0, 64 * panel), _rows(visible.transposed, 0, i), steps,
                visible.n_stiff, block, width,
            )  # fmt: skip
            add_product(
                _panel_rows(found.on_hidden, panel, i), steps,
                _rows(hidden.directions, 64 * panel, 0), block, width, hidden.n_stiff,
            )  # fmt: skip
        found.squares[panel] = lane_sum(squares)


@helper
def _dot(a: Pointer, b: Pointer, count: int) -> float:
    total = splat(0.0, np.float32, 16)
    k = 0
    while k < count:
        total = fma(load(a, k, 16), load(b, k, 16), total)
        k = opaque(k + 16)
    return np.float64(lane_sum(total))


@helper
def _add_multiple(target: Pointer, factor: float, source: Pointer, count: int) -> None:
    k = 0
    while k < count:
        store(target, k, fma(load(source, k, 16), factor, load(target, k, 16)))
        k = opaque(k + 16)


@helper
def _along(layer: StiffLayer, k: int, vector: Pointer) -> float:
    """Return the part of a vector that is taken back along direction k."""
    return layer.taken_back[k] * _dot(pointer(layer.transposed, (k, 0)), vector, len(layer.bias))


@helper
def _retake_bias(layer: StiffLayer, factor: float) -> None:
    """Shrink the step from `old_bias` to `bias`, and leave the result in both."""
    step = pointer(layer.bias, 0)
    old = pointer(layer.old_bias, 0)
    n_units = len(layer.bias)
    _add_multiple(step, -1.0, old, n_units)
    for k in range(layer.n_stiff):
        _add_multiple(step, -_along(layer, k, step), pointer(layer.transposed, (k, 0)), n_units)
    _add_multiple(old, factor, step, n_units)
    for i in range(n_units):
        step[i] = old[i]


@Pinned
def shrink_projections(
    visible: StiffLayer,
    hidden: StiffLayer,
    found: Projections,
    max_length: float,
    start: int,
    stop: int,
) -> None:
    """Move the biases, and turn the projections into what `retake_panels` adds. It is one item.

    The step's length is the root of the inner product of D and P D R.
    """
    on_visible = found.on_visible
    parts = found.on_hidden
    on_both = found.on_both
    (n_panels, n_visible, n_columns) = parts.shape
    n_hidden = on_visible.shape[1]
    on_hidden = _panel_rows(parts, 0, 0)
    square = np.float64(found.squares[0])
    for panel in range(1, n_panels):
        _add_multiple(on_hidden.start, 1.0, pointer(parts, (panel, 0, 0)), n_visible * n_columns)
        square += found.squares[panel]
    _clear(pointer(on_both, (0, 0)), on_both.size)
    add_product(
        _rows(on_both, 0, 0), _rows(visible.transposed, 0, 0), on_hidden,
        visible.n_stiff, n_visible, hidden.n_stiff,
    )  # fmt: skip
    for k in range(visible.n_stiff):
        row = pointer(on_visible, (k, 0))
        share = np.float64(visible.taken_back[k])
        square -= share * _dot(row, row, n_hidden)
        along = _along(visible, k, pointer(visible.offset, 0))
        _add_multiple(pointer(hidden.bias, 0), along, row, n_hidden)
        for j in range(n_hidden):
            row[j] *= -visible.taken_back[k]
        for q in range(hidden.n_stiff):
            square += share * hidden.taken_back[q] * on_both[k, q] ** 2
            on_both[k, q] *= share * hidden.taken_back[q]
    for q in range(0, hidden.n_stiff, 16):
        along = np.zeros(16, np.float32)
        for k in range(min(16, hidden.n_stiff - q)):
            along[k] = _along(hidden, q + k, pointer(hidden.offset, 0))
        shares = load(hidden.taken_back, q, 16)
        squares = splat(0.0, np.float32, 16)
        for i in range(n_visible):
            values = load(parts, (0, i, q), 16)
            squares = fma(values, values, squares)
            visible.bias[i] += lane_sum(values * load(along, 0, 16))
            store(parts, (0, i, q), -values * shares)
        square -= lane_sum(squares * shares)
    add_product(
        on_hidden, _rows(visible.directions, 0, 0), _rows(on_both, 0, 0),
        n_visible, visible.n_stiff, hidden.n_stiff,
    )  # fmt: skip
    factor = max_length / math.sqrt(square) if square > max_length**2 else 1.0
    found.factor[0] = factor
    _retake_bias(visible, factor)
    _retake_bias(hidden, factor)


@Pinned
def retake_panels(
    weights: np.ndarray,
    old: np.ndarray,
    n_hidden: int,
    visible: StiffLayer,
    hidden: StiffLayer,
    found: Projections,
    start: int,
    stop: int,
) -> None:
    """Add the scaled step to some panels of `old`, and copy them to `weights`."""
    block = np.int64(64)
    factor = found.factor[0]
    for panel in range(start, stop):
        width = min(64, n_hidden - 64 * panel)
        for i in range(0, weights.shape[1], 64):
            steps = _panel_rows(weights, panel, i)
            add_product(
                steps, _rows(visible.directions, i, 0), _rows(found.on_visible, 0, 64 * panel),
                block, visible.n_stiff, width,
            )  # fmt: skip
            add_product(
                steps, _panel_rows(found.on_hidden, 0, i), _rows(hidden.transposed, 0, 64 * panel),
                block, hidden.n_stiff, width,
            )  # fmt: skip
            before = pointer(old, (panel, i, 0))
            k = 0
            while k < 4096:
                new = fma(load(steps.start, k, 16), factor, load(before, k, 16)) + _FLUSH - _FLUSH
                store(steps.start, k, new)
                store(before, k, new)
                k = opaque(k + 16)
