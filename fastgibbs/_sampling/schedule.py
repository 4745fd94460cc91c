"""Annealing schedules: a beta for each sweep."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastgibbs._checks import check_beta
from fastgibbs._models import Model, low_value, matrix_of, parameters
from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.scales import field_moments

_STAGES = 200  # each ends with a look at the energies, which costs about as much as a sweep
_HOT, _COLD = 2.0, 10.0  # beta times a unit's typical field; glasses freeze at about 2
_QUENCH = 0.05  # the share of the sweeps that goes below the cold end


def check_betas(betas: ArrayLike) -> np.ndarray:
    """Return a user's schedule as float64."""
    array = np.array(as_numbers(betas, "betas"), dtype=np.float64)
    if array.ndim != 1 or not array.size:
        raise ValueError(
            f"betas must be a list of inverse temperatures from hot to cold, such as [0.1, 5], "
            f"got shape {array.shape}"
        )
    check_beta(array.min())
    check_beta(array.max())
    return array


def default_sweeps(model: Model) -> int:
    """Return 10,000 sweeps, or more where that many take under a second."""
    return int(np.clip(2e8 / (matrix_of(model).size + model.n_units), 10_000, 50_000))


def stages(
    model: Model, betas: np.ndarray | None, n_sweeps: int, at_once: int
) -> Iterator[Iterator[tuple[float, int]]]:
    """Cut a run into stages, each a series of (beta, at most `at_once` sweeps).

    A user's `betas` are followed sweep by sweep. The default has one beta for a stage.
    """
    n_stages = min(n_sweeps, _STAGES)
    cuts = pairwise(n_sweeps * k // n_stages for k in range(n_stages + 1))
    if betas is None:
        for beta, (a, b) in zip(default_betas(model, n_stages), cuts, strict=True):
            yield ((beta, min(at_once, b - sweep)) for sweep in range(a, b, at_once))
    else:
        knots = np.linspace(0, n_sweeps - 1, len(betas))
        for a, b in cuts:
            yield ((float(np.interp(sweep, knots, betas)), 1) for sweep in range(a, b))


def default_betas(model: Model, n_levels: int) -> np.ndarray:
    """Return levels that scale inversely with the model's energies.

    They rise geometrically from where the most strongly coupled units still flip freely to where
    the weakly coupled ones have frozen. A short quench then freezes the smallest terms too.
    """
    mean, variance = field_moments(model)
    fields = np.sqrt(mean**2 + variance)
    if not fields.any():
        return np.ones(n_levels)
    weak, strong = np.quantile(fields[fields > 0], [0.1, 0.9])
    hot, cold = _HOT / strong, _COLD / weak
    frozen = np.clip(np.log(1e3 * model.n_units) / _smallest_term(model), 2 * cold, 1e6 * cold)
    positions = np.linspace(1, 0, n_levels)[::-1]  # a single level is the coldest
    betas = np.exp(np.interp(positions, [0, 1 - _QUENCH, 1], np.log([hot, cold, frozen])))
    return np.minimum(betas, 1e30)


def _smallest_term(model: Model) -> float:
    """Return the least energy that one coupling or bias adds to a flip."""
    smallest = np.inf
    for array in parameters(model).values():
        if np.ndim(array):
            sizes = np.abs(array.data if sparse.issparse(array) else array)
            smallest = sizes.min(initial=smallest, where=sizes > 0)
    return float(smallest * (1 - low_value(model)))
