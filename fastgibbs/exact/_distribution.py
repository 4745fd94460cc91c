"""The distribution of a small model."""

import numpy as np
from scipy import sparse

from fastgibbs._checks import check_beta
from fastgibbs._enumeration.quadratic import quadratic
from fastgibbs._enumeration.sums import Enumeration
from fastgibbs._models import RBM, Model, check_model, matrix_of
from fastgibbs.exact._elimination import Elimination
from fastgibbs.exact._layer_sum import LayerSum
from fastgibbs.exact._limits import MAX_LISTED_UNITS, check_summable, likelihood_cost
from fastgibbs.exact._ordering import MAX_WIDTH

_QUICK = 2**22  # terms of a sum that is not worth a plan


def log_partition(model: Model, beta: float = 1.0) -> float:
    """Return ``log Z``, the natural log of the sum of ``exp(-beta E)`` over all states.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
        Up to 30 units, an RBM whose smaller layer has up to 26, or any number on a narrow graph,
        such as a tree or a 20x20 grid.
    beta : float, default 1
        The inverse temperature.

    Returns
    -------
    float

    Examples
    --------
    >>> import fastgibbs as fg
    >>> round(fg.exact.log_partition(fg.Ising.lattice((4, 4)), beta=0.4), 4)
    14.5611
    """
    beta = check_beta(beta)
    if plan := _elimination(check_model(model), beta):
        return plan.log_partition()
    if isinstance(model, RBM):
        return LayerSum(model, beta).log_partition()
    return float(Enumeration(quadratic(model, beta)).log_sums()[0])


def probabilities(model: Model, beta: float = 1.0) -> np.ndarray:
    """Return the probability of every state.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
        Up to 26 units, hidden ones included.
    beta : float, default 1
        The inverse temperature.

    Returns
    -------
    ndarray, shape (2**n_units,)
        Unit i is bit i of a state's index, and a set bit is 1 or +1.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.exact.probabilities(fg.Ising([[0, 1], [1, 0]])).round(3)
    array([0.44, 0.06, 0.06, 0.44])
    """
    beta = check_beta(beta)
    if check_model(model).n_units > MAX_LISTED_UNITS:
        raise ValueError(
            f"probabilities lists 2**n_units states and is limited to {MAX_LISTED_UNITS} units, "
            f"but this model has {model.n_units}; marginals and log_partition reach further"
        )
    weights = Enumeration(quadratic(model, beta)._replace(constant=0.0)).log_weights()
    weights -= weights.max()
    np.exp(weights, out=weights)
    weights /= weights.sum()
    return weights


def marginals(model: Model, beta: float = 1.0) -> np.ndarray:
    """Return the probability that each unit is on, that is, 1 or +1.

    The mean of a spin is twice this, less 1.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
        Up to 30 units, an RBM whose smaller layer has up to 26, or any number on a narrow graph,
        such as a tree or a 20x20 grid.
    beta : float, default 1
        The inverse temperature.

    Returns
    -------
    ndarray, shape (n_units,)
        Visible units come first.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.exact.marginals(fg.Ising([[0, 1], [1, 0]], field=[1, 0])).round(3)
    array([0.881, 0.79 ])
    """
    beta = check_beta(beta)
    if plan := _elimination(check_model(model), beta):
        on = plan.marginals()
    elif isinstance(model, RBM):
        on = np.concatenate(LayerSum(model, beta).moments()[1:])
    else:
        # On 0/1 units a small marginal is a sum of small terms, not a difference of large ones.
        on = Enumeration(quadratic(model.to_boltzmann(), beta)).moments()[0]
    return np.minimum(on, 1.0)


def _elimination(model: Model, beta: float) -> Elimination | None:
    """Return a plan if it beats summing over states. Raise if neither is feasible."""
    if (cost := likelihood_cost(model)) <= _QUICK:
        return None
    matrix = matrix_of(model)
    n_edges = np.count_nonzero(matrix.data if sparse.issparse(matrix) else matrix) / 2
    is_full_rbm = isinstance(model, RBM) and model.weights.all()  # as wide as its smaller layer
    if is_full_rbm or n_edges > 4 * MAX_WIDTH * model.n_units:  # no order is worth looking for
        width = min(matrix.shape) if isinstance(model, RBM) else model.n_units - 1
    elif (plan := Elimination(model, beta)).cost < cost:
        return plan
    else:
        width = plan.width
    check_summable(
        model,
        f"; and elimination to a width of {MAX_WIDTH} and 2**33 entries in all, but the best "
        f"order found has width {width:,}",
    )
    return None
