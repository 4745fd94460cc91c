"""Float64 energies of a pairwise model, for 32 chains at a time."""

import numpy as np

from fastgibbs._kernels.graph import Graph, row_of
from fastgibbs._kernels.groups import lane_table, spread32
from fastgibbs._kernels.threads import Pinned
from fastgibbs._kernels.vectors import bytes_at, fma, opaque, pointer, splat, store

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
    for half in range(start, stop):
        octets = pointer(bytes_at(words, (half >> 1, 0)), 4 * (half & 1))
        energy = splat(0, np.float64, 32)
        for site in range(len(graph.vector)):
            columns, values, length = row_of(graph, site)
            field = splat(graph.vector[site], np.float64, 32)
            k = np.int64(pointer(graph.upper, site)[0])
            while k < length:
                field = fma(spread32(table, octets, 8 * columns[k]), values[k], field)
                k = opaque(k + 1)
            energy = fma(spread32(table, octets, 8 * site), -field, energy)
        store(out, (half, 0), energy)
