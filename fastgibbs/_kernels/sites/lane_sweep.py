"""Single-site Gibbs on one graph, with a vector lane for each chain and its own model in each lane.

A model is a column of fixed-point terms: the weights of `Rows`, then its `base`, then its `own`.
Where models have fewer than 16 chains each, the table repeats that column for every chain. With
more, a vector of 16 lanes meets at most two models, and the table holds each column once.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros, n_words
from fastgibbs._kernels.base.jit import inline
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    concatenate,
    convert,
    fma,
    from_bits,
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
from fastgibbs._kernels.sites.scan import Tile, fill_noise, scan_kernel, set_site

LANES = 16
_BATCH = 32  # steps whose noise is made together
_NOISE = 64 * _BATCH


class Tables(NamedTuple):
    """Models on one graph, in fixed point."""

    starts: np.ndarray  # (site + 1,) int64
    columns: np.ndarray  # uint32
    terms: np.ndarray  # int32: (vector, term, lane), or (model, term, 1); padded for whole groups
    width: int  # the chains of each model, which are consecutive


def make_tables(
    starts: np.ndarray, columns: np.ndarray, models: Iterable[np.ndarray], n_models: int, width: int
) -> Tables:
    """Lay out the terms of each model, for `width` chains each."""
    n_terms = len(columns) + 2 * (len(starts) - 1)
    if width >= LANES:
        terms = aligned_zeros((n_models + 5, n_terms, 1), np.int32)
    else:
        terms = aligned_zeros((4 * n_words(n_models * width), n_terms, LANES), np.int32)
    copies = 1 if width >= LANES else width
    for model, column in enumerate(models):
        for place in range(model * copies, (model + 1) * copies):
            terms[place // terms.shape[2], :, place % terms.shape[2]] = column
    return Tables(starts, columns, terms, width)


@inline
def _find_vector(tables: Tables, chain: int) -> tuple[Pointer, Vector]:
    """Return the terms of the vector that starts at a chain, and its lanes of their model."""
    first = pointer(tables.terms, (chain // max(tables.width, LANES), 0, 0))
    return first, lane_numbers(np.int32, 16) < min(tables.width - chain % tables.width, LANES)


@inline
def _find(tables: Tables, group: int) -> Any:
    a = _find_vector(tables, 64 * group)
    b = _find_vector(tables, 64 * group + 16)
    return a, b, _find_vector(tables, 64 * group + 32), _find_vector(tables, 64 * group + 48)


@inline
def _of_two_models(vector: tuple[Pointer, Vector], k: int, n_terms: int) -> Vector:
    first, in_first = vector
    return select(in_first, splat(first[k], np.int32, 16), splat(first[n_terms + k], np.int32, 16))


@inline
def _term(tables: Tables, vectors: Any, k: int) -> Vector:
    """Return term k of each of a group's 64 chains."""
    (a, b, c, d) = vectors
    n = tables.terms.shape[1]
    if tables.width < LANES:
        low = concatenate(load(a[0], LANES * k, 16), load(b[0], LANES * k, 16))
        return concatenate(low, concatenate(load(c[0], LANES * k, 16), load(d[0], LANES * k, 16)))
    low = concatenate(_of_two_models(a, k, n), _of_two_models(b, k, n))
    return concatenate(low, concatenate(_of_two_models(c, k, n), _of_two_models(d, k, n)))


@inline
def _fields(tables: Tables, vectors: Any, words: Pointer, site: int) -> Vector:
    bounds = pointer(tables.starts, site)
    columns = pointer(tables.columns, 0)
    fields = _term(tables, vectors, len(tables.columns) + site)
    k = bounds[0]
    end = bounds[1]
    while k < end:
        fields += select(from_bits(words[columns[k]], 64), _term(tables, vectors, k), 0)
        k = opaque(k + 1)
    return fields


@scan_kernel
def run_lanes(tables: Tables, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    noise = stack(np.float32, _NOISE)
    vectors = _find(tables, tile.group)
    for corner in range(0, tile.stop, _BATCH):
        first = max(corner, tile.start)
        last = min(corner + _BATCH, tile.stop)
        fill_noise(tile, noise, last - corner, 64)
        for step in range(first, last):
            site = np.int64(tile.sites[step])
            fields = convert(_fields(tables, vectors, tile.words, site), np.float32)
            margins = fma(fields, load(tile.scales, 0, 64), load(noise, 64 * (step - corner), 64))
            set_site(tile, site, to_bits(margins > 0.0))


@Pinned
def field_sums(
    tables: Tables, words: np.ndarray, low: int, out: np.ndarray, start: int, stop: int
) -> None:
    """Write `sum_i v_i (field_i + own_i)` to `out`, (group, 64) int64."""
    n_sites = len(tables.starts) - 1
    for group in range(start, stop):
        sites = pointer(words, (group, 0))
        vectors = _find(tables, group)
        totals = splat(0, np.int64, 64)
        for site in range(n_sites):
            own = convert(_term(tables, vectors, len(tables.columns) + n_sites + site), np.int64)
            both = own + convert(_fields(tables, vectors, sites, site), np.int64)
            totals += select(from_bits(sites[site], 64), both, -both & low)
        store(out, (group, 0), totals)
