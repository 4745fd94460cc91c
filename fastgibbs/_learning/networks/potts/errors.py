"""The variances of a Potts model's parameters, in the zero-sum gauge."""

import numpy as np

from fastgibbs._learning.networks import errors
from fastgibbs._learning.networks.potts.layout import BlockLayout
from fastgibbs._learning.networks.potts.problem import PottsProblem


def are_affordable(problem: PottsProblem) -> bool:
    """Tell whether errors are computed. Under a lasso, the gauge itself depends on the data."""
    return problem.layout.size <= errors.MAX_PARAMETERS and not problem.has_lasso


def invert(problem: PottsProblem, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how the parameters follow the score, and the information's own variances."""
    basis = problem.layout.zero_sum_basis()
    inner = basis.T @ (information + np.diag(problem.ridge + errors.JITTER)) @ basis
    influence = basis @ np.linalg.inv(inner) @ basis.T
    return influence, influence.diagonal().copy()


def softmax_residuals(layout: BlockLayout, theta: np.ndarray) -> errors.Residuals:
    """Return the part of the sandwich that each unit's own regression gives."""
    coding, (couplings, field), regressions = layout.coding, layout.split(theta), []
    for unit in range(coding.n_units):
        leads, follows = coding.unit_of[layout.i] == unit, coding.unit_of[layout.j] == unit
        k = np.flatnonzero(leads | follows)
        own = np.where(leads, layout.i, layout.j)[k]
        regressions.append((k, own, layout.i[k] + layout.j[k] - own))

    def residuals(x: np.ndarray, counts: np.ndarray, slope: np.ndarray) -> np.ndarray:
        p = coding.softmax(x.T @ couplings + field)[0].T
        for parameters, own, others in regressions:
            inputs = np.where((own == others)[:, None], 1.0, x[others]) * np.sqrt(counts / 2)
            design = inputs * p[own]
            curvature = (design @ inputs.T) * (own == own[:, None]) - design @ design.T
            slope[np.ix_(parameters, parameters)] += curvature
        return (x - p) / 2

    return residuals
