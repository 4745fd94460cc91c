"""Where training starts."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._checks import check_count, derive_seed
from fastgibbs._learning.minibatch.learners import Dataset
from fastgibbs._learning.minibatch.limits import check_weights
from fastgibbs._models import RBM, BoltzmannMachine, CategoricalRBM, Model, low_value, parameters

_SCALE = 0.5  # over the square root of the number of units


def new_rbm(data: Dataset, n_hidden: object, seed: int) -> Model:
    """Return an RBM with small random weights that gives each column its base rates."""
    n_hidden = check_count(n_hidden, "n_hidden")
    check_weights(data.width, n_hidden, "columns" if data.coding.is_binary else "visible states")
    weights = _noise((data.width, n_hidden), data.n_columns + n_hidden, seed)
    if data.coding.is_binary:
        return RBM(weights, np.log(data.base_rates / (1 - data.base_rates)))
    return CategoricalRBM(weights, np.log(data.base_rates), n_states=data.coding.n_states)


def break_symmetry(model: Model, seed: int) -> Model:
    """Give small random weights to a model that has hidden units and no weights yet.

    From zero, all hidden units would get the same gradient and stay identical.
    """
    keywords: dict[str, Any] = parameters(model)
    if not isinstance(model, RBM | CategoricalRBM | BoltzmannMachine) or not model.n_hidden:
        return model
    weights: Any = model.weights
    if (weights.data if sparse.issparse(weights) else weights).any():
        return model
    if isinstance(model, RBM | CategoricalRBM):
        weights = _noise(weights.shape, model.n_units, seed)
    elif sparse.issparse(weights):
        upper = sparse.triu(weights, 1, format="csr")
        upper.data = _noise(upper.data.shape, model.n_units, seed)
        upper.data[upper.data == 0] = 1e-12  # the sum would drop the edge
        weights = upper + upper.T
    else:
        upper = np.triu(_noise(weights.shape, model.n_units, seed), 1)
        weights = upper + upper.T
    keywords["weights"] = weights
    return type(model)(**keywords)


def independent_units(model: Model, data: Dataset) -> Model:
    """Return a model like this one that has no weights, and gives each column its base rates."""
    keywords, rates = parameters(model), data.base_rates
    (matrix_name, matrix), (bias_name, bias), *_ = keywords.items()
    own = np.log(rates / (1 - rates) if data.coding.is_binary else rates) / (1 - low_value(model))
    own = np.where(np.isneginf(bias), bias, np.pad(own, (0, len(bias) - len(own))))
    keywords |= {"hidden_bias": None} if model._is_rbm else {}
    return type(model)(**keywords | {matrix_name: matrix * 0.0, bias_name: own})


def _noise(shape: tuple[int, ...], n_units: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(derive_seed(seed, "weights"))
    noise = rng.random(shape, np.float32)  # uniform, which is several times faster than normal
    noise -= 0.5
    noise *= _SCALE * np.sqrt(12 / n_units)
    return noise
