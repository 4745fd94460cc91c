"""Float64 energies of a pairwise model, for 32 chains at a time."""

import numpy as np

from fastgibbs._kernels.base.groups import lane_table, spread32
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    bytes_at,
    fma,
    load,
    opaque,
    pointer,
    splat,
    stack,
    store,
)
from fastgibbs._kernels.sites.graph import Graph, row_of

_SITES_IN_A_SUM = 32  # short sums round less
_UNIT_VALUES = {low: lane_table(low, 1, np.float64) for low in (-1, 0)}


def graph_energies(
    graph: Graph, words: np.ndarray, n_chains: int, threads: int | None
) -> np.ndarray:
    """Return `-v'Mv/2 - a'v` for the chains of (group, site) words, 64 to a group."""
    halves = np.empty((-(-n_chains // 32), 32))
    item_ns = 4 * len(graph.vector) + len(graph.values)
    table = _UNIT_VALUES[graph.low]
    _energies(graph, table, words, halves, items=len(halves), item_ns=item_ns, threads=threads)
    return halves.reshape(-1)[:n_chains]


@Pinned
def _energies(
    graph: Graph, table: np.ndarray, words: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    n_sites, pair = len(graph.vector), stack(np.uint64, 1)
    spins = np.uint64(graph.low)  # all ones if two units that are off have the product 1
    for half in range(start, stop):
        group, byte = pointer(words, (half >> 1, 0)), 4 * (half & 1)
        store(out, (half, 0), splat(0, np.float64, 32))
        for first in range(0, n_sites, _SITES_IN_A_SUM):
            total = splat(0, np.float64, 32)
            for site in range(first, min(first + _SITES_IN_A_SUM, n_sites)):
                columns, values, length = row_of(graph, site)
                own, k = group[site], np.int64(pointer(graph.upper, site)[0])
                bias = pointer(graph.vector, site)[0]
                if bias != 0:
                    total = fma(spread32(table, bytes_at(group, site), byte), bias, total)
                while k < length:
                    other = group[columns[k]]
                    pair[0] = (own & other | ~own & spins & ~other) >> 8 * byte
                    total = fma(spread32(table, bytes_at(pair, 0), 0), values[k], total)
                    k = opaque(k + 1)
            store(out, (half, 0), load(out, (half, 0), 32) - total)
