"""Half the sum, over rows and units, of each unit's log-probability given the rest of its row.

Every coupling is in two of the terms. The half puts its gradient and curvature, where couplings
are weak, on the likelihood's scale, so that a penalty means the same under both.
"""

import numpy as np

from fastgibbs._kernels.learning.pseudolikelihood import PANEL, Terms, add_conditionals
from fastgibbs._networks.counting import distinct
from fastgibbs._networks.layout import Layout
from fastgibbs._networks.table import Table
from fastgibbs._trace.statistics import as_words

_WORDS_AT_ONCE = 2**22  # a panel takes about 0.1 s over these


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
