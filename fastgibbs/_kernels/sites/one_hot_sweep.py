"""Gibbs on categorical units whose fields are summed over z, with a vector lane for each chain.

The work is that of the couplings other than zero, so this suits sparse blocks and few states.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.choice import LANES, MOST_WEIGHTS
from fastgibbs._kernels.base.vectors import from_bits, opaque, pointer, select, splat, stack, store
from fastgibbs._kernels.sites.graph import Graph, Rows, row_of
from fastgibbs._kernels.sites.scan import Tile, scan_kernel
from fastgibbs._kernels.sites.states import States, masks_of, redraw, skip_to_start, states_of


class Tables(NamedTuple):
    """A model over z in fixed point."""

    states: States
    rows: Rows


class WideTables(NamedTuple):
    """The model's own numbers."""

    states: States
    graph: Graph
    per_quantum: float  # turns a sum of them into a field in quanta, which need not be whole


@scan_kernel
def run_one_hot(tables: Tables, tile: Tile) -> None:
    """Redraw the units of a tile in all chains of a group."""
    (states, rows) = tables
    fields = stack(np.int32, MOST_WEIGHTS)
    starts, base = pointer(rows.starts, 0), pointer(rows.base, 0)
    columns, weights = pointer(rows.columns, 0), pointer(rows.weights, 0)
    skip_to_start(tile)
    for step in range(tile.start, tile.stop):
        unit = np.int64(tile.sites[step])
        bits, n = states_of(states, unit)
        for chain in range(0, tile.n_chains, LANES):
            masks = masks_of(states, tile.words, chain)
            for state in range(n):
                bit = bits[state]
                field = splat(base[bit], np.int32, LANES)
                k = starts[bit]
                end = starts[bit + 1]
                while k < end:
                    is_on = from_bits(masks[4 * columns[k]], LANES)
                    field = select(is_on, field + weights[k], field)
                    k = opaque(k + 1)
                store(fields, LANES * state, field)
            redraw(states, tile, unit, chain, fields)


@scan_kernel
def run_wide(tables: WideTables, tile: Tile) -> None:
    """The same with fields in float64, for the rare models that 32 bits cannot hold."""
    (states, graph, per_quantum) = tables
    fields = stack(np.float64, MOST_WEIGHTS)
    skip_to_start(tile)
    for step in range(tile.start, tile.stop):
        unit = np.int64(tile.sites[step])
        bits, n = states_of(states, unit)
        for chain in range(0, tile.n_chains, LANES):
            masks = masks_of(states, tile.words, chain)
            for state in range(n):
                columns, values, length = row_of(graph, bits[state])
                field = splat(graph.vector[bits[state]] * per_quantum, np.float64, LANES)
                k = 0
                while k < length:
                    is_on = from_bits(masks[4 * columns[k]], LANES)
                    field = select(is_on, field + values[k] * per_quantum, field)
                    k = opaque(k + 1)
                store(fields, LANES * state, field)
            redraw(states, tile, unit, chain, fields)
