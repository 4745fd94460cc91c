"""Half-sweeps of an RBM with every field summed afresh, in float32, from the weights themselves.

Nothing is prepared and nothing is cached, which suits weights that change after a sweep or two.
Threads share out the panels of the layer that is drawn, and one stream serves a panel in all chains
of a group. A field is the sum of one or more parts, each over a run of the other layer's panels.
The parts can be made beforehand, by the threads that have just updated those weights.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.logistic import logistic_noise
from fastgibbs._kernels.base.rng import STREAM_WORDS, RandomKey, draw, load_stream, seed_stream
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    load,
    pointer,
    reinterpret,
    splat,
    stack,
    store,
    to_bits,
    transpose_16x4,
)
from fastgibbs._kernels.rbm.block_sums import add_rows, fill_rows, plan_words, word_plan_size
from fastgibbs._kernels.rbm.tables import BIAS, Tables, weight_sums


class LayerUpdate(NamedTuple):
    """One layer of a group of chains, to be drawn in one sweep."""

    is_hidden: bool
    own: np.ndarray  # (word, chain) uint64
    first: int  # the group's first chain
    n_chains: int
    key: RandomKey
    sweep: int


def field_error(tables: Tables) -> float:
    """Bound a field's rounding: a weight is in 63 sums within its word, then in 2 a word."""
    n_roundings = 66 + 2 * max(len(tables.visible.coarse), len(tables.hidden.coarse))
    layers = zip(tables[1:], weight_sums(tables), strict=True)
    largest = max((np.abs(x.bias[: x.n_units]) + sums).max() for x, sums in layers)
    return n_roundings * 2.0**-24 * float(largest)


@helper
def draw_panel(half: LayerUpdate, panel: int, width: int, fields: Any) -> None:
    """Draw the first `width` units of a panel, given a row of 64 fields for each chain."""
    memory, words = stack(np.uint64, STREAM_WORDS), stack(np.uint32, 64)
    key, first, forced = half.key
    where = 1 + 2 * panel + half.is_hidden  # 0 names the streams of the cached kernel
    seed_stream(memory, key, first + half.first, half.sweep, where)
    stream, out = load_stream(memory), pointer(half.own, (panel, half.first))
    for chain in range(half.n_chains):
        for k in range(0, width + 31 & -32, 16):
            bits, stream = draw(stream)
            store(words, k, reinterpret(bits, np.uint32))
        if len(forced):
            store(words, 0, splat(forced[half.first + chain], np.uint32, 64))
        on = np.uint64(0)
        for k in range(0, width, 32):
            margin = load(fields, 64 * chain + k, 32) + logistic_noise(load(words, k, 32))
            on |= to_bits(margin > 0.0) << k
        out[chain] = on & ~np.uint64(0) >> 64 - width


@inline
def _run_of(part: int, n_parts: int, n_words: int) -> tuple[int, int]:
    return n_words * part // n_parts, n_words * (part + 1) // n_parts


@helper
def _write_plans(
    tables: Tables, half: LayerUpdate, other: np.ndarray, run: tuple[int, int], plans: np.ndarray
) -> None:
    n_units = tables.hidden.n_units if half.is_hidden else tables.visible.n_units
    for w in range(*run):
        plan_words(pointer(other, (w, half.first)), half.n_chains, n_units, pointer(plans, (w, 0)))


@helper
def _sum_part(
    tables: Tables,
    half: LayerUpdate,
    plans: np.ndarray,
    run: tuple[int, int],
    panel: int,
    fields: Any,
) -> None:
    """Write what a run of the other layer's panels adds to a panel's fields."""
    weights, visible, hidden = tables
    layer, turned = hidden if half.is_hidden else visible, stack(np.float32, 4096)
    width, bias = min(64, layer.n_units - 64 * panel), load(layer.units, (BIAS, 64 * panel), 64)
    fill_rows(bias * (0.0 if run[0] else 1.0), half.n_chains, fields)
    for k in range(0, 4096 if width < 64 else 0, 64):
        store(turned, k, splat(0.0, np.float32, 64))
    for w in range(*run):
        if half.is_hidden:
            block = pointer(weights, (panel, 64 * w, 0))
        else:
            block, rows = turned, pointer(weights, (w, 64 * panel, 0))
            for i in range(0, width, 16):
                for j in range(0, min(64, hidden.n_units - 64 * w), 4):
                    transpose_16x4(pointer(rows, 64 * i + j), 64, pointer(turned, 64 * j + i), 64)
        add_rows(block, width, pointer(plans, (w, 0)), fields)


@Pinned
def sum_parts(
    tables: Tables, half: LayerUpdate, other: np.ndarray, parts: np.ndarray, start: int, stop: int
) -> None:
    """Fill `parts`, (part, panel, chain, 64) float32. An item is a panel of a part."""
    plans = np.empty((len(other), word_plan_size(half.n_chains)), np.uint64)
    for item in range(start, stop):
        part, panel = divmod(item, len(half.own))
        run = _run_of(part, len(parts), len(other))
        if item == start or panel == 0:
            _write_plans(tables, half, other, run, plans)
        _sum_part(tables, half, plans, run, panel, pointer(parts, (part, panel, 0, 0)))


@Pinned
def draw_layer(
    tables: Tables,
    half: LayerUpdate,
    other: np.ndarray,
    parts: np.ndarray,
    are_summed: bool,
    start: int,
    stop: int,
) -> None:
    """Draw some panels, given the other layer. Unless `are_summed`, `parts` is only room."""
    n_units = tables.hidden.n_units if half.is_hidden else tables.visible.n_units
    plans = np.empty((len(other), word_plan_size(half.n_chains)), np.uint64)
    _write_plans(tables, half, other, (0, 0 if are_summed else len(other)), plans)
    for panel in range(start, stop):
        place = panel if are_summed else start
        fields = pointer(parts, (0, place, 0, 0))
        for part in range(len(parts)):
            sums = pointer(parts, (part, place, 0, 0))
            if not are_summed:
                _sum_part(tables, half, plans, _run_of(part, len(parts), len(other)), panel, sums)
            for k in range(0, 64 * half.n_chains if part else 0, 64):
                store(fields, k, load(fields, k, 64) + load(sums, k, 64))
        draw_panel(half, panel, min(64, n_units - 64 * panel), fields)
