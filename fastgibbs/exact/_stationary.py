"""The stationary distribution of an irreducible chain.

Solving ``p (T - I) = 0`` subtracts, and loses every digit on a chain that mixes slowly. So a
reversible chain is solved from ratios along a tree, and others by an elimination that only
adds, multiplies and divides. SciPy's iterative solver is for those too large for that.
"""

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import Matrix
from fastgibbs.exact._enumeration.quadratic import log_sum_exp
from fastgibbs.exact._spectrum import MAX_DENSE_STATES, arnoldi_options

_PANEL = 32


def reach_graph(matrix: Matrix) -> sparse.csr_array:
    """Return a graph of possible moves, in which states reach the same states as in the chain."""
    if sparse.issparse(matrix) or not (matrix[0].all() and matrix[:, 0].all()):
        return sparse.csr_array(matrix)
    # The moves to and from state 0 are enough, and spare a dense matrix its sparse copy.
    states = np.arange(len(matrix))
    spokes = sparse.csr_array((np.ones(len(states)), (0 * states, states)), shape=matrix.shape)
    return spokes + spokes.T


def log_stationary_if_reversible(matrix: Matrix) -> np.ndarray | None:
    """Return the log of the only distribution that could satisfy detailed balance, if any."""
    from scipy.sparse.csgraph import breadth_first_order

    order, parent = breadth_first_order(reach_graph(matrix), 0)
    child = order[1:]
    forward = matrix[parent[child], child]
    backward = matrix[child, parent[child]]
    if not backward.all():
        return None
    logs = np.zeros(len(order))
    logs[child] = np.log(forward) - np.log(backward)
    parent[0] = 0
    while parent.any():  # sum the ratios up to the root, twice as far in each round
        logs = logs + logs[parent]
        parent = parent[parent]
    return logs - log_sum_exp(logs)


def solve_stationary(matrix: Matrix) -> np.ndarray:
    """Return the stationary distribution of any irreducible chain."""
    if matrix.shape[0] <= MAX_DENSE_STATES:
        p = _eliminate(matrix.toarray() if sparse.issparse(matrix) else matrix.copy())
    else:
        p = _iterate(sparse.csr_array(matrix))
    return p / p.sum()


def _eliminate(t: np.ndarray) -> np.ndarray:
    """Remove states from the last down, rerouting their paths (Grassmann, Taksar and Heyman).

    What a panel of states adds to all the earlier ones is applied in one matrix product.
    """
    for end in range(len(t), 1, -_PANEL):
        start = max(1, end - _PANEL)
        for k in range(end - 1, start - 1, -1):
            t[:k, k] /= t[k, :k].sum()
            t[start:k, :k] += np.outer(t[start:k, k], t[k, :k])
            t[:start, start:k] += np.outer(t[:start, k], t[k, start:k])
        t[:start, :start] += t[:start, start:end] @ t[start:end, :start]
    p = np.ones(len(t))
    for k in range(1, len(t)):
        p[k] = p[:k] @ t[:k, k]
        p[: k + 1] /= max(1.0, p[k])
    return p


def _iterate(matrix: sparse.csr_array) -> np.ndarray:
    from scipy.sparse.linalg import ArpackNoConvergence, eigs, spsolve

    n_states = matrix.shape[0]
    try:
        return np.abs(eigs(matrix.T, which="LR", **arnoldi_options(n_states))[1][:, 0])
    except ArpackNoConvergence:
        # Long paths and cycles defeat the iteration, and are cheap to factorize.
        generator = (sparse.eye_array(n_states) - matrix).T.tocsc()
        return np.abs(np.append(1.0, spsolve(generator[1:, 1:], matrix[[0], 1:].toarray()[0])))
