"""Single-site Gibbs on a dense model, for 32 chains that share their sites and cache their fields.

Updates of the cache are delayed. A block of 64 steps is decided first, from the cached fields of
its sites and the weights among them. Then its flips are applied a panel of 64 columns at a time:
the block's rows are fetched once for all chains, and a chain's sums stay in registers.
"""

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.groups import transpose
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Word,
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
from fastgibbs._kernels.sites.fields import Cache
from fastgibbs._kernels.sites.scan import Tile, fill_noise, scan_kernel, set_site

LANES = 32
_BLOCK = 64
_CELLS = LANES * _BLOCK
_MARKS = 4 * LANES  # for a chain with flips: its number; where its additions start and end; the end


@helper
def _decide(
    cache: Cache, tile: Tile, sites: Pointer, n_steps: int, noise: Pointer, flips: Pointer
) -> None:
    """Take the steps. A word of `flips` gets the chains that turned on, then those turned off."""
    fields = stack(np.int32, _CELLS)
    starts = pointer(cache.rows.starts, 0)
    cached = pointer(cache.fields, (LANES * tile.group, 0))
    stride = cache.fields.shape[1]
    for chain in range(tile.n_chains):
        column = pointer(cached, chain * stride)
        for step in range(n_steps):
            fields[LANES * step + chain] = column[sites[step]]
    real = (ONE << tile.n_chains) - ONE
    scales = load(tile.scales, 0, LANES)
    for step in range(n_steps):
        field = convert(load(fields, LANES * step, LANES), np.float32)
        on = to_bits(fma(field, scales, load(noise, LANES * step, LANES)) > 0.0) & real
        changed = set_site(tile, sites[step], on)
        flips[step] = changed & on | (changed & ~on) << LANES
        if changed:
            sign = select(from_bits(on, LANES), splat(1, np.int32, LANES), -1)
            sign = select(from_bits(changed, LANES), sign, 0)
            row = pointer(cache.rows.weights, starts[sites[step]])
            soon = pointer(cache.rows.weights, starts[sites[min(step + 2, n_steps - 1)]])
            later = step + 1
            while later < n_steps:
                prefetch(soon, sites[later])
                at = LANES * later
                store(fields, at, load(fields, at, LANES) + sign * row[sites[later]])
                later = opaque(later + 1)


@inline
def _list_rows(steps: Word, offsets: Pointer, listed: Pointer, n: int) -> int:
    while steps:
        listed[n] = offsets[lowest_one(steps)]
        steps &= steps - ONE
        n += 1
    return n


@helper
def _apply(cache: Cache, tile: Tile, sites: Pointer, n_steps: int, flips: Pointer) -> None:
    """Add the rows of the units that turned on to each chain's fields, and subtract the others."""
    offsets = stack(np.int64, _BLOCK)
    starts = pointer(cache.rows.starts, 0)
    listed, marks = stack(np.int64, _CELLS), stack(np.int64, _MARKS)
    moved = np.uint64(0)
    for step in range(n_steps):
        offsets[step] = starts[sites[step]]
        moved |= np.uint64(flips[step] != 0) << step
    ahead = stack(np.int64, _BLOCK)
    n_moved = _list_rows(moved, offsets, ahead, 0)
    transpose(flips)  # now a word for each chain and direction, with a bit for each step
    n = n_busy = 0
    for chain in range(tile.n_chains):
        mark = pointer(marks, 4 * n_busy)
        mark[0] = LANES * tile.group + chain
        mark[1] = n
        mark[2] = n = _list_rows(flips[chain], offsets, listed, n)
        mark[3] = n = _list_rows(flips[LANES + chain], offsets, listed, n)
        n_busy += n > mark[1]
    share = (n_moved + n_busy - 1) // max(n_busy, 1)
    for column in range(0, len(cache.rows.base), 64):
        panel = pointer(cache.rows.weights, column)
        for busy in range(n_busy):
            mark = pointer(marks, 4 * busy)
            fields = pointer(cache.fields, (mark[0], column))
            total = load(fields, 0, 64)
            k = busy * share  # each chain asks for its share of the next panel
            while k < min(n_moved, (busy + 1) * share):
                for line in range(4):
                    prefetch(panel, ahead[k] + 64 + 16 * line)
                k = opaque(k + 1)
            k = mark[1]
            middle = mark[2]
            end = mark[3]
            while k < middle:
                total += load(panel, listed[k], 64)
                k = opaque(k + 1)
            while k < end:
                total -= load(panel, listed[k], 64)
                k = opaque(k + 1)
            store(fields, 0, total)


@scan_kernel
def run_dense(cache: Cache, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    noise, flips = stack(np.float32, _CELLS), stack(np.uint64, _BLOCK)
    for corner in range(0, tile.stop, _BLOCK):
        first = max(corner, tile.start)
        last = min(corner + _BLOCK, tile.stop)
        fill_noise(tile, noise, last - corner, LANES)
        if first < last:
            sites = pointer(tile.sites, first)
            store(flips, 0, splat(0, np.uint64, _BLOCK))
            _decide(
                cache, tile, sites, last - first, pointer(noise, LANES * (first - corner)), flips
            )
            _apply(cache, tile, sites, last - first, flips)
