"""The order in which units send their messages."""

import numpy as np
from scipy import sparse


def sending_order(graph: sparse.csr_array) -> tuple[np.ndarray, bool]:
    """Return the units of a sweep, and whether the graph is a forest, for which one is enough."""
    order = _tree_order(graph)
    return np.arange(graph.shape[0]) if order is None else order, order is not None


def _tree_order(graph: sparse.csr_array) -> np.ndarray | None:
    """Return the way from the leaves to the roots and back, if the graph has no loop."""
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    n = graph.shape[0]
    if graph.nnz >= 2 * n:
        return None
    n_trees, labels = connected_components(graph)
    if graph.nnz > 2 * (n - n_trees):
        return None
    # Search from an extra unit, numbered n, that has an edge to the root of each tree.
    roots = np.unique(labels, return_index=True)[1]
    parts = np.ones(graph.nnz + n_trees), np.r_[graph.indices, roots]
    joined = sparse.csr_array((*parts, np.r_[graph.indptr, graph.nnz + n_trees]), (n + 1, n + 1))
    down = breadth_first_order(joined, n, return_predecessors=False)[1:].astype(np.int64)
    return np.concatenate([down[::-1], down])
