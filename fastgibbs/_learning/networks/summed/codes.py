"""Sums over the missing cells of categorical units, from a list of all completions."""

import numpy as np
from scipy import sparse

from fastgibbs._learning.networks.index import BlockIndex
from fastgibbs._learning.networks.rows import CountedRows
from fastgibbs._learning.networks.summed.completions import MAX_LOG2_TERMS, Completions


class CodeCompletions(Completions[BlockIndex]):
    """The statistics form a sparse (completion, parameter) matrix of ones. A term is such a one."""

    max_terms = 2**26
    max_terms_means = "one for each unit and edge in each state"

    def __init__(self, index: BlockIndex, rows: CountedRows, threads: int | None) -> None:
        radices = _radices(rows)
        self._counts = rows.counts
        self._sizes = radices.prod(axis=0)  # the number of completions of each row
        self._firsts = self._sizes.cumsum() - self._sizes
        row_of = np.repeat(np.arange(len(rows)), self._sizes)
        number = np.arange(len(row_of)) - self._firsts[row_of]

        # The parameters that each completion multiplies by 1. The units' entries begin as codes.
        n_units = index.n_units
        columns = np.empty((len(row_of), n_units + index.n_edges), np.int32)
        for unit in range(n_units):
            number, digit = np.divmod(number, radices[unit, row_of])
            columns[:, unit] = rows.codes[unit, row_of] + digit
        for edge, (i, j) in enumerate(zip(index.first, index.second, strict=True)):
            within = columns[:, i] * index.coding.n_states[j] + columns[:, j]
            columns[:, n_units + edge] = index.offsets[edge] + within
        columns[:, :n_units] += index.coding.starts[:-1]
        ends = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
        parts = np.ones(columns.size), columns.ravel(), ends
        self._ones = sparse.csr_array(parts, shape=(len(row_of), index.size))

    @staticmethod
    def n_terms(index: BlockIndex, rows: CountedRows) -> float:
        sizes = np.exp2(np.log2(_radices(rows)).sum(axis=0).clip(max=MAX_LOG2_TERMS))
        return float(sizes.sum() * (index.n_units + index.n_edges))

    def sums(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = np.empty((len(thetas), len(self._counts)))
        expected = np.empty(thetas.shape)
        for model, theta in enumerate(thetas):
            logs[model], shares = self._softmax(theta)
            expected[model] = (shares * self._counts.repeat(self._sizes)) @ self._ones
        return logs, expected

    def covariance(self, theta: np.ndarray) -> np.ndarray:
        shares = self._softmax(theta)[1]
        ends = np.append(self._firsts, len(shares))
        means = sparse.csr_array((shares, np.arange(len(shares)), ends)) @ self._ones
        weighted = sparse.diags_array(shares * self._counts.repeat(self._sizes)) @ self._ones
        squared_means = means.T @ sparse.diags_array(self._counts) @ means
        return (self._ones.T @ weighted - squared_means).toarray()

    def _softmax(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's log total weight, and each completion's share of it."""
        scores = self._ones @ theta
        tops = np.maximum.reduceat(scores, self._firsts)
        weights = np.exp(scores - tops.repeat(self._sizes))
        totals = np.add.reduceat(weights, self._firsts)
        return tops + np.log(totals), weights / totals.repeat(self._sizes)


def _radices(rows: CountedRows) -> np.ndarray:
    """Return the number of ways to fill in each (unit, row) cell."""
    return np.where(rows.holes(), rows.coding.n_states[:, None], 1)
