"""Coordinate ascent on the mean-field bound.

With means m, the bound is `-beta E(m)` plus the entropy of independent units. It is concave in each
unit's probability and largest at the sigmoid of that unit's mean field, so no update lowers it.
"""

import math

import numpy as np

from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import pointer
from fastgibbs._kernels.sites.graph import Graph, row_of


@Parallel
def ascend_means(
    graph: Graph,
    beta: float,
    means: np.ndarray,
    held: np.ndarray,
    changes: np.ndarray,
    tolerance: float,
    n_sweeps: int,
    start: int,
    stop: int,
) -> None:
    """Sweep each row of `means`, in the model's own values, while its change passes `tolerance`.

    `changes` holds each row's largest change of a probability in its last sweep.
    """
    span = 1 - graph.low
    for row in range(start, stop):
        m = pointer(means, (row, 0))
        for _ in range(n_sweeps):
            if changes[row] <= tolerance:
                break
            changes[row] = 0.0
            for site in range(means.shape[1]):
                if held[row, site]:
                    continue
                (columns, values, length), field = row_of(graph, site), graph.vector[site]
                for k in range(length):
                    field += values[k] * m[columns[k]]
                new = graph.low + span / (1 + math.exp(-beta * span * field))
                changes[row] = max(changes[row], abs(new - m[site]) / span)
                m[site] = new
