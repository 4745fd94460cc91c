"""Where training starts."""

import copy
from functools import singledispatch

import numpy as np

from fastgibbs._checks import check_count
from fastgibbs._learning.minibatch.dataset import Dataset
from fastgibbs._learning.minibatch.learners import learner_class
from fastgibbs._learning.minibatch.learners.base import random_weights
from fastgibbs._learning.minibatch.limits import check_weights
from fastgibbs._models import RBM, CategoricalRBM, Categories, Coding, Columns, Model, n_visible
from fastgibbs._models.base import with_columns


def new_rbm(data: Dataset, n_hidden: object, seed: int) -> Model:
    """Return an RBM with small random weights that gives each column its base rates."""
    n_hidden = check_count(n_hidden, "n_hidden")
    inputs = "columns" if data.width == data.n_columns else "visible states"
    check_weights(data.width, n_hidden, inputs)
    weights = random_weights((data.width, n_hidden), data.n_columns + n_hidden, seed)
    rbm = _rbm_of(data.coding, weights, data.coding.log_weights(data.base_rates))
    return with_columns(rbm, data.columns)


@singledispatch
def _rbm_of(visible: Coding, weights: np.ndarray, bias: np.ndarray) -> Model:
    """Return the RBM that has this kind of visible unit."""
    return RBM(weights, bias)


@_rbm_of.register
def _(visible: Categories, weights: np.ndarray, bias: np.ndarray) -> Model:
    return CategoricalRBM(weights, bias, n_states=visible.n_states)


def start_from(model: Model, columns: Columns, seed: int) -> Model:
    """Return a user's model with these columns, ready to be trained.

    If it has hidden units and no weights yet, it gets small random ones. From zero, all hidden
    units would get the same gradient and stay identical.
    """
    learner = learner_class(model)
    if n_visible(model) < model.n_units and not learner.weight_entries(model).any():
        return with_columns(learner.with_random_weights(model, seed), columns)
    return model if model._columns == columns else with_columns(copy.copy(model), columns)


def independent_units(model: Model, data: Dataset) -> Model:
    """Return a model like this one that has no weights, and gives each column its base rates."""
    independent = learner_class(model).independent_units(model, data.base_rates)
    return with_columns(independent, model._columns)
