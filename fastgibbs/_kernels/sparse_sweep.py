"""Single-site Gibbs on any graph, with a vector lane for each chain.

A step adds its site's field up afresh: each neighbour's word becomes a mask over the lanes, which
lets its weight through for the chains in which that neighbour is on.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.graph import Rows
from fastgibbs._kernels.groups import lane_table, spread16, spread32
from fastgibbs._kernels.vectors import (
    concatenate,
    convert,
    fma,
    load,
    pointer,
    splat,
    stack,
    to_bits,
)
from fastgibbs._kernels.walk import Tile, fill_noise, settle, walker

_BATCH = 32  # steps whose noise is made together
_NOISE = 64 * _BATCH


class Tables(NamedTuple):
    """A sparse model in fixed point."""

    rows: Rows
    masks: np.ndarray = lane_table(0, -1, np.int32)


@walker
def run_sparse(tables: Tables, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    rows, masks, words = tables.rows, pointer(tables.masks, 0), tile.words
    starts, base = pointer(rows.starts, 0), pointer(rows.base, 0)
    columns, weights = pointer(rows.columns, 0), pointer(rows.weights, 0)
    noise, width = stack(np.float32, _NOISE), 64 if tile.n_chains > 32 else tile.n_chains + 15 & -16
    for first in range(0, tile.stop, _BATCH):
        last = min(first + _BATCH, tile.stop)
        fill_noise(tile, noise, last - first, width)
        for step in range(max(first, tile.start), last):
            site, at, on = tile.sites[step], (step - first) * width, np.uint64(0)
            if width == 64:
                fields = splat(base[site], np.int32, 64)
                for k in range(starts[site], starts[site + 1]):
                    word = words[columns[k]]
                    fields += weights[k] & concatenate(
                        spread32(masks, word), spread32(masks, word >> 32)
                    )
                scales = load(tile.scales, 0, 64)
                on = to_bits(fma(convert(fields, np.float32), scales, load(noise, at, 64)) > 0.0)
            else:
                for lane in range(0, width, 16):
                    field = splat(base[site], np.int32, 16)
                    for k in range(starts[site], starts[site + 1]):
                        field += weights[k] & spread16(masks, words[columns[k]] >> lane)
                    scale, chance = load(tile.scales, lane, 16), load(noise, at + lane, 16)
                    on |= to_bits(fma(convert(field, np.float32), scale, chance) > 0.0) << lane
            settle(tile, site, on)
