"""An RBM's layers along the paths of a jump: their weights, and their draws.

A group of up to 64 paths moves together, a row each. At the fraction t of its path, a row has the
fields `t beta F + (1 - t) log_odds`. F is the model's field given the other layer, summed afresh in
float32, and the log-odds are those of the row's component.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.choice import LANES, likeliest, pick, weigh
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.logistic import decay, logistic_noise
from fastgibbs._kernels.base.rng import draw, load_stream, store_stream
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    Word,
    convert,
    fma,
    from_bits,
    lane_sum,
    load,
    maximum,
    opaque,
    pointer,
    reinterpret,
    select,
    sign_bits,
    splat,
    stack,
    store,
    transpose_16x4,
)
from fastgibbs._kernels.rbm.block_sums import add_rows, fill_rows, plan_words, word_plan_size
from fastgibbs._kernels.rbm.fresh import turn_block

ROWS = 64
PLAN_SIZE = word_plan_size(ROWS)
PANEL_SIZE = 64 * ROWS  # the fields of a panel in all rows
_BLOCK_SIZE = 64 * LANES
_SIXTEEN = np.uint64(0xFFFF)  # bits
_NEVER = -3e38  # the field of a state that a unit cannot take
_UNITS_PER_LOG = 64  # whose normalizers, of at most 256 each, float64 can multiply


class JumpLayer(NamedTuple):
    """One layer of the model, and of each component. Units are padded to whole panels."""

    n_bits: int
    bias: np.ndarray  # (bit,) float32
    log_odds: np.ndarray  # (component, bit) float32; log weights, for categorical units
    allowed: np.ndarray  # (word,) uint64: the bits that may be on
    starts: np.ndarray  # (unit + 1,) int64: the first bit of each categorical unit, or empty


class LayerRows(NamedTuple):
    """One layer of a group's rows, as pointers to (word, row) uint64."""

    bits: Any
    free: Any


class Paths(NamedTuple):
    """Where a group's rows stand. All but the first are pointers, most to a value for each row."""

    n_rows: int
    labels: Any  # int64: the component
    betas: Any  # float64, like the next three
    lower: Any  # the fractions between which the row is weighed
    upper: Any
    log_weights: Any
    is_rising: Any  # bool: whether the row is drawn at `upper`, and else at `lower`
    stream: Any
    plans: Any  # uint64: of each word of the layer that is summed
    turned: Any  # float32 (2, row // 16, bit, 16), for categorical units


@helper
def plan_layer(bits: Pointer, n_words: int, n_rows: int, width: int, plans: Pointer) -> None:
    """Plan the sums over a layer's (word, row) bits, for `width` columns."""
    for w in range(n_words):
        plan_words(pointer(bits, ROWS * w), n_rows, width, pointer(plans, PLAN_SIZE * w))


@helper
def add_panel(panel: Pointer, n_words: int, width: int, plans: Pointer, sums: Pointer) -> None:
    """Add the planned rows of a (unit, 64) panel to the (row, 64) `sums`."""
    for w in range(n_words):
        add_rows(pointer(panel, 4096 * w), width, pointer(plans, PLAN_SIZE * w), sums)


@inline
def _at_fraction(fields: Vector, log_odds: Vector, t: float, beta: float) -> Vector:
    return fma(fields, t * beta, log_odds * (1.0 - t))


@inline
def _row_log_odds(layer: JumpLayer, paths: Paths, row: int, panel: int) -> Pointer:
    return pointer(layer.log_odds, (paths.labels[row], 64 * panel))


@inline
def _keep_held(rows: LayerRows, at: int, drawn: Word) -> None:
    rows.bits[at] = drawn & rows.free[at] | rows.bits[at] & ~rows.free[at]


@inline
def _log_weight(fields: Vector, free: Word, held_on: Word) -> tuple[Vector, Vector]:
    """Return the log-weights of 16 binary units, each as a term plus the log of a factor.

    A free unit has ``max(x, 0) + log(1 + exp(-|x|))``, and one that is held on has x.
    """
    term = maximum(fields, 0.0)
    factor = decay(fields) + 1.0
    if free & _SIXTEEN == _SIXTEEN:
        return term, factor
    is_free = from_bits(free, 16)
    of_held = select(from_bits(held_on, 16), fields, 0.0)
    return select(is_free, term, of_held), select(is_free, factor, 1.0)


