"""Any model as a graph, and the orders in which its sites can be visited."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from fastgibbs._kernels.sites.colouring import colour_graph
from fastgibbs._kernels.sites.graph import Graph, GraphStats, make_graph
from fastgibbs._kernels.sites.scan import Scan, alias_table
from fastgibbs._models import Model, low_value

_graphs: WeakKeyDictionary[Model, tuple[Graph, GraphStats]] = WeakKeyDictionary()


def graph_of(model: Model) -> tuple[Graph, GraphStats]:
    """Return a model's graph and the facts about it."""
    if model not in _graphs:
        _graphs[model] = make_graph(*model._pairwise()[:2], low_value(model))
    return _graphs[model]


def colour_classes(model: Model) -> list[np.ndarray]:
    """Return sets of units with no edge inside: h and then v, or those of a greedy colouring."""
    if (n_given := model._widths[-1]) < model.n_units:
        return [np.arange(n_given, model.n_units), np.arange(n_given)]
    graph = sparse.csr_array(model._pairwise()[0])
    colours = colour_graph(graph.indptr.astype(np.int64), graph.indices.astype(np.int64))
    return np.split(np.argsort(colours, kind="stable"), np.cumsum(np.bincount(colours))[:-1])


def ordered_scan(runs: Sequence[np.ndarray]) -> Scan:
    """Return the scan that visits some runs of sites in turn."""
    order = np.concatenate(runs, dtype=np.uint32, casting="unsafe")
    return Scan(len(order), order, np.empty((0, 2), np.uint64))


def random_scan(n_sites: int, q: np.ndarray | None) -> Scan:
    """Return the scan that picks sites with the probabilities `q`, or uniformly."""
    aliases = np.empty((0 if q is None else n_sites, 2), np.uint64)
    if q is not None:
        shares = q * (n_sites / q.sum())
        alias_table(shares, np.argsort(shares, kind="stable"), aliases)
    return Scan(n_sites, np.empty(0, np.uint32), aliases)
