"""Choosing a sparse graph by the extended BIC (Chen and Chen 2008) of the pseudolikelihood.

A falling lasso penalty proposes graphs, and each is judged by its refit without that penalty. A
lasso lets an absent edge in where it can make up for the shrinking of others, so the best graph
then loses every edge that is not worth its price.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastgibbs._checks import derive_seed
from fastgibbs._learning.networks.binary.problem import BinaryProblem
from fastgibbs._learning.networks.binary.pseudolikelihood import Pseudolikelihood
from fastgibbs._learning.networks.methods import (
    Solution,
    by_pseudolikelihood,
    pseudolikelihood_estimate,
)
from fastgibbs._learning.networks.optimizer import LOOSE, maximize
from fastgibbs._learning.networks.rows import CountedRows
from fastgibbs._learning.networks.stochastic import excess_weight

_RATIO = 0.7  # of one penalty to the last
_PATIENCE = 2  # larger graphs to try after the best
_LOWEST = 0.5  # penalty, in units of a correlation's sampling noise


class Selection(NamedTuple):
    """The graph that was chosen."""

    problem: BinaryProblem  # in the parameters of that graph
    solution: Solution  # by pseudolikelihood
    penalties: list[float]  # all that were tried
    penalty: float


def select(problem: BinaryProblem, l1: float | None, gamma: float, seed: int) -> Selection:
    """Choose the edges, at the given penalty on standardized couplings or else at the best one."""
    rows = problem.rows
    index = problem.index
    objective = Pseudolikelihood(_completed(problem, seed), problem.threads)
    scales = problem.noise() * np.sqrt(rows.total) * index.is_edge

    def lasso(penalty: float, start: np.ndarray) -> np.ndarray:
        penalized = replace(problem, lasso=penalty * scales)
        return maximize(penalized, partial(objective, index), start, LOOSE)[0]

    theta = problem.independent()
    if l1 is not None:
        theta = lasso(l1, theta)
        kept = (theta != 0) | ~index.is_edge
        chosen = problem.keep(kept)
        return Selection(chosen, by_pseudolikelihood(chosen, theta[kept], seed), [l1], l1)

    # What an edge must save in deviance.
    price = np.log(max(rows.total, 2)) + 2 * gamma * np.log(max(1, index.n_edges))
    seen = (index.flat(rows.seen) / rows.total).mean()  # completed cells add no evidence
    slopes = np.abs(problem.centred(objective(index, theta)[1]))
    penalties = [float((slopes[index.is_edge] / scales[index.is_edge]).max(initial=0))]
    best = _Candidate(np.inf, theta, 0.0)
    refit = theta
    kept = np.zeros(0, bool)
    n_worse = 0
    while True:
        proposed = (theta != 0) | ~index.is_edge
        if not np.array_equal(proposed, kept):
            kept = proposed
            part = problem.keep(kept)
            start = np.where(refit != 0, refit, theta)[kept]
            refit = np.zeros(index.size)
            refit[kept] = maximize(part, partial(objective, part.index), start, LOOSE)[0]
            ebic = price * kept.sum() - 2 * seen * objective(index, refit)[0]
            n_worse += 1
            if ebic < best.ebic:
                best = _Candidate(ebic, refit, penalties[-1])
                n_worse = 0
        if n_worse >= _PATIENCE or penalties[-1] * _RATIO < _LOWEST / np.sqrt(rows.total):
            break
        penalties.append(penalties[-1] * _RATIO)
        theta = lasso(penalties[-1], theta)
    return Selection(*_prune(problem, best.refit, price, seed), penalties, best.penalty)


class _Candidate(NamedTuple):
    ebic: float
    refit: np.ndarray
    penalty: float


def _completed(problem: BinaryProblem, seed: int) -> CountedRows:
    """Return the rows, with any missing cells drawn from a fit of all edges."""
    if not problem.rows.incomplete.any():
        return problem.rows
    excess = excess_weight(problem.rows)
    problem = problem.lightened(excess)
    start = problem.independent()
    dense, _, completer = pseudolikelihood_estimate(problem, start, derive_seed(seed, "dense"))
    rows = completer.completed(problem.index.model(dense))
    return replace(rows, counts=rows.counts * excess)


def _prune(
    problem: BinaryProblem, theta: np.ndarray, price: float, seed: int
) -> tuple[BinaryProblem, Solution]:
    """Drop the edges whose squared z is below the price, the weakest at each unit first."""
    kept = (theta != 0) | ~problem.index.is_edge
    start = theta[kept]
    while True:
        problem = problem.keep(kept)
        index = problem.index
        solution = by_pseudolikelihood(problem, start, seed)
        worth = problem.user_parameters(solution.theta) ** 2 / solution.variances
        worth[: index.n_units] = np.inf
        # Beside an empty cell, z understates the evidence without limit.
        worth[index.n_units :][problem.has_empty_cell()] = np.inf
        weakest = np.full(index.n_units, np.inf)
        for ends in index.i, index.j:
            np.minimum.at(weakest, ends, worth)
        is_weakest = worth <= np.minimum(weakest[index.i], weakest[index.j])
        dropped = is_weakest & (worth < price)
        if not dropped.any():
            return problem, solution
        kept = ~dropped
        start = (solution.theta - problem.uncentred(solution.theta * dropped))[kept]
