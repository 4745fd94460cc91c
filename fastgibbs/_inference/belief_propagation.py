"""Loopy belief propagation, on any model's form over spins."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._checks import check_beta, check_memory, check_number
from fastgibbs._inference.cases import Iteration, check_cases, entropy
from fastgibbs._kernels.inference.messages import Network, pass_messages
from fastgibbs._models import Marginals, Model, check_model, low_value, matrix_of
from fastgibbs._progress import progress_bar

_BLOCK_MESSAGES = 2**21  # of the rows that run together
_KEPT_PAIRS = 2**26


@dataclass(frozen=True, eq=False, kw_only=True)
class Beliefs(Marginals):
    """The result of `belief_propagation`.

    Attributes
    ----------
    pair_marginals : ndarray or sparse matrix
        The probability that both units of a pair are on, laid out like the model's weights or
        couplings. For several rows it is a list, or None if that would pass 2**26 numbers.
    """

    pair_marginals: Any = field(repr=False)


def belief_propagation(
    model: Model,
    *,
    beta: float = 1.0,
    init: Any = None,
    clamp: Any = None,
    damping: float = 0.5,
    tolerance: float = 1e-10,
    max_sweeps: int = 2000,
    threads: int | None = None,
    progress: bool | None = None,
) -> Beliefs:
    """Find marginals and the Bethe estimate of log Z by passing messages. On a tree both are exact.

    With loops the estimate is no bound, and there may be several fixed points. The messages start
    out uniform, or as if the units had the means of `init` where nothing is clamped.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
    beta : float, default 1
    init : array_like, shape (unit,) or (row, unit), or an earlier result, optional
        States or means in the model's own values; the visible units are enough.
    clamp : array_like of bool, shape (unit,) or (row, unit), optional
        The units to hold at their `init` values. With several rows, each is a problem of its own,
        and the results have a row for each.
    damping : float, default 0.5
        The share of an old message that is kept in the new one. Trees need none, and get none.
    tolerance : float
        It has converged when no message, as log-odds m, would move by more times ``1 + |m|``.
    max_sweeps : int
    threads : int, optional
        A limit on the threads that share out the rows. It has no bearing on the result.
    progress : bool, optional

    Returns
    -------
    Beliefs
        ``marginals``, ``pair_marginals``, ``log_z`` and ``converged``.

    Warns
    -----
    MixingWarning
        If it has not converged. The figures then mean little.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> chain = fg.Ising.lattice(5, field=0.1, periodic=False)
    >>> round(fg.belief_propagation(chain).log_z - fg.exact.log_partition(chain), 9) + 0
    0.0
    """
    model, beta = check_model(model), check_beta(beta)
    cases, iteration = check_cases(model, init, clamp), Iteration(tolerance, max_sweeps, threads)
    if check_number(damping, "damping", 0.0) >= 1:
        raise ValueError(f"damping must be below 1, got {damping:g}")
    check_memory(100 * matrix_of(model).size, "the messages", "use mean_field, which needs none")
    spins, n_rows = _Spins(model, beta), len(cases.start)
    network, pairs = spins.network, []
    on, log_z, converged = np.empty_like(cases.start), np.empty(n_rows), np.empty(n_rows, bool)
    keeps_pairs = n_rows == 1 or n_rows * matrix_of(model).size <= _KEPT_PAIRS
    at_once = max(2, _BLOCK_MESSAGES // (model.n_units + len(network.strengths)))
    with progress_bar(n_rows, "belief propagation", "row", progress) as bar:
        for first in range(0, n_rows, at_once):
            rows = slice(first, first + at_once)
            held, means = cases.held[rows], 2 * cases.start[rows] - 1
            own = np.where(held, np.copysign(np.inf, means), 2 * spins.field)
            means[held.any(axis=1)] = 0  # the free units of such a row hold only filler
            messages = np.ascontiguousarray(network.strengths * means[:, spins.columns])
            kept = 0.0 if network.is_strict else float(damping)
            sweep = partial(pass_messages, network, kept, messages, own)
            converged[rows] = iteration.run(sweep, len(own), 30 * (own[0].size + messages[0].size))
            for row, state in enumerate(zip(own, messages, strict=True), first):
                on[row], both, log_z[row] = spins.beliefs(*state)
                pairs += [spins.laid_out(on[row], both)] if keeps_pairs else []
            bar.update(len(own))
    iteration.warn(converged, "belief propagation", "raise damping or max_sweeps, or use sample")
    results = cases.shaped(marginals=on, log_z=log_z, converged=converged)
    return Beliefs(**results, pair_marginals=(pairs or None) if cases.is_batch else pairs[0])


class _Spins:
    """``-beta E`` as ``s'Ks/4 + field's + constant``, on the graph of the stored couplings."""

    def __init__(self, model: Model, beta: float) -> None:
        matrix, vector, offset = model._pairwise()
        graph, self._given = sparse.csr_array(matrix), matrix_of(model)
        couplings = graph.data
        if not low_value(model):  # x = (s + 1) / 2
            sums = graph.sum(axis=1)
            offset -= sums.sum() / 8 + vector.sum() / 2
            couplings, vector = couplings / 4, vector / 2 + sums / 4
        self.field, self._constant = beta * vector, -beta * offset
        self.columns, starts = graph.indices, graph.indptr.astype(np.int64)
        self._rows = np.arange(model.n_units).repeat(np.diff(starts))
        self._upper = np.flatnonzero(self._rows < self.columns)
        entries = sparse.csr_array((np.arange(graph.nnz), self.columns, starts), graph.shape)
        order = _tree_order(entries)
        self.network = Network(
            starts,
            2 * beta * couplings,
            entries.T.tocsr().data,
            np.arange(model.n_units) if order is None else order,
            is_strict=order is not None,
        )

    def beliefs(
        self, own: np.ndarray, messages: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the marginals, those of both ends of each edge, and the Bethe log Z."""
        from scipy.special import expit

        log_odds = own + np.bincount(self._rows, messages, len(own))
        on, edge = expit(log_odds), self._upper
        i, j, strength = self._rows[edge], self.columns[edge], self.network.strengths[edge]
        cavity = log_odds[j] - messages[self.network.opposite[edge]]
        if_on, if_off = expit(cavity + strength), expit(cavity - strength)  # of j, given i
        each, p = entropy(on), on[i]
        agreement = p * (2 * if_on - 1) - (1 - p) * (2 * if_off - 1)
        of_edges = (
            strength / 2 * agreement + p * entropy(if_on) + (1 - p) * entropy(if_off) - each[j]
        )
        of_units = self.field * (2 * on - 1) + each
        return on, p * if_on, self._constant + of_units.sum() + of_edges.sum()

    def laid_out(self, on: np.ndarray, both: np.ndarray) -> Any:
        """Return the pairs like the model's own matrix. Those with no edge count as independent."""
        given, edge = self._given, self._upper
        values = np.empty(len(self.columns))
        values[edge] = values[self.network.opposite[edge]] = both
        if sparse.issparse(given):
            return sparse.csr_array((values, self.columns, given.indptr), given.shape, copy=True)
        pairs = np.outer(on, on)
        pairs[self._rows, self.columns], pairs[np.diag_indices(len(on))] = values, on
        return pairs[: given.shape[0], -given.shape[1] :].copy()


def _tree_order(graph: sparse.csr_array) -> np.ndarray | None:
    """Return the way from the leaves to the roots and back, if the graph has no loop."""
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    n = graph.shape[0]
    if graph.nnz >= 2 * n:
        return None
    n_trees, labels = connected_components(graph)
    if graph.nnz > 2 * (n - n_trees):
        return None
    roots = np.unique(labels, return_index=True)[1]  # one more unit points to them all
    parts = np.ones(graph.nnz + n_trees), np.r_[graph.indices, roots]
    joined = sparse.csr_array((*parts, np.r_[graph.indptr, graph.nnz + n_trees]), (n + 1, n + 1))
    down = breadth_first_order(joined, n, return_predecessors=False)[1:].astype(np.int64)
    return np.concatenate([down[::-1], down])
