"""Half the sum, over rows and units, of each unit's log-probability given the rest of its row.

Every coupling is in two of the terms. The half puts its gradient and curvature, where couplings
are weak, on the likelihood's scale, so that a penalty means the same under both.
"""

from functools import partial

import numpy as np

from fastgibbs._kernels.base.groups import as_words
from fastgibbs._kernels.learning.pseudolikelihood import PANEL, Terms, add_conditionals
from fastgibbs._learning.networks.counting import distinct
from fastgibbs._learning.networks.layout import Layout
from fastgibbs._learning.networks.problem import TIGHT, Problem, Whitener, maximize
from fastgibbs._learning.networks.table import Table

_WORDS_AT_ONCE = 2**22  # a panel takes about 0.1 s over these
_LEAST_CURVATURE = 0.02


class Pseudolikelihood:
    """The objective of a table without missing cells, for any layout."""

    def __init__(self, table: Table, threads: int | None) -> None:
        rows, counts = distinct(table.on, table.counts)
        words = as_words(table.on[rows])
        step = _WORDS_AT_ONCE // words.shape[1]
        self._parts = [
            (np.ascontiguousarray(words[k : k + step].T), counts[k : k + step])
            for k in range(0, len(words), step)
        ]
        self._shape = 64 * words.shape[1], PANEL * table.on.shape[1]
        self._threads = threads

    def __call__(self, layout: Layout, theta: np.ndarray) -> tuple[float, np.ndarray]:
        n, i, j = layout.n_units, layout.i[layout.n_units :], layout.j[layout.n_units :]
        model, slopes = (Terms(np.zeros(self._shape), np.zeros(self._shape[1])) for _ in range(2))
        model.bias[:n] = theta[:n]
        model.weights[i, j] = model.weights[j, i] = theta[n:]
        values = np.zeros(self._shape[1])
        for words, counts in self._parts:
            add_conditionals(
                words, counts, model, values, slopes,
                items=len(values) // PANEL, item_ns=20 * words.size + 2e3, threads=self._threads,
            )  # fmt: skip
        gradient = np.concatenate([slopes.bias[:n], slopes.weights[i, j] + slopes.weights[j, i]])
        return values[:n].sum() / 2, gradient / 2


class _Regressions(Whitener):
    """About the inverse square root of the curvature, where most pairs are edges.

    A unit's regression has about the curvature of the columns' correlations R, times the share of
    its variance that the others leave unexplained. With those shares in D, a matrix of steps S
    meets ``(D S R + R S D) / 2``, which the eigenvectors of ``D^-1/2 R D^-1/2`` make diagonal.
    """

    def __init__(self, problem: Problem) -> None:
        layout, table = problem.layout, problem.table
        spreads, both = np.sqrt(table.means * (1 - table.means)), table.cells[1, 1] / table.total
        correlations = both - np.outer(both.diagonal(), both.diagonal())
        correlations /= np.outer(spreads, spreads)
        np.fill_diagonal(correlations, 1 + _LEAST_CURVATURE)
        roots = np.linalg.inv(correlations).diagonal() ** 0.5
        values, self._vectors = np.linalg.eigh(correlations * np.outer(roots, roots))
        self._layout, self._factors = layout, ((values + values[:, None]) / 2) ** -0.5
        self._scale = roots[layout.i] * np.where(layout.is_edge, roots[layout.j], 2**0.5)

    def _mix(self, z: np.ndarray) -> np.ndarray:
        layout, u = self._layout, self._vectors
        mixed = layout.flat(u @ (self._factors * (u.T @ layout.split(z)[0] @ u)) @ u.T)
        return np.where(layout.is_edge, mixed, z)

    def step(self, z: np.ndarray) -> np.ndarray:
        return self._scale * self._mix(z)

    def gradient(self, gradient: np.ndarray) -> np.ndarray:
        return self._mix(self._scale * gradient)


def enough(problem: Problem) -> float:
    """Return a floor on the tolerance. In a large table, the last digits are not worth a pass."""
    return min(3e-12 * len(problem.table.counts) * problem.layout.size, 0.01)


def maximize_pseudolikelihood(
    problem: Problem, start: np.ndarray, tolerance: float = TIGHT
) -> tuple[np.ndarray, bool]:
    """Fit a table without missing cells."""
    layout = problem.layout
    objective = partial(Pseudolikelihood(problem.table, problem.threads), layout)
    dense = layout.size > 0.45 * layout.n_units**2 and not problem.lasso.any()
    whitener = _Regressions(problem) if dense else None
    return maximize(problem, objective, start, max(tolerance, enough(problem)), whitener=whitener)
