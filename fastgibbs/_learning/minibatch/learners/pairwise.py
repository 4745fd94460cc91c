"""A Boltzmann machine or an Ising model while it is being trained."""

import numpy as np
from scipy import sparse

from fastgibbs._kernels.base.bits import from_words, to_words
from fastgibbs._kernels.learning.ascent import ascend_graph
from fastgibbs._kernels.learning.pair_counts import Pairs, add_pair_counts
from fastgibbs._learning.minibatch.learners.base import TRACKING, Learner
from fastgibbs._models import (
    BoltzmannGradient,
    IsingGradient,
    Model,
    low_value,
    n_visible,
    parameters,
)
from fastgibbs._models.arrays import Matrix

_BLOCK_BITS = 2**22


class PairwiseLearner(Learner):
    """Any graph, with a weight for each edge ``i < j``.

    Every pair is an edge of a dense model. Rows are whole states, hidden units included.
    """

    def __init__(self, model: Model, threads: int | None, momentum: float = 0.0) -> None:
        super().__init__(threads, momentum)
        self._kind, self._is_spin, self._n_units = type(model), low_value(model) < 0, model.n_units
        self._keywords = parameters(model)
        (self._matrix_name, matrix), (self._bias_name, bias), *_ = self._keywords.items()
        self._graph = matrix if sparse.issparse(matrix) else None
        if self._graph is None:
            self._i, self._j = np.triu_indices(self._n_units, 1)
            weights = matrix[self._i, self._j]
        else:
            rows, columns = (x.astype(np.int64) for x in matrix.tocoo().coords)
            upper = rows < columns
            self._i, self._j, weights = rows[upper], columns[upper], matrix.data[upper]
            pairs = np.minimum(rows, columns) * self._n_units + np.maximum(rows, columns)
            self._edge_of_entry = np.searchsorted(pairs[upper], pairs)
        starts = np.searchsorted(self._i, np.arange(self._n_units + 1))
        self.n_weights = len(weights)
        self._model: Model | None = model
        self._i, self._j = self._ends = np.stack([self._i, self._j])
        self._of_edges, self._of_units = (
            np.pad([weights], ((0, 3), (0, 0))),
            np.pad([bias], ((0, 4), (0, 0))),
        )
        self._weights, self._weights_velocity, self._pairs, self._shrunk = self._of_edges
        # With hidden units the likelihood is flat around 0, and weights held there would stay.
        self._is_cumulative, self._total_shrink = n_visible(model) == model.n_units, 0.0
        self._bias, self._bias_velocity, self._units, self._offset, self._data_mean = self._of_units
        self._edges, self._tracked = Pairs(starts, starts[:-1], self._j), slice(0, 0)

    def center(self, visible_mean: np.ndarray) -> None:
        self._offset[:] = 0.5
        self._offset[: len(visible_mean)] = visible_mean
        self._tracked = slice(len(visible_mean), None)
        if self._is_spin:
            self._offset[:] = 2 * self._offset - 1

    def add(self, rows: np.ndarray, share: float) -> None:
        on, both = np.zeros(self._n_units, np.int64), np.zeros(len(self._weights), np.int64)
        at_once = max(64, _BLOCK_BITS // self._n_units)
        for start in range(0, len(rows), at_once):
            columns = to_words(from_words(rows[start : start + at_once], self._n_units).T)
            on += np.bitwise_count(columns).sum(axis=1, dtype=np.int64)
            add_pair_counts(
                columns, self._edges, both,
                items=len(on), item_ns=2 + columns.shape[1] * len(both) / len(on), threads=1,
            )  # fmt: skip
        if self._is_spin:  # s = 2 x - 1
            on, both = 2 * on - len(rows), 4 * both - 2 * (on[self._i] + on[self._j]) + len(rows)
        self._pairs += share * both
        self._units += share * on
        self._data_mean += max(share, 0.0) * on

    def ascend(self, rate: float, l2: float = 0.0, l1: float = 0.0) -> None:
        self._offset[self._tracked] += TRACKING * (self._data_mean - self._offset)[self._tracked]
        step = self._step(rate, l2, l1, True)
        if self._is_cumulative:
            self._total_shrink += step.shrink
            step = step._replace(shrink=0.0)
        ascend_graph(self._ends, self._of_edges, self._of_units, step, self._total_shrink)
        self._model = None
        self._pairs[:] = self._units[:] = self._data_mean[:] = 0

    def take_gradient(self) -> BoltzmannGradient | IsingGradient:
        kind = IsingGradient if self._is_spin else BoltzmannGradient
        gradient = kind(self._matrix(self._pairs), self._units.copy())
        self._pairs[:] = self._units[:] = self._data_mean[:] = 0
        return gradient

    def _matrix(self, edges: np.ndarray) -> Matrix:
        graph = self._graph
        if graph is not None:
            entries = edges[self._edge_of_entry], graph.indices.copy(), graph.indptr.copy()
            return sparse.csr_array(entries, shape=graph.shape)
        matrix = np.zeros((self._n_units, self._n_units))
        matrix[self._i, self._j] = matrix[self._j, self._i] = edges
        return matrix

    def model(self) -> Model:
        if self._model is None:
            new = {self._matrix_name: self._matrix(self._weights), self._bias_name: self._bias}
            self._model = self._kind(**(self._keywords | new))
        return self._model

    def weight_rms(self) -> float:
        return float(np.sqrt(np.square(self._weights).sum() / max(1, len(self._weights))))

    def optimizer_arrays(self) -> dict[str, np.ndarray]:
        l1 = {"shrunk": self._shrunk.copy(), "total_shrink": np.array([self._total_shrink])}
        return (l1 if self._is_cumulative else {}) | {
            "weights_velocity": self._weights_velocity.copy(),
            "bias_velocity": self._bias_velocity.copy(),
            "offset": self._offset.copy(),
        }

    def restore_optimizer(self, arrays: dict[str, np.ndarray]) -> None:
        self._weights_velocity[:] = arrays["weights_velocity"]
        self._bias_velocity[:] = arrays["bias_velocity"]
        self._offset[:] = arrays["offset"]
        self._is_cumulative &= "shrunk" in arrays  # an older fit goes on as it began
        if self._is_cumulative:
            self._shrunk[:], self._total_shrink = arrays["shrunk"], arrays["total_shrink"].item()
