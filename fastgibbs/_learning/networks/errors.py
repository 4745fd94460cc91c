"""The variances of fitted parameters, in the user's own coding.

A ridge counts as a normal prior: it adds to the information, and to the spread of the score.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse

from fastgibbs._learning.networks.counting import (
    blocks,
    plane_products,
    planes_of,
    spread_evenly,
    unpacked,
)
from fastgibbs._learning.networks.layout import Layout
from fastgibbs._learning.networks.problem import Problem
from fastgibbs._learning.networks.simulation import Completer
from fastgibbs._learning.networks.table import Table

MAX_PARAMETERS = 2600  # of a full covariance matrix: all pairs of 71 units
_MAX_SANDWICH_WORK = 2e11  # rows x parameters^2: a few seconds
JITTER = 1e-9  # makes a parameter that nothing determines show as a huge error
_REGRESSION_ROWS = 2**14
_ROWS_PER_PARAMETER = 30  # of completions, for the information that missing cells have lost

# From (bit, row) numbers and the rows' counts to half of x - p. It adds to a matrix of curvatures.
Residuals: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def own_coding(layout: Layout, spins: bool) -> sparse.csr_array:
    """Return the matrix that turns 0/1 parameters into the user's: J = W/4, h = b/2 + sum J."""
    (n, i, j), edges = layout, np.flatnonzero(layout.is_edge)
    if not spins:
        return sparse.eye_array(layout.size, format="csr")
    rows = np.concatenate([np.arange(layout.size), i[n:], j[n:]])
    columns = np.concatenate([np.arange(layout.size), edges, edges])
    return sparse.csr_array((np.where(columns < n, 0.5, 0.25), (rows, columns)))


