"""An RBM's weights as the kernels hold them.

Units come in panels of 64, one word of state. The float32 weights have the shape
(hidden panel, visible unit, 64), so that one panel's weights are contiguous and stay in cache
while all chains pass over them. Each layer also has a coarse copy of the weights that lead into
it: integers, scaled for each unit so that any four of them add up within 16 bits. The coarse
weights into units k and k + 32 of a panel share one int32, as `SHIFT + low + 65536 * high`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros, n_words
from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    absolute,
    fma,
    lane_max,
    lane_sum,
    load,
    maximum,
    pointer,
    reinterpret,
    splat,
    stack,
    store,
    transpose_8x8,
)

_LEVELS = 8191  # a coarse weight lies within plus or minus this
SHIFT = 8192  # keeps the lower half positive, so that it never borrows from the upper one
RESIDUAL_STEPS = 250  # in a quantum
_BLOCK = 32 * 64  # pairs that are transposed together
_TINY = 1e-30  # stands for the largest weight of a unit that has none
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000  # added to it, a float32 becomes an integer


class Layer(NamedTuple):
    """What it takes to draw one layer given the other. Its field is `base + beta (W x + bias)`."""

    n_units: int
    coarse: np.ndarray  # (panel, unit of the other layer, 32) int32; the last row has weight 0
    quantum: np.ndarray  # (unit,) float32: the weight that 1 in `coarse` stands for
    bias: np.ndarray  # (unit,) float32
    base: np.ndarray  # (unit,) float32: the field at beta 0; only AIS sets it
    residuals: np.ndarray  # (unit, unit of the other layer) int8; empty until `with_residuals`


class Tables(NamedTuple):
    """An RBM for the kernels. All axes of units are padded with zeros to whole panels."""

    weights: np.ndarray  # (hidden panel, visible unit, 64) float32
    visible: Layer
    hidden: Layer


def to_panels(matrix: np.ndarray) -> np.ndarray:
    """Lay a (visible, hidden) matrix out like `Tables.weights`."""
    n_visible, n_hidden = matrix.shape
    panels = aligned_zeros((n_words(n_hidden), 64 * n_words(n_visible), 64), np.float32)
    for p, panel in enumerate(panels):
        columns = matrix[:, 64 * p : 64 * p + 64]
        panel[:n_visible, : columns.shape[1]] = columns
    return panels


def from_panels(panels: np.ndarray, n_visible: int, n_hidden: int) -> np.ndarray:
    """Undo `to_panels`."""
    return panels[:, :n_visible].transpose(1, 0, 2).reshape(n_visible, -1)[:, :n_hidden]


def largest_field(tables: Tables) -> float:
    """Return the largest sum of the magnitudes of a unit's weights and bias."""
    weights, visible, hidden = tables
    sizes = np.abs(visible.bias), np.abs(hidden.bias)
    _add_sizes(weights, *sizes)
    return float(max(sizes[0].max(), sizes[1].max()))


@kernel
def _add_sizes(weights: np.ndarray, of_visible: np.ndarray, of_hidden: np.ndarray) -> None:
    for panel in range(len(weights)):
        total = load(of_hidden, 64 * panel, 64)
        for i in range(weights.shape[1]):
            sizes = absolute(load(weights, (panel, i, 0), 64))
            total += sizes
            of_visible[i] += lane_sum(sizes)
        store(of_hidden, 64 * panel, total)


def _make_layer(bias: np.ndarray, n_sources: int) -> Layer:
    n_panels = n_words(len(bias))
    quantum, padded, base = aligned_zeros((3, 64 * n_panels), np.float32)
    padded[: len(bias)] = bias
    coarse = aligned_zeros((n_panels, 64 * n_words(n_sources) + 1, 32), np.int32)
    coarse[:, -1] = SHIFT
    return Layer(len(bias), coarse, quantum, padded, base, np.empty((0, 0), np.int8))


def make_tables(weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray) -> Tables:
    """Lay an RBM out. The coarse weights are left to `refresh_coarse`."""
    if any(max(x.max(), -x.min()) > 1e30 for x in (weights, visible_bias, hidden_bias)):
        raise ValueError("an RBM's parameters must be within 1e30 for float32; scale them down")
    visible = _make_layer(visible_bias, len(hidden_bias))
    return Tables(to_panels(weights), visible, _make_layer(hidden_bias, len(visible_bias)))


