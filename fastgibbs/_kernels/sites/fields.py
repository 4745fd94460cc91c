"""Each chain's fields, in quanta: adding them up, keeping them, and energies from them."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import inline
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import Integer, Pointer, load, opaque, pointer, store
from fastgibbs._kernels.sites.graph import Rows


class Cache(NamedTuple):
    """A model in fixed point, and the field of every unit of every chain."""

    rows: Rows
    fields: np.ndarray  # (chain, site) int32, padded to 64 sites or more


@inline
def sum_field(rows: Rows, words: Pointer, site: int) -> Integer:
    """Return a site's field in a group of one chain, whose words are 0 or 1."""
    bounds = pointer(rows.starts, site)
    field = np.uint64(pointer(rows.base, site)[0])
    columns, weights = pointer(rows.columns, 0), pointer(rows.weights, 0)
    k, end = bounds[0], bounds[1]
    while k < end:
        field += np.uint64(weights[k]) * words[columns[k]]
        k = opaque(k + 1)
    return np.int32(field)


@inline
def add_row(rows: Rows, site: int, sign: int, fields: Pointer) -> None:
    """Update one chain's fields for a site that turned on (+1) or off (-1)."""
    bounds = pointer(rows.starts, site)
    weights = pointer(rows.weights, 0)
    if len(rows.columns):
        columns = pointer(rows.columns, 0)
        k = bounds[0]
        end = bounds[1]
        while k < end:
            fields[columns[k]] += sign * weights[k]
            k = opaque(k + 1)
    else:
        row = pointer(weights, bounds[0])
        for k in range(0, bounds[1] - bounds[0] - 16, 64):
            store(fields, k, load(fields, k, 64) + sign * load(row, k, 64))


@Pinned
def refresh_fields(cache: Cache, words: np.ndarray, size: int, start: int, stop: int) -> None:
    """Add the fields up afresh from (group, site) words with `size` chains a group."""
    rows = cache.rows
    for chain in range(start, stop):
        fields = pointer(cache.fields, (chain, 0))
        group = pointer(words, (chain // size, 0))
        for site in range(len(rows.base)):
            fields[site] = rows.base[site]
        bit = np.uint64(1) << np.uint64(chain % size)
        for site in range(len(rows.own)):
            if group[site] & bit:
                add_row(rows, site, 1, fields)


@Pinned
def field_sums(
    cache: Cache, words: np.ndarray, size: int, low: int, out: np.ndarray, start: int, stop: int
) -> None:
    """Write `sum_i v_i (field_i + own_i)`, which is -2 (1 - low) times the energy in quanta.

    Without cached fields, each group must be one chain.
    """
    rows = cache.rows
    own = pointer(cache.rows.own, 0)
    for chain in range(start, stop):
        fields = pointer(cache.fields, (chain, 0))
        group = pointer(words, (chain // size, 0))
        bit = np.uint64(1) << np.uint64(chain % size)
        total = 0
        for site in range(len(rows.own)):
            field = fields[site] if len(cache.fields) else sum_field(rows, group, site)
            total += (1 if group[site] & bit else low) * (field + own[site])
        out[chain] = total
