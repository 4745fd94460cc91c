"""Greedy graph colouring."""

import numpy as np

from fastgibbs._kernels.base.jit import kernel
from fastgibbs._kernels.sites.graph import Graph, row_of

WAITING = -2


@kernel
def colour_graph(
    graph: Graph, colours: np.ndarray, taken_at: np.ndarray, queue: np.ndarray
) -> None:
    """Give each site, in breadth-first order, the lowest colour that no neighbour has yet.

    That order finds two colours for every bipartite graph. The other arrays are int32, one longer
    than there are sites, and full of `WAITING`. `taken_at` is the last site that had a neighbour of
    each colour.
    """
    n = len(graph.vector)
    queued = -1
    head = tail = 0
    for root in range(n):
        if colours[root] == WAITING:
            queue[tail] = root
            tail += 1
        while head < tail:
            site = queue[head]
            head += 1
            columns, values, length = row_of(graph, site)
            for k in range(length):
                other = columns[k]
                if graph.dense and values[k] == 0:
                    continue
                if colours[other] >= 0:
                    taken_at[colours[other]] = site
                elif colours[other] == WAITING:
                    colours[other] = queued
                    queue[tail] = other
                    tail += 1
            colour = 0
            while taken_at[colour] == site:
                colour += 1
            colours[site] = colour