def with_residuals(tables: Tables) -> Tables:
    """Add what rounding took from each weight, in a byte, with each unit's bytes side by side.

    They settle nearly all close calls from an eighth of the cache lines that the weights would
    take. That pays in a long run on fixed weights, and changes no decision.
    """

    def refined(layer: Layer, weights: np.ndarray) -> Layer:
        residuals = aligned_zeros((len(layer.quantum), layer.coarse.shape[1] - 1), np.int8)
        for panel, pairs in enumerate(layer.coarse[:, :-1]):
            units = slice(64 * panel, 64 * panel + 64)
            coarse = np.hstack([(pairs & 0xFFFF) - SHIFT, pairs >> 16]).T
            exact = weights[units] / layer.quantum[units, None].astype(np.float64)
            residuals[units] = np.rint(RESIDUAL_STEPS * (exact - coarse))
        return layer._replace(residuals=residuals)

    weights, visible, hidden = tables
    matrix = from_panels(weights, len(visible.bias), len(hidden.bias))
    return Tables(weights, refined(visible, matrix), refined(hidden, matrix.T))


def refresh_coarse(tables: Tables, threads: int | None) -> None:
    """Make the coarse weights anew, after a change to the weights of tables without residuals."""
    # Threads get the same panels as in an update, so the weights stay with one core.
    n_panels, n_rows, _ = tables.weights.shape
    largest = np.empty((n_panels, n_rows + 64), np.float32)
    _measure(tables.weights, largest, items=n_panels, item_ns=20 * n_rows, threads=threads)
    largest[0, :n_rows] = largest[:, :n_rows].max(axis=0)
    _quantize(tables, largest, items=n_panels, item_ns=20 * n_rows, threads=threads)


@inline
def _levels(n_sources: int) -> float:
    """Return the largest coarse weight; a sum over all sources must fit in int32."""
    return min(_LEVELS, (2**31 - 1) // n_sources)


@inline
def _pair(low: Any, low_scale: Any, high: Any, high_scale: Any) -> Any:
    """Round two vectors of scaled weights to integers, and put each two into one int32."""
    low = reinterpret(fma(low, low_scale, _ROUNDER), np.int32) + (SHIFT - _ROUNDER_BITS)
    return low + (reinterpret(fma(high, high_scale, _ROUNDER), np.int32) << 16)


@Pinned
def _measure(weights: np.ndarray, largest: np.ndarray, start: int, stop: int) -> None:
    """Write each panel's largest weights: that of each visible unit, then of each hidden one."""
    n_rows = weights.shape[1]
    for panel in range(start, stop):
        rows, out = pointer(weights, (panel, 0, 0)), pointer(largest, (panel, 0))
        of_columns = splat(_TINY, np.float32, 64)
        for i in range(n_rows):
            sizes = absolute(load(rows, 64 * i, 64))
            of_columns, out[i] = maximum(of_columns, sizes), lane_max(sizes)
        store(out, n_rows, of_columns)


@helper
def _quantize_hidden(tables: Tables, largest: np.ndarray, panel: int) -> None:
    weights, visible, hidden = tables
    rows, coarse = pointer(weights, (panel, 0, 0)), pointer(hidden.coarse, (panel, 0, 0))
    scales = stack(np.float32, 64)
    store(scales, 0, _levels(visible.n_units) / load(largest, (panel, weights.shape[1]), 64))
    store(hidden.quantum, 64 * panel, 1.0 / load(scales, 0, 64))
    for i in range(visible.n_units):
        low, high = load(rows, 64 * i, 32), load(rows, 64 * i + 32, 32)
        store(coarse, 32 * i, _pair(low, load(scales, 0, 32), high, load(scales, 32, 32)))


@helper
def _quantize_visible(tables: Tables, largest: np.ndarray, panel: int) -> None:
    """Quantize a hidden panel's weights for the visible units, and transpose them."""
    weights, visible, hidden = tables
    scales, block = stack(np.float32, 64), stack(np.int32, _BLOCK)
    for first in range(0, weights.shape[1], 64):
        of_rows = maximum(load(largest, (0, first), 64), _TINY)  # over all panels by now
        store(scales, 0, _levels(hidden.n_units) / of_rows)
        if panel == 0:
            store(visible.quantum, first, 1.0 / load(scales, 0, 64))
        rows = pointer(weights, (panel, first, 0))
        for i in range(32):
            low, high = load(rows, 64 * i, 64), load(rows, 64 * (i + 32), 64)
            store(block, 64 * i, _pair(low, scales[i], high, scales[i + 32]))
        coarse = pointer(visible.coarse, (first >> 6, 64 * panel, 0))
        for j in range(0, min(64, hidden.n_units - 64 * panel), 8):
            for i in range(0, 32, 8):
                transpose_8x8(pointer(block, 64 * i + j), 64, pointer(coarse, 32 * j + i), 32)


@Pinned
def _quantize(tables: Tables, largest: np.ndarray, start: int, stop: int) -> None:
    for panel in range(start, stop):
        _quantize_hidden(tables, largest, panel)
        _quantize_visible(tables, largest, panel)
