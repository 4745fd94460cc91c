"""The ways to fit a given graph. Each finds its parameters, and then their variances."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._checks import derive_seed
from fastgibbs._learning.networks import errors
from fastgibbs._learning.networks.problem import LOOSE, Problem, maximize
from fastgibbs._learning.networks.pseudolikelihood import maximize_pseudolikelihood
from fastgibbs._learning.networks.simulation import GIBBS_THEN_TEMPERING, Options
from fastgibbs._learning.networks.stochastic import SampledLikelihood, StochasticFit
from fastgibbs._learning.networks.summed import SummedLikelihood, curvature
from fastgibbs._sampling.trace import MixingWarning

_FISHER_ROWS = 100  # for each parameter; the inverse is then 1% too large


class Fit(NamedTuple):
    """Parameters of the 0/1 model, with variances in the user's coding."""

    theta: np.ndarray
    variances: np.ndarray
    errors: str  # what kind of variances they are
    doubts: list[str]
    sampled: bool = False  # whether random numbers went into it


def _support(problem: Problem, theta: np.ndarray) -> tuple[Problem, np.ndarray]:
    """Return the problem without the couplings that a lasso set to 0, and a mask of the rest."""
    kept = (theta != 0) | (problem.lasso == 0)
    return problem.keep(kept), kept


def _scatter(kept: np.ndarray, variances: np.ndarray) -> np.ndarray:
    result = np.zeros(len(kept))
    result[kept] = np.where(variances > 0, variances, np.inf)
    return result


def doubts_of(reached: bool) -> list[str]:
    """Return what speaks against an optimizer's result."""
    return [] if reached else ["the optimizer stopped short of the maximum"]


def warn_of(doubts: list[str], stacklevel: int) -> None:
    """Warn that a fit has not converged, if anything speaks against it."""
    if doubts:
        message = f"the fit has not converged: {'; '.join(doubts)}"
        warnings.warn(message, MixingWarning, stacklevel + 1)


def pseudolikelihood_estimate(
    sampled: StochasticFit, start: np.ndarray, of_whole_rows: Any = maximize_pseudolikelihood
) -> tuple[np.ndarray, list[str]]:
    """Return the maximum of the pseudolikelihood, and the reasons to doubt it."""
    problem = sampled.problem
    if sampled.chains:
        return sampled.run(start)
    theta, reached = of_whole_rows(problem, start)
    return theta, doubts_of(reached)


def by_pseudolikelihood(problem: Problem, start: np.ndarray, seed: int) -> Fit:
    """Maximize the pseudolikelihood, with missing cells sampled."""
    sampled = StochasticFit(problem, seed)
    theta, doubts = pseudolikelihood_estimate(sampled, start)
    active, kept = _support(problem, theta)
    if errors.sandwich_is_affordable(active):
        variances = errors.sandwich_variances(active, theta[kept], sampled.completer)
        return Fit(theta, _scatter(kept, variances), "sandwich", doubts, bool(sampled.chains))
    return _with_conditional_errors(sampled, theta, doubts)


def _with_conditional_errors(sampled: StochasticFit, theta: np.ndarray, doubts: list[str]) -> Fit:
    active, kept = _support(sampled.problem, theta)
    completed = sampled.completer.table(sampled.problem.layout.model(theta))
    variances = errors.conditional_variances(active, theta[kept], completed)
    return Fit(theta, _scatter(kept, variances), "conditional", doubts, bool(sampled.chains))


def by_summed_likelihood(problem: Problem, start: np.ndarray, seed: int) -> Fit:
    """Maximize the exact likelihood."""
    objective = SummedLikelihood(problem.table, problem.layout, problem.threads)
    theta, reached = maximize(problem, objective, start)
    active, kept = _support(problem, theta)
    objective = SummedLikelihood(active.table, active.layout, active.threads)
    variances = errors.fisher_variances(active, curvature(objective, theta[kept]))
    return Fit(theta, _scatter(kept, variances), "fisher", doubts_of(reached))


def rough_estimate(
    problem: Problem, start: np.ndarray, seed: int, options: Options = GIBBS_THEN_TEMPERING
) -> np.ndarray:
    """Return parameters near the maximum of the pseudolikelihood."""
    if problem.table.incomplete.any():
        return StochasticFit(problem, seed, options).run(start, n_windows=3)[0]
    return maximize_pseudolikelihood(problem, start, LOOSE)[0]


def by_sampled_likelihood(problem: Problem, start: np.ndarray, seed: int) -> Fit:
    """Match the moments of sampled rows to the data's, from the pseudolikelihood's fit."""
    sampled = SampledLikelihood(problem, seed)
    theta, doubts = sampled.run(rough_estimate(problem, start, derive_seed(seed, "rough")))
    active, kept = _support(problem, theta)
    if active.layout.size > errors.MAX_PARAMETERS:
        return _with_conditional_errors(sampled, theta, doubts)
    information = sampled_information(sampled, theta, active, kept)
    variances = errors.fisher_variances(active, information)
    return Fit(theta, _scatter(kept, variances), "fisher", doubts, True)


def sampled_information(sampled: Any, theta: np.ndarray, active: Problem, kept: Any) -> np.ndarray:
    """Return the observed information of the `kept` parameters, from rows that a fit draws."""
    total = active.table.total
    rows = sampled.draw(theta, max(_FISHER_ROWS * active.layout.size, 8 * total, 2**16))
    information = total * errors.covariance_of(active.layout, rows, active.threads)
    return information - errors.lost_information(active, theta[kept], sampled.completer)