@helper
def _step_bits(
    layer: JumpLayer, rows: LayerRows, paths: Paths, panel: int, fields: Pointer
) -> None:
    """Weigh and draw a panel of binary visible units. A row's factors share one logarithm."""
    width = min(64, layer.n_bits - 64 * panel)
    stream = load_stream(paths.stream)
    factors = stack(np.float32, 16)
    for row in range(paths.n_rows):
        at = ROWS * panel + row
        log_odds = _row_log_odds(layer, paths, row, panel)
        lower = paths.lower[row]
        upper = paths.upper[row]
        beta = paths.betas[row]
        free = rows.free[at]
        held_on = rows.bits[at] & ~rows.free[at]
        is_drawn = paths.is_rising[row] or lower > 0  # a falling path needs no v at its end
        gain = splat(0.0, np.float32, 16)
        above = below = splat(1.0, np.float32, 16)
        drawn = np.uint64(0)
        k = 0
        while k < width:
            own = load(fields, 64 * row + k, 16)
            start = load(log_odds, k, 16)
            low, high = _at_fraction(own, start, lower, beta), _at_fraction(own, start, upper, beta)
            term, factor = _log_weight(high, free >> k, held_on >> k)
            gain += term
            above *= factor
            if lower > 0:  # at 0, the component's own density stands in
                term, factor = _log_weight(low, free >> k, held_on >> k)
                gain -= term
                below *= factor
            if is_drawn:
                words, stream = draw(stream)
                noise = logistic_noise(reinterpret(words, np.uint32))
                drawn |= sign_bits(0.0 - ((high if paths.is_rising[row] else low) + noise)) << k
            k = opaque(k + 16)
        store(factors, 0, above / below)
        four = load(factors, 0, 4) * load(factors, 4, 4) * load(factors, 8, 4)
        store(factors, 0, four * load(factors, 12, 4))
        ratio = np.float64(factors[0] * factors[1]) * (factors[2] * factors[3])
        paths.log_weights[row] += lane_sum(gain) + math.log(ratio)
        _keep_held(rows, at, drawn)
    store_stream(paths.stream, stream)


@helper
def _turn_states(
    layer: JumpLayer, rows: LayerRows, paths: Paths, panel: int, fields: Pointer
) -> None:
    """Put a panel's fields at both fractions into `turned`, with the one drawn from first."""
    block = stack(np.float32, _BLOCK_SIZE)
    n_padded = len(layer.bias)
    for side in range(2):
        for first in range(0, paths.n_rows, LANES):
            for lane in range(LANES):
                row = min(first + lane, paths.n_rows - 1)
                at = ROWS * panel + row
                t = paths.upper[row] if paths.is_rising[row] != side else paths.lower[row]
                start = load(_row_log_odds(layer, paths, row, panel), 0, 64)
                mixed = _at_fraction(load(fields, 64 * row, 64), start, t, paths.betas[row])
                possible = (rows.free[at] | rows.bits[at]) & layer.allowed[panel]
                store(block, 64 * lane, select(from_bits(possible, 64), mixed, _NEVER))
            out = pointer(paths.turned, (ROWS * side + first) * n_padded + 64 * LANES * panel)
            for k in range(0, 64, 4):
                transpose_16x4(pointer(block, k), 64, pointer(out, LANES * k), LANES)


@helper
def _step_states(layer: JumpLayer, rows: LayerRows, paths: Paths) -> None:
    """Weigh and draw all categorical units from `turned`, with a vector lane a row."""
    n_padded = len(layer.bias)
    n_units = len(layer.starts) - 1
    states, products = stack(np.int32, LANES), stack(np.float64, LANES)
    logs = stack(np.float64, 32)
    stream = load_stream(paths.stream)
    for k in range(n_padded):
        rows.bits[k] = 0
    for first in range(0, paths.n_rows, LANES):
        n_lanes = min(LANES, paths.n_rows - first)
        for side in range(2):
            turned = pointer(paths.turned, (ROWS * side + first) * n_padded)
            own_logs = pointer(logs, LANES * side)
            store(own_logs, 0, splat(0.0, np.float64, LANES))
            for some in range(0, n_units, _UNITS_PER_LOG):
                tops = load(own_logs, 0, LANES)
                product = splat(1.0, np.float64, LANES)
                for unit in range(some, min(some + _UNITS_PER_LOG, n_units)):
                    bit = layer.starts[unit]
                    fields = pointer(turned, LANES * bit)
                    n_states = layer.starts[unit + 1] - bit
                    tops += convert(likeliest(fields, n_states)[0], np.float64)
                    mode, total = weigh(fields, n_states, 1.0, fields)
                    product *= convert(total, np.float64)
                    if side:
                        continue
                    words, stream = draw(stream)
                    words = reinterpret(words, np.uint32)
                    store(states, 0, pick(fields, n_states, mode, total, words) + bit)
                    for lane in range(n_lanes):
                        on = np.int64(states[lane])
                        rows.bits[ROWS * (on >> 6) + first + lane] |= ONE << np.uint64(on & 63)
                store(own_logs, 0, tops)
                store(products, 0, product)
                for lane in range(n_lanes):
                    own_logs[lane] += math.log(products[lane])
        for lane in range(n_lanes):
            row = first + lane
            drawn_at = logs[lane]
            other = logs[LANES + lane]
            high, low = (drawn_at, other) if paths.is_rising[row] else (other, drawn_at)
            paths.log_weights[row] += high - low if paths.lower[row] > 0 else high
    store_stream(paths.stream, stream)


