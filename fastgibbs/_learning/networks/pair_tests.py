"""A test for each pair of categorical columns: are they independent, given all the others?

If they are, the residuals of their two regressions on the others are uncorrelated. The sums of the
residuals' products make a score test, whose size an error in either regression alone does not
change (Shah and Peters 2020). Each regression takes the model's clear couplings, but for the
partner's, and then least squares on the other columns, whose loss of degrees of freedom is known.
Where the rows are too few for all of them, it takes those most strongly coupled to the pair.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastgibbs._checks import check_memory
from fastgibbs._learning.networks.counting import blocks, unpacked
from fastgibbs._learning.networks.linear import inverse_root
from fastgibbs._learning.networks.rows import CountedRows
from fastgibbs._learning.networks.simulation import GIBBS_THEN_TEMPERING, Completer
from fastgibbs._models import Coding, Potts

_ROWS_PER_INPUT = 3
_MAX_COVARIANCE = 400  # degrees of freedom
_CLEAR = 4.0  # a block's strength over its noise. Many noisy blocks would overfit the residuals.
_JITTER = 1e-10  # of a matrix's trace, since columns may be copies of each other
_OBSERVED_SHARE = 1 / 3  # of a variance; it makes the statistic a deviance to third order


class PairTest(NamedTuple):
    """Two columns, and the test of their independence given the rest."""

    first: str
    second: str
    score: float  # -log10(p_value), which does not underflow
    chi_squared: float
    df: int
    p_value: float


def pair_tests(
    model: Potts,
    graph: np.ndarray,
    names: list[str],
    rows: CountedRows,
    seed: int,
    threads: int | None,
) -> list[PairTest]:
    """Test the edges of a model that was fitted to the rows, and return the surest first."""
    n_bits = rows.coding.n_bits
    n_bytes = 48 * n_bits * (len(rows) + n_bits)
    check_memory(n_bytes, f"the tests of {n_bits:,} states", "use fewer rows or columns")
    regressions = _Regressions(model, rows, seed, threads)
    tests = []
    for i, j in np.argwhere(np.triu(graph)):
        statistic, df = regressions.test(i, j)
        log_p = _log_tail(statistic, df)
        score = abs(log_p) / float(np.log(10))
        tests.append(PairTest(names[i], names[j], score, statistic, df, float(np.exp(log_p))))
    return sorted(tests, key=lambda test: -test.score)


class _Residuals(NamedTuple):
    """Of one column, for all its states but the last."""

    values: np.ndarray  # (state, row)
    p: np.ndarray  # (state, row)
    root: np.ndarray  # the Cholesky factor of the sum of the values' products
    rescale: np.ndarray  # makes the covariances that p implies add up to that sum

    def covariances(self, rows: slice) -> np.ndarray:
        """Return the (state, state, row) covariances."""
        p = self.p[:, rows]
        implied = p * (np.eye(len(p))[..., None] - p[:, None])
        return self.rescale @ np.tensordot(self.rescale, implied, 1)


class _Regressions:
    """The rows, with any missing cells drawn from the model, and the sums that all pairs share."""

    def __init__(self, model: Potts, rows: CountedRows, seed: int, threads: int | None) -> None:
        coding = rows.coding
        rows = rows.take(np.argsort(rows.incomplete, kind="stable"))  # as `Completer` orders them
        single = replace(rows, counts=np.ones(len(rows)))
        completer = Completer(single, 1, GIBBS_THEN_TEMPERING, seed, threads)
        for chains in completer.chains:
            chains.tune(model)
        self._x = unpacked(completer.completed_once(model).on, coding.n_bits).T.astype(float, "C")
        self._is_seen = ~rows.holes()
        self._counts = rows.counts
        self._n_rows = float(np.maximum(rows.counts, 1).sum())
        is_shown = self._x.any(axis=1)
        self._bits = [
            np.flatnonzero(is_shown & (coding.unit_of == k)) for k in range(model.n_units)
        ]
        self._n_free = np.array([len(bits) - 1 for bits in self._bits])

        means = self._x @ rows.counts / rows.total
        self._centred = self._x - means[:, None]
        self._scatter = (self._centred * rows.counts) @ self._centred.T
        couplings = np.asarray(model.couplings)
        self._mean_fields = model.field + couplings @ means
        self._strengths = rows.total * _block_variances(couplings, means, coding)
        is_clear = self._strengths > _CLEAR * (np.outer(self._n_free, self._n_free) + 3)
        self._couplings = couplings * is_clear[np.ix_(coding.unit_of, coding.unit_of)]

    def test(self, i: int, j: int) -> tuple[float, int]:
        """Return the statistic of two columns, and its degrees of freedom."""
        counts = self._counts * (self._is_seen[i] & self._is_seen[j])
        if not (self._n_free[i] and self._n_free[j] and counts.any()):
            return 0.0, 0
        others = [self._bits[k] for k in self._others(i, j)]
        first, second = self._residuals([self._bits[i], self._bits[j]], others)
        statistic = _statistic(first, second, counts)
        n_inputs = 1 + sum(len(bits) - 1 for bits in others)
        return statistic * (1 - n_inputs / self._n_rows), int(self._n_free[i] * self._n_free[j])

    def _others(self, i: int, j: int) -> np.ndarray:
        """Return the columns that a pair's test holds fixed."""
        order = np.argsort(-np.maximum(self._strengths[i], self._strengths[j]), kind="stable")
        order = order[(order != i) & (order != j)]
        return order[self._n_free[order].cumsum() * _ROWS_PER_INPUT <= self._n_rows]

    def _residuals(self, pair: list[np.ndarray], others: list[np.ndarray]) -> Iterator[_Residuals]:
        """Yield those of each of two columns, given the bits of these and of the others."""
        from scipy.linalg import cho_factor, cho_solve

        counts = self._counts
        none = np.zeros(0, int)
        inputs = np.concatenate([none, *(bits[:-1] for bits in others)])
        lasts = np.concatenate([none, *(bits[-1:].repeat(len(bits) - 1) for bits in others)])
        design = self._centred[inputs]
        scatter = self._scatter[np.ix_(inputs, inputs)]
        scatter += _JITTER * scatter.trace() * np.eye(len(inputs))
        factor = cho_factor(scatter, check_finite=False) if len(inputs) else None
        for own in pair:
            slopes = self._couplings[np.ix_(own, inputs)] - self._couplings[np.ix_(own, lasts)]
            fields = self._mean_fields[own, None] + slopes @ design
            p = np.exp(fields - fields.max(axis=0))
            p /= p.sum(axis=0)
            values = self._x[own] - p
            values -= (values @ counts / counts.sum())[:, None]
            if factor is not None:
                values -= cho_solve(factor, design @ (values * counts).T).T @ design
            # The model says in which rows the residuals are large, and they say how large in all.
            p = p[:-1]
            values = values[:-1]
            jitter = _JITTER * counts.sum()
            root = np.linalg.cholesky((values * counts) @ values.T + jitter * np.eye(len(p)))
            implied = np.diag(p @ counts) - (p * counts) @ p.T
            yield _Residuals(values, p, root, root @ inverse_root(implied, jitter))


