"""Any model as a graph, and any single-site sampler as a scan of its sites."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from fastgibbs._kernels.sites.graph import Graph, GraphStats, make_graph
from fastgibbs._kernels.sites.scan import Scan, alias_table
from fastgibbs._models import RBM, Model, low_value, parameters
from fastgibbs._samplers import BlockGibbs, RandomScan, Sampler, colour_classes

_graphs: WeakKeyDictionary[Model, tuple[Graph, GraphStats]] = WeakKeyDictionary()


def graph_of(model: Model) -> tuple[Graph, GraphStats]:
    """Return a model's graph and the facts about it."""
    if model not in _graphs:
        if isinstance(model, RBM):
            weights = sparse.csr_array(model.weights)
            matrix = sparse.block_array([[None, weights], [weights.T, None]], format="csr")
            matrix.sort_indices()
            vector = np.concatenate([model.visible_bias, model.hidden_bias])
        else:
            matrix, vector, *_ = parameters(model).values()
        _graphs[model] = make_graph(matrix, vector, low_value(model))
    return _graphs[model]


def scan_of(model: Model, sampler: Sampler) -> tuple[Scan, list[int]]:
    """Return the sites of a sweep and, for block Gibbs, the sizes of its colour classes."""
    n = model.n_units
    scan = Scan(n, np.empty(0, np.uint32), np.empty((0, 2), np.uint64))
    if isinstance(sampler, BlockGibbs):
        classes = colour_classes(model)
        order = np.concatenate(classes, dtype=np.uint32, casting="unsafe")
        return scan._replace(order=order), [len(sites) for sites in classes]
    if not isinstance(sampler, RandomScan):
        return scan._replace(order=np.arange(n, dtype=np.uint32)), []
    if (q := sampler.site_probabilities) is not None:
        shares, scan = q * (n / q.sum()), scan._replace(aliases=np.empty((n, 2), np.uint64))
        alias_table(shares, np.argsort(shares, kind="stable"), scan.aliases)
    return scan, []
