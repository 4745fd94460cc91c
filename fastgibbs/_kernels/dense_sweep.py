"""Single-site Gibbs on a dense model, for 32 chains that share their sites and cache their fields.

Updates of the cache are delayed. A block of 64 steps is decided first, from the cached fields of its
sites and the weights among them. Then its flips are applied a panel of 64 columns at a time: the
block's rows are fetched once for all chains, and a chain's sums stay in registers.
"""

from typing import Any

import numpy as np

from fastgibbs._kernels.bits import ONE
from fastgibbs._kernels.fields import Cache
from fastgibbs._kernels.groups import transpose
from fastgibbs._kernels.jit import helper, inline
from fastgibbs._kernels.vectors import (
    convert,
    fma,
    from_bits,
    load,
    lowest_one,
    opaque,
    pointer,
    prefetch,
    select,
    splat,
    stack,
    store,
    to_bits,
)
from fastgibbs._kernels.walk import Tile, fill_noise, settle, walker

LANES = 32
_BLOCK = 64
_CELLS = LANES * _BLOCK


@helper
def _decide(cache: Cache, tile: Tile, sites: Any, n_steps: int, noise: Any, flips: Any) -> None:
    """Take the steps. `flips[step]` gets the chains that turned on, and above them those that
    turned off.
    """
    before, signs = stack(np.int32, _CELLS), stack(np.int32, _CELLS)
    moved, n_moved = stack(np.uint32, _BLOCK), 0  # the sites that changed in any chain
    for chain in range(tile.n_chains):
        fields = pointer(cache.fields, (LANES * tile.group + chain, 0))
        for step in range(n_steps):
            before[LANES * step + chain] = fields[sites[step]]
    real, starts = (ONE << tile.n_chains) - ONE, pointer(cache.rows.starts, 0)
    for step in range(n_steps):
        site = sites[step]
        row, field = pointer(cache.rows.weights, starts[site]), load(before, LANES * step, LANES)
        for k in range(n_moved):
            field += row[moved[k]] * load(signs, LANES * k, LANES)
        scales, chance = load(tile.scales, 0, LANES), load(noise, LANES * step, LANES)
        on = to_bits(fma(convert(field, np.float32), scales, chance) > 0.0) & real
        changed = settle(tile, site, on)
        flips[step] = changed & on | (changed & ~on) << LANES
        sign = select(from_bits(on, LANES), splat(1, np.int32, LANES), -1)
        store(signs, LANES * n_moved, select(from_bits(changed, LANES), sign, 0))
        moved[n_moved] = site
        n_moved += changed != 0


@inline
def _list_rows(steps: Any, starts: Any, sites: Any, listed: Any, n: int) -> int:
    while steps:
        listed[n] = starts[sites[lowest_one(steps)]]
        steps &= steps - ONE
        n += 1
    return n


@helper
def _apply(cache: Cache, tile: Tile, sites: Any, n_steps: int, flips: Any) -> None:
    """Add the rows of the units that turned on to each chain's fields, and subtract the others."""
    starts = pointer(cache.rows.starts, 0)
    listed, marks = stack(np.int64, _CELLS), stack(np.int64, _CELLS)
    signs = stack(np.int32, 2200)
    ahead = stack(np.int64, 64)
    for step in range(64):
        ahead[step] = starts[sites[min(step, n_steps - 1)]] + 64
    transpose(flips)
    n = n_busy = 0
    for chain in range(tile.n_chains):
        mark = pointer(marks, 4 * n_busy)
        mark[0], mark[1] = LANES * tile.group + chain, n
        mark[2] = n = _list_rows(flips[chain], starts, sites, listed, n)
        mark[3] = n = _list_rows(flips[LANES + chain], starts, sites, listed, n)
        n_busy += n > mark[1]
        store(signs, mark[1], splat(1, np.int32, 64))
        store(signs, mark[2], splat(-1, np.int32, 64))
    for column in range(0, len(cache.rows.base), 64):
        panel = pointer(cache.rows.weights, column)
        for busy in range(n_busy):
            mark = pointer(marks, 4 * busy)
            fields = pointer(cache.fields, (mark[0], column))
            total = load(fields, 0, 64)
            for step in range(2 * busy, 2 * busy + 2):
                for line in range(4):
                    prefetch(panel, ahead[step] + 16 * line)
            k, end = mark[1], mark[3]
            while k < end:
                total += load(panel, listed[k], 64) * signs[k]
                k = opaque(k + 1)
            store(fields, 0, total)


@walker
def run_dense(cache: Cache, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    noise, flips = stack(np.float32, _CELLS), stack(np.uint64, _BLOCK)
    for corner in range(0, tile.stop, _BLOCK):
        first, last = max(corner, tile.start), min(corner + _BLOCK, tile.stop)
        fill_noise(tile, noise, last - corner, LANES)
        if first < last:
            sites = pointer(tile.sites, first)
            store(flips, 0, splat(0, np.uint64, _BLOCK))
            _decide(
                cache, tile, sites, last - first, pointer(noise, LANES * (first - corner)), flips
            )
            _apply(cache, tile, sites, last - first, flips)
