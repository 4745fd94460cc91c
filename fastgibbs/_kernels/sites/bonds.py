"""Graphs whose couplings differ only in sign, so that fields and energies are counts."""

from copy import copy
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import inline
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    Word,
    convert,
    from_bits,
    opaque,
    pointer,
    select,
    splat,
    store,
)
from fastgibbs._kernels.sites.graph import Graph, GraphStats

MAX_COUNT = 255  # counts are bytes


class Bonds(NamedTuple):
    """The couplings other than zero, in CSR form.

    If each chain has its own signs, they are int64 planes with a bit for each chain of a group.
    """

    starts: np.ndarray  # (site + 1,) int64
    columns: np.ndarray  # uint32
    signs: np.ndarray  # int8: 0 for a positive coupling, -1 for a negative one
    max_degree: int
    stride: int = 0  # from the signs of one group to those of the next


def make_bonds(graph: Graph, stats: GraphStats) -> Bonds:
    """Keep only the signs of a graph's couplings."""
    is_bond = graph.values != 0
    starts = graph.starts
    if stats.n_entries < len(is_bond):
        starts = np.searchsorted(np.flatnonzero(is_bond), starts)
    columns = (np.tile(graph.columns, len(graph.vector)) if graph.dense else graph.columns)[is_bond]
    return Bonds(starts, columns, -(graph.values < 0)[is_bond].view(np.int8), stats.max_degree)


@inline
def favours_on(words: Pointer, columns: Pointer, signs: Pointer, k: int) -> Word:
    """Return the chains in which bond k pulls its site towards on."""
    return words[columns[k]] ^ np.uint64(np.int64(signs[k]))


@inline
def count_in(counts: Vector, word: Word) -> Vector:
    """Add bit c of a word to lane c of 64 bytes."""
    return counts - select(from_bits(word, 64), splat(-1, np.uint8, 64), 0)


@Pinned
def count_broken(bonds: Bonds, words: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Write to `out`, (group, 64) int64, twice the number of bonds that each chain defies."""
    starts, columns = pointer(bonds.starts, 0), pointer(bonds.columns, 0)
    n_sites = len(bonds.starts) - 1
    at_once = MAX_COUNT // bonds.max_degree
    for group in range(start, stop):
        sites = pointer(words, (group, 0))
        totals = splat(0, np.int64, 64)
        signs = pointer(bonds.signs, group * bonds.stride)
        for first in range(0, n_sites, at_once):
            counts = splat(0, np.uint8, 64)
            for site in range(first, min(first + at_once, n_sites)):
                k = starts[site]
                while k < starts[site + 1]:
                    counts = count_in(counts, sites[site] ^ favours_on(sites, columns, signs, k))
                    k = opaque(k + 1)
            totals += convert(counts, np.int64)
        store(out, (group, 0), totals)


count_broken_planes = copy(count_broken)  # pinned to the other type of signs
