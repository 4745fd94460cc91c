"""A Boltzmann machine or an Ising model while it is being trained."""

import numpy as np
from scipy import sparse

from fastgibbs._kernels.base.bits import to_words
from fastgibbs._kernels.learning.pair_counts import Pairs, add_pair_counts
from fastgibbs._models import (
    BoltzmannGradient,
    IsingGradient,
    Model,
    low_value,
    parameters,
)
from fastgibbs._models.arrays import Matrix
from fastgibbs._training.dataset import from_words

_TRACKING = 0.01  # the hidden offsets are a moving average over about 100 updates
_BLOCK_BITS = 2**22


class PairwiseLearner:
    """The counterpart of `RBMLearner` for any graph, with a weight for each edge ``i < j``.

    Every pair is an edge of a dense model. Rows are whole states, hidden units included.
    """

    def __init__(self, model: Model, threads: int | None, momentum: float = 0.0) -> None:
        self.threads, self._momentum = threads, momentum
        self._kind, self._is_spin, self._n_units = type(model), low_value(model) < 0, model.n_units
        self._keywords = parameters(model)
        (self._matrix_name, matrix), (self._bias_name, bias), *_ = self._keywords.items()
        self._graph = matrix if sparse.issparse(matrix) else None
        if self._graph is None:
            self._i, self._j = map(np.ascontiguousarray, np.triu_indices(self._n_units, 1))
            self._weights = matrix[self._i, self._j]
        else:
            rows, columns = (x.astype(np.int64) for x in matrix.tocoo().coords)
            upper = rows < columns
            self._i, self._j, self._weights = rows[upper], columns[upper], matrix.data[upper]
            pairs = np.minimum(rows, columns) * self._n_units + np.maximum(rows, columns)
            self._edge_of_entry = np.searchsorted(pairs[upper], pairs)
        starts = np.searchsorted(self._i, np.arange(self._n_units + 1))
        self._edges = Pairs(starts, starts[:-1], self._j)
        self._bias = bias.copy()
        self._model: Model | None = model
        self._pairs, self._weights_velocity = np.zeros((2, len(self._weights)))
        self._units, self._data_mean, self._bias_velocity, self._offset = np.zeros((4, len(bias)))
        self._tracked = slice(0, 0)

    def center(self, visible_mean: np.ndarray) -> None:
        """Take centered steps from now on, around the share of the data that has each unit on."""
        self._offset[:] = 0.5
        self._offset[: len(visible_mean)] = visible_mean
        self._tracked = slice(len(visible_mean), None)
        if self._is_spin:
            self._offset = 2 * self._offset - 1

    def add(self, rows: np.ndarray, share: float) -> None:
        """Add `share` times the products and values of (row, word) uint64 states."""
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
        """Step along the gradient of what was added, less ``l2 W^2 / 2 + l1 |W|`` for each edge.

        Centering climbs in the parameters of ``E = -(x - m)'W(x - m) / 2 - a'x``. There W has the
        gradient ``gW - m gb' - gb m'``, and the plain bias is ``a - W m``.
        """
        m, i, j, n = self._offset, self._i, self._j, self._n_units
        m[self._tracked] += _TRACKING * (self._data_mean - m)[self._tracked]
        centered = self._pairs - m[i] * self._units[j] - self._units[i] * m[j]
        self._weights_velocity *= self._momentum
        self._weights_velocity += centered - l2 * self._weights
        self._bias_velocity *= self._momentum
        self._bias_velocity += self._units
        weights = self._weights + rate * self._weights_velocity
        shrink = rate * l1 / (1 - self._momentum)  # as if it had gone through the velocity
        weights -= weights.clip(-shrink, shrink)
        moved = weights - self._weights
        along_offset = np.bincount(i, moved * m[j], n) + np.bincount(j, moved * m[i], n)
        self._weights, self._model = weights, None
        self._bias += rate * self._bias_velocity - along_offset
        self._pairs[:] = self._units[:] = self._data_mean[:] = 0

    def take_gradient(self) -> BoltzmannGradient | IsingGradient:
        """Return the gradient of what was added, in place of a step."""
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
        """Return the present parameters as a model."""
        if self._model is None:
            new = {self._matrix_name: self._matrix(self._weights), self._bias_name: self._bias}
            self._model = self._kind(**(self._keywords | new))
        return self._model

    def weight_rms(self) -> float:
        """Return the root mean square of the weights."""
        return float(np.sqrt(np.square(self._weights).sum() / max(1, len(self._weights))))

    def optimizer_arrays(self) -> dict[str, np.ndarray]:
        """Return what a checkpoint needs beside `model`."""
        return {
            "weights_velocity": self._weights_velocity.copy(),
            "bias_velocity": self._bias_velocity.copy(),
            "offset": self._offset.copy(),
        }

    def restore_optimizer(self, arrays: dict[str, np.ndarray]) -> None:
        """Take `optimizer_arrays` back. Call `center` first."""
        self._weights_velocity[:] = arrays["weights_velocity"]
        self._bias_velocity[:] = arrays["bias_velocity"]
        self._offset[:] = arrays["offset"]
