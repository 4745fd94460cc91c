"""The exact likelihood of a small Potts model, with missing cells summed out.

As for binary units, Z is the sum over the completions of a row with no cell given, whose count
is -N. The statistics of all completions form one sparse matrix of ones.
"""

import numpy as np
from scipy import sparse

from fastgibbs._learning.networks.counting import distinct
from fastgibbs._learning.networks.potts.problem import PottsProblem
from fastgibbs._learning.networks.potts.table import CodeTable

SUMMED_ENTRIES, MAX_ENTRIES = 2**22, 2**26  # of that matrix


def _cases(table: CodeTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (unit, case) codes, each cell's number of completions, and the counts."""
    rest = table.take(table.incomplete)
    rows, counts = distinct(np.hstack([rest.on, rest.missing]), rest.counts)
    holes = np.pad(rest.holes[:, rows], ((0, 0), (0, 1)), constant_values=True)
    codes = np.pad(rest.codes[:, rows], ((0, 0), (0, 1)))
    return (
        codes,
        np.where(holes, table.coding.n_states[:, None], 1),
        np.append(counts, -table.total),
    )


def n_entries(table: CodeTable, n_edges: int) -> float:
    """Return the number of ones in the matrix."""
    sizes = np.exp2(np.log2(_cases(table)[1]).sum(axis=0).clip(max=500))
    return float(sizes.sum() * (table.n_units + n_edges))


class SummedPotts:
    """The objective."""

    def __init__(self, problem: PottsProblem) -> None:
        table, layout, coding = problem.table, problem.layout, problem.table.coding
        whole = table.take(~table.incomplete)
        self._statistics = layout.sums(whole.codes, whole.counts, np.float64)
        given, radices, self._counts = _cases(table)
        self._sizes = radices.prod(axis=0)
        self._firsts = self._sizes.cumsum() - self._sizes
        case = np.repeat(np.arange(len(self._sizes)), self._sizes)
        number = np.arange(len(case)) - self._firsts[case]
        columns = np.empty((len(case), table.n_units + len(layout.first)), np.int32)
        for unit in range(table.n_units):
            number, digit = np.divmod(number, radices[unit, case])
            columns[:, unit] = given[unit, case] + digit
        for edge, (i, j) in enumerate(zip(layout.first, layout.second, strict=True)):
            within = columns[:, i] * coding.n_states[j] + columns[:, j]
            columns[:, table.n_units + edge] = layout.offsets[edge] + within
        columns[:, : table.n_units] += coding.starts[:-1]
        ends = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
        parts = np.ones(columns.size), columns.ravel(), ends
        self._ones = sparse.csr_array(parts, shape=(len(case), layout.size))

    def _softmax(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each case's log total weight, and each completion's share of it."""
        scores = self._ones @ theta
        tops = np.maximum.reduceat(scores, self._firsts)
        weights = np.exp(scores - tops.repeat(self._sizes))
        totals = np.add.reduceat(weights, self._firsts)
        return tops + np.log(totals), weights / totals.repeat(self._sizes)

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        logs, shares = self._softmax(theta)
        value = (logs * self._counts).sum() + (theta * self._statistics).sum()
        gradient = (shares * self._counts.repeat(self._sizes)) @ self._ones + self._statistics
        return value, gradient.astype(theta.dtype)

    def curvature(self, theta: np.ndarray) -> np.ndarray:
        """Return minus the Hessian."""
        shares = self._softmax(theta)[1]
        ends = np.append(self._firsts, len(shares))
        means = sparse.csr_array((shares, np.arange(len(shares)), ends)) @ self._ones
        weighted = sparse.diags_array(shares * self._counts.repeat(self._sizes)) @ self._ones
        between = means.T @ sparse.diags_array(self._counts) @ means
        return (between - self._ones.T @ weighted).toarray()
