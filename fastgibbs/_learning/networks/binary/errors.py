"""What the errors of binary units need: the user's coding, and logistic regressions."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastgibbs._learning.networks.counting import (
    blocks,
    plane_products,
    planes_of,
    spread_evenly,
    unpacked,
)
from fastgibbs._learning.networks.errors import JITTER
from fastgibbs._learning.networks.index import PairIndex
from fastgibbs._learning.networks.problem import NetworkProblem, Residuals
from fastgibbs._learning.networks.rows import CountedRows

_REGRESSION_ROWS = 2**14
_FIELDS_AT_ONCE = 2**23


def to_user_coding(problem: NetworkProblem[PairIndex]) -> sparse.csr_array:
    """Return the matrix that turns 0/1 parameters into the user's: J = W/4, h = b/2 + sum J."""
    index = problem.index
    if problem.weight_per_coupling == 1:
        return sparse.eye_array(index.size, format="csr")
    edges = np.flatnonzero(index.is_edge)
    rows = np.concatenate([np.arange(index.size), index.first, index.second])
    columns = np.concatenate([np.arange(index.size), edges, edges])
    return sparse.csr_array((np.where(columns < index.n_units, 0.5, 0.25), (rows, columns)))


def logistic_residuals(index: PairIndex, theta: np.ndarray) -> Residuals:
    """Return the part of the sandwich that each unit's own regression gives."""
    from scipy.special import expit

    weights, bias = index.split(theta)
    regressions = index.by_unit()

    def residuals(x: np.ndarray, counts: np.ndarray, slope: np.ndarray | None) -> np.ndarray:
        p = expit(weights @ x + bias[:, None])
        if slope is None:
            return (x - p) / 2
        roots = np.sqrt(p * (1 - p) * counts / 2)
        for unit, (parameters, others) in enumerate(regressions):
            design = x[others] * roots[unit]
            design[0] = roots[unit]
            slope[np.ix_(parameters, parameters)] += design @ design.T
        return (x - p) / 2

    return residuals


def conditional_variances(
    problem: NetworkProblem[PairIndex], theta: np.ndarray, completed: CountedRows
) -> np.ndarray:
    """Return variances from each unit's own logistic regression on its neighbours.

    A coupling gets the mean precision of its two regressions, as if the second added nothing to
    the first. Rows are picked in proportion to their weights in a regression, and then counted.
    """
    from scipy.linalg import lapack

    index = problem.index
    regressions = index.by_unit()
    to_user = to_user_coding(problem)
    precisions = np.zeros(index.size)
    n_picked = max(_REGRESSION_ROWS, 64 * (index.n_units // 2))
    for unit, shares in enumerate(_regression_weights(index, theta, completed)):
        parameters, others = regressions[unit]
        picked = completed.on.take(spread_evenly(shares, n_picked), axis=0)
        planes = planes_of(picked, index.n_units)[others]
        planes[0] = ~np.uint64(0)  # the bias multiplies 1
        information = plane_products(planes, problem.threads) * (shares.sum() / n_picked)
        diagonal = slice(None, None, len(others) + 1)
        information.flat[diagonal] *= 1 + 1e-11  # positive definite, despite rounding
        information.flat[diagonal] += problem.ridge[parameters] + JITTER
        root = lapack.dtrtri(lapack.dpotrf(information.T, lower=True)[0], lower=True)[0]
        field = to_user[[unit]][:, parameters].toarray()[0]
        precisions[unit] = 1 / np.square(root @ field).sum()
        weight_variances = np.square(root).sum(axis=0)[1:]
        precisions[parameters[1:]] += problem.weight_per_coupling**2 / 2 / weight_variances
        problem.tick()
    rows = problem.rows
    return 1 / (precisions * np.maximum(index.flat(rows.seen) / rows.total, 1 / len(rows)))


def _regression_weights(
    index: PairIndex, theta: np.ndarray, rows: CountedRows
) -> Iterator[np.ndarray]:
    """Yield, for each unit, ``count * p * (1 - p)`` of every row."""
    n = index.n_units
    weights, bias = index.split(theta.astype(np.float32))
    n_groups = min(n, -(-n * len(rows) // _FIELDS_AT_ONCE))
    for units in np.array_split(np.arange(n), n_groups):
        variances = np.empty((len(units), len(rows)), np.float32)
        for block in blocks(len(rows), n):
            fields = weights[units] @ unpacked(rows.on[block], n).astype(np.float32).T
            odds = np.exp(-np.abs(fields + bias[units, None]).clip(max=60))
            variances[:, block] = odds / (1 + odds) ** 2
        yield from (of_unit * rows.counts for of_unit in variances)
