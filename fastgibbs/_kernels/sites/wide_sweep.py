"""Single-site Gibbs with fields in float64, for the rare models that 32 bits cannot hold."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.vectors import (
    convert,
    from_bits,
    load,
    opaque,
    select,
    splat,
    stack,
    to_bits,
)
from fastgibbs._kernels.sites.graph import Graph, row_of
from fastgibbs._kernels.sites.scan import Tile, fill_noise, scan_kernel, set_site


class Tables(NamedTuple):
    """The model's own numbers."""

    graph: Graph
    per_quantum: float  # turns a sum of them into a field in quanta, which need not be whole


@scan_kernel
def run_wide(tables: Tables, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    graph = tables.graph
    noise = stack(np.float32, 64)
    for step in range(tile.stop):
        fill_noise(tile, noise, np.int64(1), np.int64(64))
        if step < tile.start:
            continue
        site = tile.sites[step]
        k = 0
        columns, values, length = row_of(graph, site)
        fields = splat(graph.vector[site] * tables.per_quantum, np.float64, 64)
        while k < length:
            on = splat(values[k] * tables.per_quantum, np.float64, 64)
            fields += select(from_bits(tile.words[columns[k]], 64), on, on * graph.low)
            k = opaque(k + 1)
        odds = convert(fields * convert(load(tile.scales, 0, 64), np.float64), np.float32)
        set_site(tile, site, to_bits(odds + load(noise, 0, 64) > 0.0))
