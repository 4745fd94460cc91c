"""Half the sum, over rows and units, of each unit's log-probability given the rest of its row.

Every coupling is in two of the terms. The half puts its gradient and curvature, where couplings
are weak, on the likelihood's scale, so that a penalty means the same under both.
"""

import numpy as np

from fastgibbs._kernels.base.groups import as_words
from fastgibbs._kernels.learning.pseudolikelihood import PANEL, Terms, add_conditionals
from fastgibbs._learning.networks.index import PairIndex
from fastgibbs._learning.networks.problem import Whitener
from fastgibbs._learning.networks.rows import CountedRows

_WORDS_AT_ONCE = 2**22  # a panel takes about 0.1 s over these
_LEAST_CURVATURE = 0.02


class Pseudolikelihood:
    """The objective of rows without missing cells, for any graph."""

    def __init__(self, rows: CountedRows, threads: int | None) -> None:
        distinct = rows.distinct()
        words = as_words(distinct.on)
        step = _WORDS_AT_ONCE // words.shape[1]
        self._parts = [
            (np.ascontiguousarray(words[k : k + step].T), distinct.counts[k : k + step])
            for k in range(0, len(words), step)
        ]
        self._shape = 64 * words.shape[1], PANEL * rows.on.shape[1]
        self._threads = threads

    def __call__(self, index: PairIndex, theta: np.ndarray) -> tuple[float, np.ndarray]:
        n = index.n_units
        model, slopes = (Terms(np.zeros(self._shape), np.zeros(self._shape[1])) for _ in range(2))
        model.bias[:n] = theta[:n]
        model.weights[index.first, index.second] = theta[n:]
        model.weights[index.second, index.first] = theta[n:]
        values = np.zeros(self._shape[1])
        for words, counts in self._parts:
            add_conditionals(
                words, counts, model, values, slopes,
                items=len(values) // PANEL, item_ns=20 * words.size + 2e3, threads=self._threads,
            )  # fmt: skip
        of_edges = slopes.weights[index.first, index.second]
        of_edges += slopes.weights[index.second, index.first]
        return values[:n].sum() / 2, np.concatenate([slopes.bias[:n], of_edges]) / 2


class RegressionWhitener(Whitener):
    """About the inverse square root of the curvature, where most pairs are edges.

    A unit's regression has about the curvature of the columns' correlations R, times the share of
    its variance that the others leave unexplained. With those shares in D, a matrix of steps S
    meets ``(D S R + R S D) / 2``, which the eigenvectors of ``D^-1/2 R D^-1/2`` make diagonal.
    """

    def __init__(self, rows: CountedRows, index: PairIndex) -> None:
        spreads = np.sqrt(rows.means * (1 - rows.means))
        both = rows.cells[1, 1] / rows.total
        correlations = both - np.outer(both.diagonal(), both.diagonal())
        correlations /= np.outer(spreads, spreads)
        np.fill_diagonal(correlations, 1 + _LEAST_CURVATURE)
        roots = np.linalg.inv(correlations).diagonal() ** 0.5
        values, self._vectors = np.linalg.eigh(correlations * np.outer(roots, roots))
        self._index = index
        self._factors = ((values + values[:, None]) / 2) ** -0.5
        self._scale = roots[index.i] * np.where(index.is_edge, roots[index.j], 2**0.5)

    def _mix(self, z: np.ndarray) -> np.ndarray:
        index = self._index
        u = self._vectors
        mixed = index.flat(u @ (self._factors * (u.T @ index.split(z)[0] @ u)) @ u.T)
        return np.where(index.is_edge, mixed, z)

    def step(self, z: np.ndarray) -> np.ndarray:
        return self._scale * self._mix(z)

    def gradient(self, gradient: np.ndarray) -> np.ndarray:
        return self._mix(self._scale * gradient)
