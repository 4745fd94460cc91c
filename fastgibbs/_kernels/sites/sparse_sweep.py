"""Single-site Gibbs on any graph, with a vector lane for each chain.

A step adds its site's field up afresh: each neighbour's word becomes a mask over the lanes, which
lets its weight through for the chains in which that neighbour is on.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import round_up
from fastgibbs._kernels.base.groups import lane_table, spread16, spread32
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    Word,
    bytes_at,
    concatenate,
    convert,
    fma,
    load,
    opaque,
    pointer,
    splat,
    stack,
    to_bits,
)
from fastgibbs._kernels.sites.graph import Rows
from fastgibbs._kernels.sites.scan import (
    Tile,
    fetch_rows,
    fetch_words,
    fill_noise,
    scan_kernel,
    set_site,
)

_BATCH = 32  # steps whose noise is made together
_NOISE = 64 * _BATCH


class Tables(NamedTuple):
    """A sparse model in fixed point."""

    rows: Rows
    masks: np.ndarray = lane_table(0, -1, np.int32)


@inline
def _decide(fields: Vector, scales: Vector, noise: Vector) -> Word:
    return to_bits(fma(convert(fields, np.float32), scales, noise) > 0.0)


@helper
def _step_64(tables: Tables, tile: Tile, first: int, last: int, noise: Pointer) -> None:
    rows = tables.rows
    masks = pointer(tables.masks, 0)
    starts, base = pointer(rows.starts, 0), pointer(rows.base, 0)
    columns, weights = pointer(rows.columns, 0), pointer(rows.weights, 0)
    for step in range(first, last):
        site = tile.sites[step]
        fields = splat(base[site], np.int32, 64)
        k = starts[site]
        end = starts[site + 1]
        while k < end:
            word = bytes_at(tile.words, columns[k])
            fields += weights[k] & concatenate(spread32(masks, word, 0), spread32(masks, word, 4))
            k = opaque(k + 1)
        set_site(tile, site, _decide(fields, load(tile.scales, 0, 64), load(noise, 64 * step, 64)))


@helper
def _step_16(tables: Tables, tile: Tile, first: int, last: int, noise: Pointer, width: int) -> None:
    rows = tables.rows
    masks = pointer(tables.masks, 0)
    starts, base = pointer(rows.starts, 0), pointer(rows.base, 0)
    columns, weights = pointer(rows.columns, 0), pointer(rows.weights, 0)
    for step in range(first, last):
        site = tile.sites[step]
        on = np.uint64(0)
        lane = 0
        while lane < width:
            fields = splat(base[site], np.int32, 16)
            k = starts[site]
            end = starts[site + 1]
            while k < end:
                fields += weights[k] & spread16(masks, bytes_at(tile.words, columns[k]), lane >> 3)
                k = opaque(k + 1)
            scales = load(tile.scales, lane, 16)
            chance = load(noise, width * step + lane, 16)
            on |= _decide(fields, scales, chance) << lane
            lane = opaque(lane + 16)
        set_site(tile, site, on)


@scan_kernel
def run_sparse(tables: Tables, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    rows = tables.rows
    starts = pointer(tables.rows.starts, 0)
    memory = stack(np.float32, _NOISE)
    width = 64 if tile.n_chains > 32 else round_up(tile.n_chains, 16)
    for corner in range(0, tile.stop, _BATCH):
        first = max(corner, tile.start)
        last = min(corner + _BATCH, tile.stop)
        fetch_rows(tile, first, last, starts, rows.columns, rows.weights)
        fill_noise(tile, memory, last - corner, width)
        fetch_words(tile, first, last, starts, pointer(rows.columns, 0))
        noise = pointer(memory, -corner * width)  # by step
        if width == 64:
            _step_64(tables, tile, first, last, noise)
        else:
            _step_16(tables, tile, first, last, noise, width)