def _influence(problem: Problem, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how the user's parameters follow the score, and the information's own variances."""
    coding = own_coding(problem.layout, problem.table.spins)
    influence = coding @ np.linalg.inv(information + np.diag(problem.ridge + JITTER))
    return influence, coding.multiply(influence).sum(axis=1)


def fisher_variances(problem: Problem, information: np.ndarray) -> np.ndarray:
    """Invert the observed information."""
    return _influence(problem, information)[1]


def covariance_of(layout: Layout, rows: np.ndarray, threads: int | None) -> np.ndarray:
    """Return the covariance of the statistics over packed rows: one row's Fisher information."""
    planes = planes_of(rows, layout.n_bits)
    products = np.zeros((layout.size, layout.size))
    for block in blocks(planes.shape[1], layout.size // 4 + 1):
        products += plane_products(planes[layout.i, block] & planes[layout.j, block], threads)
    products /= len(rows)
    products -= np.outer(products.diagonal(), products.diagonal())
    return products


def _completions(
    problem: Problem, theta: np.ndarray, completer: Completer
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of the incomplete rows, as (copy, row, unit) numbers, and their counts."""
    if not completer.chains:
        return
    layout, counts = problem.layout, completer.rest.counts
    wanted = max(4, _ROWS_PER_PARAMETER * max(layout.size, 500) / len(problem.table.counts))
    copies = completer.copies(layout.model(theta))
    while len(copies) < wanted:
        copies = np.concatenate([copies, completer.copies(layout.model(theta))])
    for block in blocks(len(counts), len(copies) * layout.size):
        yield unpacked(copies[:, block], layout.n_bits).astype(float), counts[block]


def _within_rows(a: np.ndarray, b: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the sum of each row's count times the covariance of a and b over its copies."""
    a = (a - a.mean(axis=0)) * (counts[:, None] / (len(a) - 1))
    return a.reshape(-1, a.shape[-1]).T @ b.reshape(-1, b.shape[-1])


def lost_information(problem: Problem, theta: np.ndarray, completer: Completer) -> np.ndarray:
    """Return the information that the missing cells would have added (Louis 1982)."""
    layout = problem.layout
    lost = np.zeros((layout.size, layout.size))
    for x, counts in _completions(problem, theta, completer):
        statistics = x[..., layout.i] * x[..., layout.j]
        lost += _within_rows(statistics, statistics, counts)
    return lost


def sandwich_is_affordable(problem: Problem) -> bool:
    """Tell whether to form the whole sandwich. Under missing cells, it is worth waiting for."""
    size, table = problem.layout.size, problem.table
    quick = len(table.counts) * size**2 <= _MAX_SANDWICH_WORK
    return size <= MAX_PARAMETERS and bool(quick or table.incomplete.any())


def _logistic_residuals(layout: Layout, theta: np.ndarray) -> Residuals:
    from scipy.special import expit

    (weights, bias), regressions = layout.split(theta), layout.by_unit()

    def residuals(x: np.ndarray, counts: np.ndarray, slope: np.ndarray) -> np.ndarray:
        p = expit(weights @ x + bias[:, None])
        roots = np.sqrt(p * (1 - p) * counts / 2)
        for unit, (parameters, others) in enumerate(regressions):
            design = x[others] * roots[unit]
            design[0] = roots[unit]
            slope[np.ix_(parameters, parameters)] += design @ design.T
        return (x - p) / 2

    return residuals


def sandwich_variances(
    problem: Problem,
    theta: np.ndarray,
    completer: Completer,
    regressions: Callable[..., Residuals] = _logistic_residuals,
    invert: Callable[..., tuple[np.ndarray, np.ndarray]] = _influence,
) -> np.ndarray:
    """Return the diagonal of ``A^-1 B A^-T`` for the pseudolikelihood.

    B is the spread of the rows' scores, and A the slope of their sum. An incomplete row's score is
    a mean over its completions, whose probabilities also follow the parameters.
    """
    layout, whole = problem.layout, completer.whole
    n, i, j, residuals_of = layout.n_bits, layout.i, layout.j, regressions(layout, theta)
    slope, spread = np.zeros((layout.size, layout.size)), np.diag(problem.ridge)

    def scores_of(x: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return (parameter, row) scores of (row, bit) numbers, and add to the slope."""
        x = np.ascontiguousarray(x.T)
        residuals = residuals_of(x, counts, slope)
        scores = residuals[i] * x[j] + residuals[j] * x[i]
        scores[:n] = residuals
        return scores

    for block in blocks(len(whole.counts), layout.size):
        counts = whole.counts[block]
        scores = scores_of(unpacked(whole.on[block], n).astype(float), counts) * np.sqrt(counts)
        spread += scores @ scores.T
    for x, counts in _completions(problem, theta, completer):
        scores = scores_of(x.reshape(-1, n), np.tile(counts / len(x), len(x))).T
        scores = scores.reshape(len(x), len(counts), -1)
        slope -= _within_rows(scores, x[..., i] * x[..., j], counts)
        # Two halves of the copies, so that their noise is not squared.
        first, second = (half.mean(axis=0) for half in np.array_split(scores, 2))
        spread += (first.T * counts) @ second
    influence, plain = invert(problem, slope)
    # Where a regression fits perfectly, its scores vanish and the sandwich claims certainty. No
    # variance is truly below the one that it would have if the regressions were independent.
    return np.maximum(((influence @ spread) * influence).sum(axis=1), plain / 2)


def conditional_variances(problem: Problem, theta: np.ndarray, completed: Table) -> np.ndarray:
    """Return variances from each unit's own logistic regression on its neighbours.

    A coupling gets the mean precision of its two regressions, as if the second added nothing to
    the first. Rows are picked in proportion to their weights in a regression, and then counted.
    """
    from scipy.linalg import lapack

    layout, table, regressions = problem.layout, problem.table, problem.layout.by_unit()
    coding, precisions = own_coding(layout, table.spins), np.zeros(layout.size)
    n, n_picked = layout.n_units, max(_REGRESSION_ROWS, 64 * (layout.n_units // 2))
    for unit, shares in enumerate(_regression_weights(layout, theta, completed)):
        parameters, others = regressions[unit]
        planes = planes_of(completed.on.take(spread_evenly(shares, n_picked), axis=0), n)[others]
        planes[0] = ~np.uint64(0)
        information = plane_products(planes, problem.threads) * (shares.sum() / n_picked)
        information.flat[:: len(others) + 1] *= 1 + 1e-11  # positive definite, despite rounding
        information.flat[:: len(others) + 1] += problem.ridge[parameters] + JITTER
        root = lapack.dtrtri(lapack.dpotrf(information.T, lower=True)[0], lower=True)[0]
        field = coding[[unit]][:, parameters].toarray()[0]
        precisions[unit] = 1 / np.square(root @ field).sum()
        precisions[parameters[1:]] += (8 if table.spins else 0.5) / np.square(root).sum(axis=0)[1:]
        problem.tick()
    return 1 / (precisions * np.maximum(layout.flat(table.seen), 1 / len(table.counts)))


def _regression_weights(layout: Layout, theta: np.ndarray, table: Table) -> Iterator[np.ndarray]:
    """Yield, for each unit, ``count * p * (1 - p)`` of every row."""
    n, n_rows, (weights, bias) = (
        layout.n_units,
        len(table.counts),
        layout.split(theta.astype(np.float32)),
    )
    for units in np.array_split(np.arange(n), min(n, -(-n * n_rows // 2**23))):
        variances = np.empty((len(units), n_rows), np.float32)
        for block in blocks(n_rows, n):
            fields = weights[units] @ unpacked(table.on[block], n).astype(np.float32).T
            odds = np.exp(-np.abs(fields + bias[units, None]).clip(max=60))
            variances[:, block] = odds / (1 + odds) ** 2
        yield from (row * table.counts for row in variances)
