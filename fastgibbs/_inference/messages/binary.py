"""A binary model as belief propagation reads it."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._inference.cases import entropy
from fastgibbs._inference.messages.trees import sending_order
from fastgibbs._kernels.inference.messages import Network, pass_messages
from fastgibbs._models import Model, low_value, matrix_of


class Spins:
    """``-beta E`` as ``s'Ks/4 + field's + constant``, on the graph of the stored couplings."""

    kernel = pass_messages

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
        opposite = entries.T.tocsr().data
        self.network = Network(starts, 2 * beta * couplings, opposite, *sending_order(entries))
        self.row_size = model.n_units + graph.nnz
        self.sweep_ns = 30 * self.row_size

    def begin(self, start: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's own log-odds and first messages."""
        means = 2 * start - 1
        own = np.where(held, np.copysign(np.inf, means), 2 * self.field)
        means[held.any(axis=1)] = 0  # the free units of such a row hold only filler
        return own, np.ascontiguousarray(self.network.strengths * means[:, self.columns])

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
