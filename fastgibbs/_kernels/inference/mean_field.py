"""Coordinate ascent on the mean-field bound.

With means m, the bound is `-beta E(m)` plus the entropy of independent units. It is concave in each
unit's probability and largest at the sigmoid of that unit's mean field, so no update lowers it.
A categorical unit has a mean for each state, and the softmax takes the sigmoid's place.
"""

import math
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import Pointer, pointer, stack
from fastgibbs._kernels.sites.graph import Graph, row_of


class Units(NamedTuple):
    """The categorical units, which come before the binary ones."""

    starts: np.ndarray  # (unit + 1,) int64: the first bit of each
    allowed: np.ndarray  # (bit,) bool


@inline
def _field(graph: Graph, means: Pointer, bit: int) -> float:
    (columns, values, length) = row_of(graph, bit)
    field = graph.vector[bit]
    for k in range(length):
        field += values[k] * means[columns[k]]
    return field


@helper
def _update_states(graph: Graph, units: Units, beta: float, means: Pointer, unit: int) -> float:
    """Set a categorical unit's means, and return the largest change."""
    first = units.starts[unit]
    n = units.starts[unit + 1] - units.starts[unit]
    weights = stack(np.float64, 256)
    top = -np.inf
    total = 0.0
    change = 0.0
    for s in range(n):
        weights[s] = beta * _field(graph, means, first + s) if units.allowed[first + s] else -np.inf
        top = max(top, weights[s])
    for s in range(n):
        weights[s] = math.exp(weights[s] - top)
        total += weights[s]
    for s in range(n):
        change = max(change, abs(weights[s] / total - means[first + s]))
        means[first + s] = weights[s] / total
    return change


@Parallel
def ascend_means(
    graph: Graph,
    units: Units,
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
            for unit in range(len(units.starts) - 1):
                if not held[row, units.starts[unit]]:
                    changes[row] = max(changes[row], _update_states(graph, units, beta, m, unit))
            for site in range(units.starts[-1], means.shape[1]):
                if held[row, site]:
                    continue
                new = graph.low + span / (1 + math.exp(-beta * span * _field(graph, m, site)))
                changes[row] = max(changes[row], abs(new - m[site]) / span)
                m[site] = new
