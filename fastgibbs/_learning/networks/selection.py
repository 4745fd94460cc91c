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
from fastgibbs._learning.networks.degenerate import has_empty_cell
from fastgibbs._learning.networks.errors import own_coding
from fastgibbs._learning.networks.methods import Fit, by_pseudolikelihood, pseudolikelihood_estimate
from fastgibbs._learning.networks.problem import LOOSE, Problem, maximize
from fastgibbs._learning.networks.pseudolikelihood import Pseudolikelihood
from fastgibbs._learning.networks.stochastic import StochasticFit

_RATIO = 0.7  # of one penalty to the last
_PATIENCE = 2  # larger graphs to try after the best
_LOWEST = 0.5  # penalty, in units of a correlation's sampling noise


class Selection(NamedTuple):
    """The graph that was chosen."""

    kept: np.ndarray  # a mask of the parameters
    fit: Fit  # by pseudolikelihood, of those parameters
    penalties: list[float]  # all that were tried
    penalty: float


def select(problem: Problem, l1: float | None, gamma: float, seed: int) -> Selection:
    """Choose the edges, at the given penalty on standardized couplings or else at the best one."""
    table, layout = problem.table, problem.layout
    n_pairs = max(1, layout.size - layout.n_units)
    price = np.log(max(table.total, 2)) + 2 * gamma * np.log(n_pairs)  # of an edge, in deviance
    completed = table
    if table.incomplete.any():
        sampled = StochasticFit(problem, derive_seed(seed, "dense"))
        dense = pseudolikelihood_estimate(sampled, problem.independent())[0]
        completed = sampled.completer.table(layout.model(dense))
    objective = Pseudolikelihood(completed, problem.threads)
    scales = problem.noise() * np.sqrt(table.total) * layout.is_edge

    def lasso(penalty: float, start: np.ndarray) -> np.ndarray:
        penalized = replace(problem, lasso=penalty * scales)
        return maximize(penalized, partial(objective, layout), start, LOOSE)[0]

    theta = problem.independent()
    if l1 is not None:
        theta = lasso(l1, theta)
        kept = (theta != 0) | ~layout.is_edge
        return Selection(kept, by_pseudolikelihood(problem.keep(kept), theta[kept], seed), [l1], l1)

    slopes = np.abs(problem.centred(objective(layout, theta)[1]))
    penalties = [float((slopes[layout.is_edge] / scales[layout.is_edge]).max(initial=0))]
    seen = layout.flat(table.seen).mean()  # completed cells add no evidence
    best, refit, kept, misses = (np.inf, theta, 0.0), theta, np.zeros(0), 0
    while True:
        if not np.array_equal(kept, kept := (theta != 0) | ~layout.is_edge):
            part = problem.keep(kept)
            start, refit = np.where(refit != 0, refit, theta)[kept], np.zeros(layout.size)
            refit[kept] = maximize(part, partial(objective, part.layout), start, LOOSE)[0]
            ebic = price * kept.sum() - 2 * seen * objective(layout, refit)[0]
            best, misses = (
                ((ebic, refit, penalties[-1]), 0) if ebic < best[0] else (best, misses + 1)
            )
        if misses >= _PATIENCE or penalties[-1] * _RATIO < _LOWEST / np.sqrt(table.total):
            break
        penalties.append(penalties[-1] * _RATIO)
        theta = lasso(penalties[-1], theta)
    return Selection(*_prune(problem, best[1], price, seed), penalties, best[2])


def _prune(problem: Problem, theta: np.ndarray, price: float, seed: int) -> tuple[np.ndarray, Fit]:
    """Drop the edges whose squared z is below the price, the weakest at each unit first."""
    kept = (theta != 0) | ~problem.layout.is_edge
    start = theta[kept]
    while True:
        part = problem.keep(kept)
        fit, layout = by_pseudolikelihood(part, start, seed), part.layout
        worth = (own_coding(layout, part.table.spins) @ fit.theta) ** 2 / fit.variances
        # Beside an empty cell, z understates the evidence without limit.
        worth[~layout.is_edge | has_empty_cell(part.table, layout)] = np.inf
        weakest = np.full(layout.n_units, np.inf)
        for ends in layout.i, layout.j:
            np.minimum.at(weakest, ends, worth)
        first = worth <= np.minimum(weakest[layout.i], weakest[layout.j])
        drop = first & (worth < price)
        if not drop.any():
            return kept, fit
        start = (fit.theta - part.uncentred(fit.theta * drop))[~drop]
        kept[np.flatnonzero(kept)[drop]] = False