@helper
def step_visible(
    weights: np.ndarray, layer: JumpLayer, rows: LayerRows, hidden: Pointer, paths: Paths
) -> None:
    """Add the visible units' part of ``log f_upper(h) - log f_lower(h)``, and draw them given h."""
    fields = stack(np.float32, PANEL_SIZE)
    turned = stack(np.float32, 4096)
    n_words = weights.shape[0]
    is_categorical = len(layer.starts) > 0
    plan_layer(hidden, n_words, paths.n_rows, layer.n_bits, paths.plans)
    for panel in range(len(layer.allowed)):
        fill_rows(load(layer.bias, 64 * panel, 64), paths.n_rows, fields)
        for w in range(n_words):
            turn_block(pointer(weights, (w, 64 * panel, 0)), turned)
            add_rows(turned, layer.n_bits - 64 * panel, pointer(paths.plans, PLAN_SIZE * w), fields)
        if is_categorical:
            _turn_states(layer, rows, paths, panel, fields)
        else:
            _step_bits(layer, rows, paths, panel, fields)
    if is_categorical:
        _step_states(layer, rows, paths)


@helper
def weigh_hidden(layer: JumpLayer, rows: LayerRows, paths: Paths) -> None:
    """Add the hidden units' own part of ``log f_upper(h) - log f_lower(h)``."""
    for row in range(paths.n_rows):
        lower = paths.lower[row]
        upper = paths.upper[row]
        beta = paths.betas[row]
        of_start = lower - upper if lower > 0 else 1.0 - upper
        for panel in range(len(layer.allowed)):
            start = load(_row_log_odds(layer, paths, row, panel), 0, 64) * of_start
            terms = fma(load(layer.bias, 64 * panel, 64), (upper - lower) * beta, start)
            is_on = from_bits(rows.bits[ROWS * panel + row], 64)
            paths.log_weights[row] += lane_sum(select(is_on, terms, 0.0))


@helper
def draw_hidden_panel(
    layer: JumpLayer, rows: LayerRows, paths: Paths, panel: int, fields: Pointer, first_row: int
) -> None:
    """Draw a panel of hidden units in the rows from `first_row` on, given their model's fields."""
    width = min(64, layer.n_bits - 64 * panel)
    stream = load_stream(paths.stream)
    for row in range(first_row, paths.n_rows):
        t = paths.upper[row] if paths.is_rising[row] else paths.lower[row]
        log_odds = _row_log_odds(layer, paths, row, panel)
        drawn = np.uint64(0)
        k = 0
        while k < width:
            own = load(fields, 64 * row + k, 16)
            start = load(log_odds, k, 16)
            words, stream = draw(stream)
            noise = logistic_noise(reinterpret(words, np.uint32))
            drawn |= sign_bits(0.0 - (_at_fraction(own, start, t, paths.betas[row]) + noise)) << k
            k = opaque(k + 16)
        _keep_held(rows, ROWS * panel + row, drawn)
    store_stream(paths.stream, stream)


@helper
def step_hidden(
    weights: np.ndarray, layer: JumpLayer, rows: LayerRows, visible: Pointer, paths: Paths
) -> None:
    """Draw the hidden units given the visible ones."""
    fields = stack(np.float32, PANEL_SIZE)
    n_words = weights.shape[1] >> 6
    plan_layer(visible, n_words, paths.n_rows, layer.n_bits, paths.plans)
    for panel in range(weights.shape[0]):
        fill_rows(load(layer.bias, 64 * panel, 64), paths.n_rows, fields)
        width = layer.n_bits - 64 * panel
        add_panel(pointer(weights, (panel, 0, 0)), n_words, width, paths.plans, fields)
        draw_hidden_panel(layer, rows, paths, panel, fields, np.int64(0))
