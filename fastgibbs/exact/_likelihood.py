"""The exact log-likelihood of data, and its gradient."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastgibbs._enumeration.quadratic import index_of, quadratic
from fastgibbs._enumeration.sums import Enumeration
from fastgibbs._models import (
    RBM,
    BoltzmannGradient,
    BoltzmannMachine,
    IsingGradient,
    Likelihood,
    Model,
    RBMGradient,
    check_model,
    data_blocks,
    low_value,
    matrix_of,
    n_visible,
    parameters,
)
from fastgibbs.exact._distribution import log_partition
from fastgibbs.exact._layer_sum import LayerSum
from fastgibbs.exact._limits import check_summable


def log_likelihood(model: Model, data: ArrayLike) -> Likelihood:
    """Return the log-probability of rows of visible units, with hidden units summed out.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
        Up to 30 units, or an RBM whose smaller layer has up to 26.
    data : array_like or sparse matrix, shape (n_rows, n_visible)
        Binary values: 0 and 1, or -1 and +1 for an `Ising` model.

    Returns
    -------
    Likelihood
        ``value`` is the mean of ``per_row``, in nats. As the answer is exact, ``stderr`` is 0
        and ``conservative`` equals ``value``.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> result = fg.exact.log_likelihood(fg.Ising([[0, 1], [1, 0]]), [[1, 1], [1, -1]])
    >>> result.per_row.round(3)
    array([-0.82, -2.82])
    """
    check_summable(check_model(model))
    if isinstance(model, RBM):
        blocks = data_blocks(data, low=0, width=model.n_visible)
        log_weights = -np.concatenate([model.free_energy(block) for block in blocks])
    else:
        completions, case_of_row = _completions(model, data)
        log_weights = completions.log_sums()[case_of_row]
    per_row = log_weights - log_partition(model)
    value = float(per_row.mean())
    return Likelihood(value=value, per_row=per_row, stderr=0.0, conservative=value, method="exact")


def gradient(model: Model, data: ArrayLike) -> RBMGradient | BoltzmannGradient | IsingGradient:
    """Return the gradient of the mean log-likelihood in the model's parameters.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
        Up to 30 units, or an RBM whose smaller layer has up to 26.
    data : array_like or sparse matrix, shape (n_rows, n_visible)
        Binary values: 0 and 1, or -1 and +1 for an `Ising` model.

    Returns
    -------
    RBMGradient, BoltzmannGradient or IsingGradient
        The ascent direction, named like the model's parameters. Entry [i, j] of a symmetric
        matrix is the derivative in the parameter that [i, j] and [j, i] share. The gradient of
        a sparse model is sparse, on the same graph.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.exact.gradient(fg.RBM([[0.0], [0.0]]), [[1, 0]]).visible_bias
    array([ 0.5, -0.5])
    """
    check_summable(check_model(model))
    if isinstance(model, RBM):
        return _rbm_gradient(model, data)
    completions, case_of_row = _completions(model, data)
    data_mean, data_pairs = completions.moments(np.bincount(case_of_row) / len(case_of_row))
    model_mean, model_pairs = Enumeration(quadratic(model, 1.0)).moments()
    back = np.argsort(_hidden_first(model))
    mean, pairs = data_mean[back] - model_mean, data_pairs[back][:, back] - model_pairs
    np.fill_diagonal(pairs, 0)
    graph = matrix_of(model)
    if sparse.issparse(graph):
        edges = graph.tocoo()
        pairs = sparse.csr_array((pairs[edges.coords], edges.coords), shape=graph.shape)
    kind = BoltzmannGradient if isinstance(model, BoltzmannMachine) else IsingGradient
    return kind(pairs, mean)


def _rbm_gradient(rbm: RBM, data: ArrayLike) -> RBMGradient:
    pairs, visible, hidden = (np.zeros_like(array) for array in parameters(rbm).values())
    n_rows = 0
    for v in data_blocks(data, low=0, width=rbm.n_visible):
        h = rbm.hidden_probabilities(v)
        pairs += v.T @ h
        visible += v.sum(axis=0)
        hidden += h.sum(axis=0)
        n_rows += len(v)
    phases = zip((pairs, visible, hidden), LayerSum(rbm, 1.0).moments(), strict=True)
    return RBMGradient(*(total / n_rows - expected for total, expected in phases))


def _hidden_first(model: Model) -> np.ndarray:
    return np.roll(np.arange(model.n_units), -n_visible(model))


def _completions(model: Model, data: ArrayLike) -> tuple[Enumeration, np.ndarray]:
    """Return the hidden states that complete each distinct row, and which one each row is."""
    blocks = data_blocks(data, low=low_value(model), width=n_visible(model))
    indices = np.concatenate([index_of(block) for block in blocks])
    cases, case_of_row = np.unique(indices, return_inverse=True)
    form = quadratic(model, 1.0).part(_hidden_first(model))
    return Enumeration(form, n_visible(model), cases), case_of_row
