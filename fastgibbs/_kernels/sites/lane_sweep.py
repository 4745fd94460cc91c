"""Single-site Gibbs on one graph, with a vector lane for each chain and its own model in each lane.

A model is a column of fixed-point terms: the weights of `Rows`, then its `base`, then its `own`.
Where models have fewer than 16 chains each, the table repeats that column for every chain. With
more, a vector of 16 lanes meets at most two models, and the table holds each column once.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros
from fastgibbs._kernels.base.groups import lane_table, spread16
from fastgibbs._kernels.base.jit import inline
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    bytes_at,
    convert,
    fma,
    lane_numbers,
    load,
    opaque,
    pointer,
    select,
    splat,
    stack,
    store,
    to_bits,
)
from fastgibbs._kernels.sites.scan import Tile, fill_noise, scan_kernel

LANES = 16
_BATCH = 32  # steps whose noise is made together
_NOISE = 64 * _BATCH


class Tables(NamedTuple):
    """Models on one graph, in fixed point."""

    starts: np.ndarray  # (site + 1,) int64
    columns: np.ndarray  # uint32
    terms: np.ndarray  # int32: (vector, term, lane), or (model + 1, term, 1)
    width: int  # the chains of each model, which are consecutive
    masks: np.ndarray = lane_table(0, -1, np.int32)


def make_tables(
    starts: np.ndarray, columns: np.ndarray, models: Iterable[np.ndarray], n_models: int, width: int
) -> Tables:
    """Lay out the terms of each model, for `width` chains each."""
    n_terms = len(columns) + 2 * (len(starts) - 1)
    if width >= LANES:
        terms = aligned_zeros((n_models + 1, n_terms, 1), np.int32)
    else:
        terms = aligned_zeros((-(-n_models * width // LANES), n_terms, LANES), np.int32)
    copies = 1 if width >= LANES else width
    for model, column in enumerate(models):
        for place in range(model * copies, (model + 1) * copies):
            terms[place // terms.shape[2], :, place % terms.shape[2]] = column
    return Tables(starts, columns, terms, width)


@inline
def _find(tables: Tables, chain: int) -> Any:
    """Return where the vector that starts at a chain has its terms."""
    by_lane, n_terms = tables.width < LANES, tables.terms.shape[1]
    first = pointer(tables.terms, (chain // (LANES if by_lane else tables.width), 0, 0))
    in_first = lane_numbers(np.int32, 16) < min(tables.width - chain % tables.width, LANES)
    return by_lane, first, pointer(first, n_terms), in_first


@inline
def _term(place: Any, k: int) -> Any:
    by_lane, first, second, in_first = place
    if by_lane:
        return load(first, LANES * k, 16)
    return select(in_first, splat(first[k], np.int32, 16), splat(second[k], np.int32, 16))


@inline
def _fields(tables: Tables, place: Any, words: Any, site: int, lane: int) -> Any:
    bounds, columns = pointer(tables.starts, site), pointer(tables.columns, 0)
    fields, k, masks = _term(place, len(tables.columns) + site), bounds[0], pointer(tables.masks, 0)
    end = bounds[1]
    while k < end:
        fields += _term(place, k) & spread16(masks, bytes_at(words, columns[k]), lane >> 3)
        k = opaque(k + 1)
    return fields


@scan_kernel
def run_lanes(tables: Tables, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    noise, width = stack(np.float32, _NOISE), tile.n_chains + 15 & -16
    for corner in range(0, tile.stop, _BATCH):
        first, last = max(corner, tile.start), min(corner + _BATCH, tile.stop)
        fill_noise(tile, noise, last - corner, width)
        for lane in range(0, width, LANES):
            place, scales = _find(tables, 64 * tile.group + lane), load(tile.scales, lane, 16)
            ours = np.uint64(2**LANES - 1) << np.uint64(lane)
            for step in range(first, last):
                site = np.int64(tile.sites[step])
                fields = convert(_fields(tables, place, tile.words, site, lane), np.float32)
                margins = fma(fields, scales, load(noise, width * (step - corner) + lane, 16))
                free = ours & ~tile.held[site] if tile.any_held else ours
                tile.words[site] ^= (tile.words[site] ^ to_bits(margins > 0.0) << lane) & free


@Pinned
def field_sums(
    tables: Tables, words: np.ndarray, low: int, out: np.ndarray, start: int, stop: int
) -> None:
    """Write `sum_i v_i (field_i + own_i)` to `out`, (vector, lane) int64, from groups of 64."""
    n_sites, masks = len(tables.starts) - 1, pointer(tables.masks, 0)
    for vector in range(start, stop):
        group, lane = pointer(words, (vector >> 2, 0)), LANES * (vector & 3)
        place, totals = _find(tables, LANES * vector), splat(0, np.int64, 16)
        for site in range(n_sites):
            own = convert(_term(place, len(tables.columns) + n_sites + site), np.int64)
            both = own + convert(_fields(tables, place, group, site, lane), np.int64)
            is_on = spread16(masks, bytes_at(group, site), lane >> 3) < 0
            totals += select(is_on, both, -both & low)
        store(out, (vector, 0), totals)