def _statistic(first: _Residuals, second: _Residuals, counts: np.ndarray) -> float:
    """Return the squared length of the sums of products, in units of their covariance."""
    sums = (first.values * counts) @ second.values.T
    if sums.size > _MAX_COVARIANCE:  # Take all rows to vary alike, as Pearson's statistic does.
        whitened = np.linalg.solve(second.root, np.linalg.solve(first.root, sums).T)
        return float(np.square(whitened).sum() * counts.sum())
    spread = np.zeros((sums.size, sums.size))
    for rows in blocks(len(counts), max(sums.shape) ** 2):
        products = (first.values[:, None, rows] * second.values[:, rows]).reshape(sums.size, -1)
        spread += _OBSERVED_SHARE * (products * counts[rows]) @ products.T
        weighted = first.covariances(rows) * counts[rows]
        expected = np.tensordot(weighted, second.covariances(rows), (2, 2))
        spread += (1 - _OBSERVED_SHARE) * expected.transpose(0, 2, 1, 3).reshape(spread.shape)
    whitened = inverse_root(spread, _JITTER * (spread.trace() + 1)) @ sums.ravel()
    return float(whitened @ whitened)


def _block_variances(couplings: np.ndarray, means: np.ndarray, coding: Coding) -> np.ndarray:
    """Return the variance of each block's interaction, if its two units were independent."""
    firsts = coding.starts[:-1]
    for _ in range(2):
        couplings = couplings - np.add.reduceat(couplings * means[:, None], firsts)[coding.unit_of]
        couplings = couplings.T
    squares = couplings**2 * np.outer(means, means)
    return np.add.reduceat(np.add.reduceat(squares, firsts), firsts, axis=1)


def _log_tail(statistic: float, df: int) -> float:
    """Return the log of the chi-squared distribution's upper tail, however small that is."""
    from scipy.special import chdtrc, gammaln

    if not df:
        return 0.0
    if (tail := chdtrc(df, statistic)) > 1e-300:
        return float(np.log(tail))
    a = df / 2
    x = statistic / 2
    return float((a - 1) * np.log(x) - x - gammaln(a) - np.log1p((1 - a) / x))
