"""Graphs as max-cut models, whose energy is minus the weight between the +1 and the -1 nodes."""

import math
import numbers
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy.sparse

from fastgibbs._models import Ising


def cut_model(n_nodes: int, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> Ising:
    """Return the model of edges between different nodes, numbered from 0. Repeats add up.

    An edge adds w (1 - s_i s_j) / 2 to the cut, so J = -w / 2 and the offset is -sum(w) / 2.
    """
    ends = np.minimum(first, second), np.maximum(first, second)
    upper = scipy.sparse.csr_array((-weights / 2, ends), shape=(n_nodes, n_nodes))
    with np.errstate(over="ignore", invalid="ignore"):  # The model refuses what is not finite.
        offset = float(upper.sum())
    return Ising(upper + upper.T, offset=offset)


def is_networkx(graph: object) -> bool:
    """Tell whether this is a networkx graph, without importing that library."""
    return "networkx" in sys.modules and isinstance(graph, sys.modules["networkx"].Graph)


def read_networkx(graph: Any) -> tuple[Ising, list[Hashable]]:
    """Return a graph's model and its nodes. Loops, which no cut can count, are left out."""
    numbering = {node: k for k, node in enumerate(graph.nodes)}
    if not numbering:
        raise ValueError("the graph has no nodes")
    edges = [edge for edge in graph.edges(data="weight", default=1) if edge[0] != edge[1]]
    for u, v, weight in edges:
        if not isinstance(weight, numbers.Real) or not math.isfinite(weight):
            raise ValueError(f"the edge {(u, v)} has the weight {weight!r}, not a finite number")
    first, second = (np.array([numbering[edge[k]] for edge in edges], int) for k in (0, 1))
    weights = np.array([edge[2] for edge in edges], float)
    return cut_model(len(numbering), first, second, weights), list(numbering)
