"""The ways to fit a Potts model. Each finds its parameters, and then any variances."""

from functools import partial

import numpy as np

from fastgibbs._learning.networks import errors
from fastgibbs._learning.networks.methods import (
    Fit,
    doubts_of,
    pseudolikelihood_estimate,
    sampled_information,
)
from fastgibbs._learning.networks.potts.errors import are_affordable, invert, softmax_residuals
from fastgibbs._learning.networks.potts.persistent import PersistentLikelihood
from fastgibbs._learning.networks.potts.problem import PottsProblem
from fastgibbs._learning.networks.potts.pseudolikelihood import (
    PottsCompletion,
    PottsPseudolikelihood,
)
from fastgibbs._learning.networks.potts.summed import SummedPotts
from fastgibbs._learning.networks.problem import TIGHT, maximize
from fastgibbs._learning.networks.pseudolikelihood import enough

_NO_VARIANCES = np.zeros(0)


def _of_whole_rows(problem: PottsProblem, start: np.ndarray) -> tuple[np.ndarray, bool]:
    objective = partial(PottsPseudolikelihood(problem.table, problem.threads), problem.layout)
    return maximize(problem, objective, start, max(TIGHT, enough(problem)))


def by_pseudolikelihood(problem: PottsProblem, seed: int) -> Fit:
    """Maximize the pseudolikelihood, with missing cells sampled."""
    sampled = PottsCompletion(problem, seed)
    theta, doubts = pseudolikelihood_estimate(sampled, problem.independent(), _of_whole_rows)
    if not are_affordable(problem):
        return Fit(theta, _NO_VARIANCES, "none", doubts, bool(sampled.chains))
    variances = errors.sandwich_variances(
        problem, theta, sampled.completer, softmax_residuals, invert
    )
    return Fit(theta, variances, "sandwich", doubts, bool(sampled.chains))


def by_summed_likelihood(problem: PottsProblem, seed: int) -> Fit:
    """Maximize the exact likelihood."""
    objective = SummedPotts(problem)
    theta, reached = maximize(problem, objective, problem.independent())
    if not are_affordable(problem):
        return Fit(theta, _NO_VARIANCES, "none", doubts_of(reached))
    return Fit(theta, invert(problem, objective.curvature(theta))[1], "fisher", doubts_of(reached))


def by_sampled_likelihood(problem: PottsProblem, seed: int) -> Fit:
    """Match the moments of persistent chains to the data's."""
    sampled = PersistentLikelihood(problem, seed)
    theta, doubts = sampled.run(problem.independent())
    if not are_affordable(problem):
        return Fit(theta, _NO_VARIANCES, "none", doubts, True)
    information = sampled_information(sampled, theta, problem, slice(None))
    return Fit(theta, invert(problem, information)[1], "fisher", doubts, True)
