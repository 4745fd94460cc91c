"""Gibbs on a Potts model with full blocks: a unit's fields are the sum of one row a neighbour.

A row holds the couplings of one state of the neighbour to all states of the unit, in fixed point,
padded to 8. A step reads all of its unit's blocks, so a large group spreads the cost of fetching
them. The sums, a vector for each chain, are then transposed to a lane for each chain.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros, round_up
from fastgibbs._kernels.base.choice import LANES, MOST_WEIGHTS
from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    from_bits,
    load,
    opaque,
    pointer,
    prefetch_l2,
    select,
    splat,
    stack,
    store,
    transpose_16x4,
)
from fastgibbs._kernels.sites.graph import Graph, row_of
from fastgibbs._kernels.sites.scan import Tile, scan_kernel
from fastgibbs._kernels.sites.states import States, masks_of, redraw, skip_to_start, states_of

MOST_SUMS = 64 * 256  # chains of a group times padded states
_CACHED_TERMS = 6144  # of the blocks that all chains read in turn: 24 kB


class Tables(NamedTuple):
    """The blocks of each unit, and the states of all chains as numbers."""

    states: States
    starts: np.ndarray  # (unit + 1,) int64: where each unit's stretch of edges starts
    neighbours: np.ndarray  # (edge,) uint32
    places: np.ndarray  # (edge + 1,) int64: where each edge's block starts in `terms`
    terms: np.ndarray  # int32
    own: np.ndarray  # (state + 8,) int32: the field alone
    codes: np.ndarray  # (group, unit, chain) uint8: the place among the unit's allowed states


def padded(n_states: Any) -> Any:
    """Return the length of a unit's rows."""
    return 8 * -(-n_states // 8)


def make_tables(
    states: States, units: Graph, graph: Graph, quantum: float, n_groups: int, size: int
) -> Tables:
    """Lay out `graph`, which is over z, along the edges of the sparse graph of `units`."""
    counts, degrees = np.diff(states.firsts), np.diff(units.starts)
    places = np.append(0, np.cumsum(padded(counts).repeat(degrees) * counts[units.columns]))
    own = np.append(np.rint(graph.vector[states.bits] / quantum), np.zeros(8)).astype(np.int32)
    terms = aligned_zeros((places[-1],), np.int32)
    codes = aligned_zeros((n_groups, len(counts), size), np.uint8)
    tables = Tables(states, units.starts, units.columns, places, terms, own, codes)
    _fill_blocks(tables, graph, 1 / quantum, np.full(len(graph.vector), -1))
    return tables


@kernel
def _fill_blocks(tables: Tables, graph: Graph, scale: float, row_places: np.ndarray) -> None:
    terms = pointer(tables.terms, 0)
    places = pointer(row_places, 0)
    for unit in range(len(tables.starts) - 1):
        bits, n = states_of(tables.states, unit)
        for edge in range(tables.starts[unit], tables.starts[unit + 1]):
            others, n_others = states_of(tables.states, tables.neighbours[edge])
            for other in range(n_others):
                places[others[other]] = tables.places[edge] + other * round_up(n, 8)
        for state in range(n):
            columns, values, length = row_of(graph, bits[state])
            for k in range(length):
                if values[k] != 0 and places[columns[k]] >= 0:
                    terms[places[columns[k]] + state] = np.int32(np.rint(scale * values[k]))


@inline
def _note_codes(states: States, words: Pointer, unit: int, chain: int, codes: Pointer) -> None:
    bits, n = states_of(states, unit)
    masks = masks_of(states, words, chain)
    found = splat(0, np.uint8, LANES)
    k = 1
    while k < n:
        found = select(from_bits(masks[4 * bits[k]], LANES), k, found)
        k = opaque(k + 1)
    store(codes, chain, found)


@kernel
def refresh_codes(tables: Tables, words: np.ndarray) -> None:
    """Read all codes from (group, word) words."""
    n_groups, n_units, size = tables.codes.shape
    for group in range(n_groups):
        for unit in range(n_units):
            codes = pointer(tables.codes, (group, unit, 0))
            for chain in range(0, size, LANES):
                _note_codes(tables.states, pointer(words, (group, 0)), unit, chain, codes)


@inline
def _add_24(sums: tuple[Vector, Vector], row: Pointer) -> tuple[Vector, Vector]:
    return sums[0] + load(row, 0, 16), sums[1] + load(row, 16, 8)


@inline
def _load_24(row: Pointer) -> tuple[Vector, Vector]:
    return load(row, 0, 16), load(row, 16, 8)


@inline
def _store_24(row: Pointer, sums: tuple[Vector, Vector]) -> None:
    store(row, 0, sums[0])
    store(row, 16, sums[1])


@inline
def _add_8(sums: Vector, row: Pointer) -> Vector:
    return sums + load(row, 0, 8)


@inline
def _load_8(row: Pointer) -> Vector:
    return load(row, 0, 8)


@inline
def _store_8(row: Pointer, sums: Vector) -> None:
    store(row, 0, sums)


def _adder(get: Any, add: Any, put: Any) -> Any:
    """Return a function that adds some columns of some edges' rows to the sums of all chains."""

    def add_rows(
        tables: Tables, tile: Tile, first: int, last: int, column: int, width: int, sums: Pointer
    ) -> None:
        neighbours, places = pointer(tables.neighbours, 0), pointer(tables.places, 0)
        terms = pointer(tables.terms, column)
        size = tables.codes.shape[2]
        # Meanwhile ask for as much again, which the next edges, or the next unit, will read.
        ahead = pointer(terms, places[last])
        pace = 4 * (places[first + 1] - places[first]) // max(tile.n_chains, 64) + 1
        for chain in range(0, tile.n_chains, 4):
            at = pointer(sums, chain * width + column)
            edge = first
            a = get(at)
            b = get(pointer(at, width))
            c, d = get(pointer(at, 2 * width)), get(pointer(at, 3 * width))
            all_codes = pointer(tables.codes, (tile.group, 0, chain))
            while edge < last:
                block = pointer(terms, places[edge])
                codes = pointer(all_codes, neighbours[edge] * size)
                a = add(a, pointer(block, codes[0] * width))
                b = add(b, pointer(block, codes[1] * width))
                c = add(c, pointer(block, codes[2] * width))
                d = add(d, pointer(block, codes[3] * width))
                prefetch_l2(ahead, 0)
                prefetch_l2(ahead, pace >> 1)
                ahead = pointer(ahead, pace)
                edge = opaque(edge + 1)
            put(at, a)
            put(pointer(at, width), b)
            put(pointer(at, 2 * width), c)
            put(pointer(at, 3 * width), d)

    return helper(add_rows)


_add_rows_24, _add_rows_8 = _adder(_load_24, _add_24, _store_24), _adder(_load_8, _add_8, _store_8)


@scan_kernel
def run_blocks(tables: Tables, tile: Tile) -> None:
    """Redraw the units of a tile in all chains of a group."""
    sums, fields = stack(np.int32, MOST_SUMS), stack(np.int32, MOST_WEIGHTS)
    states = tables.states
    places = pointer(tables.places, 0)
    skip_to_start(tile)
    for step in range(tile.start, tile.stop):
        unit = np.int64(tile.sites[step])
        n = states_of(states, unit)[1]
        own = pointer(tables.own, states.firsts[unit])
        width = round_up(n, 8)
        for column in range(0, width, 8):
            for chain in range(tile.n_chains + LANES - 1 & -LANES):
                store(sums, chain * width + column, load(own, column, 8))
        first = tables.starts[unit]
        end = tables.starts[unit + 1]
        while first < end:
            last = min(first + 8, end)
            while last < end and places[last + 1] - places[first] <= _CACHED_TERMS:
                last += 1
            for column in range(0, width - 16, 24):
                _add_rows_24(tables, tile, first, last, column, width, sums)
            for column in range(width - width % 24, width, 8):
                _add_rows_8(tables, tile, first, last, column, width, sums)
            first = last
        codes = pointer(tables.codes, (tile.group, unit, 0))
        for chain in range(0, tile.n_chains, LANES):
            for k in range(0, n, 4):
                source = pointer(sums, chain * width + k)
                transpose_16x4(source, width, pointer(fields, LANES * k), LANES)
            redraw(states, tile, unit, chain, fields)
            _note_codes(states, tile.words, unit, chain, codes)
