"""Single-site Gibbs for groups of one chain, with fields that are summed afresh or cached."""

import numpy as np

from fastgibbs._kernels.base.bits import round_down
from fastgibbs._kernels.base.jit import inline
from fastgibbs._kernels.base.logistic import MOST_NOISE
from fastgibbs._kernels.base.vectors import (
    Pointer,
    convert,
    load,
    pointer,
    reinterpret,
    sign_bits,
    splat,
    stack,
)
from fastgibbs._kernels.sites.fields import Cache, add_row, sum_field
from fastgibbs._kernels.sites.scan import TILE, Tile, fill_noise, scan_kernel, set_site


@scan_kernel
def run_single(cache: Cache, tile: Tile) -> None:
    """Redraw the sites of a tile. A step reads a row, and takes no branch on its outcome."""
    noise = stack(np.float32, TILE)
    scale = tile.scales[0]
    fill_noise(tile, noise, tile.stop, 1)
    for step in range(tile.start, tile.stop):
        site = tile.sites[step]
        field = np.float32(sum_field(cache.rows, tile.words, site))
        set_site(tile, site, np.uint64(field * scale + noise[step] > 0))


@inline
def _is_frozen(fields: Pointer, tile: Tile) -> bool:
    """Tell whether a tile's sites lie in a short range, whose fields hold it against any noise."""
    first = np.int64(tile.sites[tile.start])
    last = np.int64(tile.sites[tile.stop - 1])
    if tile.stop - tile.start < 32 or not 0 <= last - first < 4 * (tile.stop - tile.start):
        return False
    for k in range(round_down(first, 32), last + 1, 32):
        odds = convert(load(fields, k, 32), np.float32) * tile.scales[0]
        signs = convert(load(tile.words, k, 32), np.int32) - 1 << 31
        held = reinterpret(reinterpret(odds, np.int32) ^ signs, np.float32)
        if sign_bits(held - MOST_NOISE) << max(32, 63 - last + k):
            return False
    outside = splat(0, np.uint32, 32)
    for step in range(tile.start, tile.stop, 32):
        sites = load(tile.sites, min(step, tile.stop - 32), 32)
        outside |= sites - first | last - sites
    return sign_bits(outside) == 0


@scan_kernel
def run_cached(cache: Cache, tile: Tile) -> None:
    """Redraw the sites of a tile. A step reads a row only if its unit changes."""
    noise = stack(np.float32, TILE)
    scale = tile.scales[0]
    fields = pointer(cache.fields, (tile.group, 0))
    if _is_frozen(fields, tile):
        return
    fill_noise(tile, noise, tile.stop, 1)
    for step in range(tile.start, tile.stop):
        site = tile.sites[step]
        on = np.float32(fields[site]) * scale + noise[step] > 0
        if np.uint64(on) != tile.words[site] and set_site(tile, site, np.uint64(on)):
            add_row(cache.rows, site, 1 if on else -1, fields)
