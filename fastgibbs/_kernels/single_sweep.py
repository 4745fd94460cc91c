"""Single-site Gibbs for groups of one chain, with fields that are summed afresh or cached."""

import numpy as np

from fastgibbs._kernels.fields import Cache, add_row, sum_field
from fastgibbs._kernels.vectors import pointer, stack
from fastgibbs._kernels.walk import TILE, Tile, fill_noise, settle, walker


@walker
def run_single(cache: Cache, tile: Tile) -> None:
    """Redraw the sites of a tile. A step reads a row, and takes no branch on its outcome."""
    noise, scale = stack(np.float32, TILE), tile.scales[0]
    fill_noise(tile, noise, tile.stop, 1)
    for step in range(tile.start, tile.stop):
        site = tile.sites[step]
        field = np.float32(sum_field(cache.rows, tile.words, site))
        settle(tile, site, np.uint64(field * scale + noise[step] > 0))


@walker
def run_cached(cache: Cache, tile: Tile) -> None:
    """Redraw the sites of a tile. A step reads a row only if its unit changes."""
    noise, scale = stack(np.float32, TILE), tile.scales[0]
    fields = pointer(cache.fields, (tile.group, 0))
    fill_noise(tile, noise, tile.stop, 1)
    for step in range(tile.start, tile.stop):
        site = tile.sites[step]
        on = np.float32(fields[site]) * scale + noise[step] > 0
        if np.uint64(on) != tile.words[site] and settle(tile, site, np.uint64(on)):
            add_row(cache.rows, site, 1 if on else -1, fields)
