"""Greedy graph colouring."""

import numpy as np

from fastgibbs._kernels.base.jit import kernel


@kernel
def colour_graph(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Give each site, in breadth-first order, the lowest colour that no neighbour has yet.

    That order finds two colours for every bipartite graph. The graph is int64 CSR.
    """
    n = len(indptr) - 1
    waiting, queued = -2, -1
    colours = np.full(n, waiting, np.int32)
    taken_at = np.full(n + 1, -1, np.int32)  # the last site that had a neighbour of each colour
    queue = np.empty(n, np.int32)
    head = tail = 0
    for root in range(n):
        if colours[root] == waiting:
            queue[tail] = root
            tail += 1
        while head < tail:
            site = queue[head]
            head += 1
            for k in range(indptr[site], indptr[site + 1]):
                other = indices[k]
                if colours[other] >= 0:
                    taken_at[colours[other]] = site
                elif colours[other] == waiting:
                    colours[other] = queued
                    queue[tail] = other
                    tail += 1
            colour = 0
            while taken_at[colour] == site:
                colour += 1
            colours[site] = colour
    return colours
