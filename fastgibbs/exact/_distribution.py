"""The distribution of a small model."""

import math

import numpy as np
from scipy import sparse

from fastgibbs._checks import check_beta
from fastgibbs._models import RBM, CategoricalRBM, Model, check_model, matrix_of
from fastgibbs.exact._elimination import Elimination
from fastgibbs.exact._enumeration.digits import Digits
from fastgibbs.exact._enumeration.listing import Listing
from fastgibbs.exact._enumeration.quadratic import quadratic
from fastgibbs.exact._enumeration.sums import Enumeration
from fastgibbs.exact._layer_sum import LayerSum
from fastgibbs.exact._limits import MAX_LISTED_UNITS, check_summable, likelihood_cost
from fastgibbs.exact._ordering import MAX_WIDTH, sizes_of

_QUICK = 2**22  # terms of a sum that is not worth a plan


def log_partition(model: Model, beta: float = 1.0) -> float:
    """Return ``log Z``, the natural log of the sum of ``exp(-beta E)`` over all states.

    Parameters
    ----------
    model : RBM, BoltzmannMachine, Ising, Potts or CategoricalRBM
        Up to 30 units, an RBM whose smaller layer has up to 26, or any number on a narrow graph,
        such as a tree or a 20x20 grid. A unit with q allowed states counts as log2(q) units.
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
    if isinstance(model, RBM | CategoricalRBM):
        return LayerSum(model, beta).log_partition()
    return float(Enumeration(quadratic(model, beta)).log_sums()[0])


def probabilities(model: Model, beta: float = 1.0) -> np.ndarray:
    """Return the probability of every state.

    Parameters
    ----------
    model : RBM, BoltzmannMachine, Ising, Potts or CategoricalRBM
        Up to 26 units, hidden ones included. A unit of q states counts as log2(q) units.
    beta : float, default 1
        The inverse temperature.

    Returns
    -------
    ndarray, with an entry for each state
        Unit i is bit i of a state's index, and a set bit is 1 or +1. With categorical units the
        index is in mixed radix, and unit 0 is its fastest digit, as in
        ``np.unravel_index(index, n_states, order="F")``. A forbidden state has probability 0.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.exact.probabilities(fg.Ising([[0, 1], [1, 0]])).round(3)
    array([0.44, 0.06, 0.06, 0.44])
    >>> fg.exact.probabilities(fg.Potts([[0] * 3] * 3, [0, float("-inf"), 0], n_states=3))
    array([0.5, 0. , 0.5])
    """
    beta = check_beta(beta)
    listing = Listing(check_model(model)._coding, np.ones(model.n_units, bool))
    if (digits := listing.digits).log2_states > MAX_LISTED_UNITS:
        most, found = f"{MAX_LISTED_UNITS} units", f"{model.n_units}"
        if not digits.is_binary:
            most, found = f"2**{MAX_LISTED_UNITS} of them", digits.count_text()
        raise ValueError(
            f"probabilities lists all states and is limited to {most}, but this model has {found}; "
            "marginals and log_partition reach further"
        )
    weights = Enumeration(quadratic(model, beta)._replace(constant=0.0)).log_weights()
    weights -= weights.max()
    np.exp(weights, out=weights)
    weights /= weights.sum()
    return listing.vector(weights)


def marginals(model: Model, beta: float = 1.0) -> np.ndarray:
    """Return the probability that each unit is on, that is, 1 or +1.

    The mean of a spin is twice this, less 1.

    Parameters
    ----------
    model : RBM, BoltzmannMachine, Ising, Potts or CategoricalRBM
        Up to 30 units, an RBM whose smaller layer has up to 26, or any number on a narrow graph,
        such as a tree or a 20x20 grid. A unit with q allowed states counts as log2(q) units.
    beta : float, default 1
        The inverse temperature.

    Returns
    -------
    ndarray, shape (n_units,)
        Visible units come first. A categorical unit has an entry for each of its states, so that
        the vector is longer, and follows the one-hot coding.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.exact.marginals(fg.Ising([[0, 1], [1, 0]], field=[1, 0])).round(3)
    array([0.881, 0.79 ])
    """
    beta = check_beta(beta)
    coding = check_model(model)._coding
    on = np.zeros(coding.n_bits)
    if plan := _elimination(model, beta):
        on[coding.allowed] = plan.marginals()
    elif isinstance(model, RBM | CategoricalRBM):
        on = np.concatenate(LayerSum(model, beta).moments()[1:])
    else:
        # On 0/1 units a small marginal is a sum of small terms, not a difference of large ones.
        form = quadratic(model.to_boltzmann() if coding.is_binary else model, beta)
        on[coding.allowed] = Enumeration(form).moments()[0]
    return np.minimum(on, 1.0)


def _elimination(model: Model, beta: float) -> Elimination | None:
    """Return a plan if it beats summing over states. Raise if neither is feasible."""
    if (cost := likelihood_cost(model)) <= _QUICK:
        return None
    matrix, coding, digits = matrix_of(model), model._coding, Digits.of(model._coding)
    n_entries = np.count_nonzero(matrix.data if sparse.issparse(matrix) else matrix)
    n_edges, sizes = n_entries / 2 / coding.sizes.max() ** 2, sizes_of(digits.radices)  # at least
    is_rbm = isinstance(model, RBM | CategoricalRBM)
    is_full_rbm = is_rbm and matrix.all()  # as wide as its smaller layer
    if is_full_rbm or n_edges * sizes.min() > 4 * MAX_WIDTH * model.n_units:
        # No order is worth looking for.
        visible, hidden = np.split(sizes, [model._widths[-1]])
        in_layers = min(visible.sum(), hidden.sum() + visible.max() - 1)
        width = math.ceil(in_layers if is_rbm else sizes.sum() - 1)
    elif (plan := Elimination(model, beta)).cost < cost:
        return plan
    else:
        width = plan.width
    check_summable(
        model,
        f"; and elimination to a width of {MAX_WIDTH} and 2**33 entries in all, but the best "
        f"order found has width {width:,}"
        + ("" if coding.is_binary else ", where a unit of q states counts as log2(q)"),
    )
    return None
