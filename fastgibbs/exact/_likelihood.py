"""The exact log-likelihood of data, and its gradient."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastgibbs._models import (
    RBM,
    BoltzmannGradient,
    BoltzmannMachine,
    CategoricalRBM,
    IsingGradient,
    Likelihood,
    Model,
    RBMGradient,
    check_model,
    matrix_of,
    n_visible,
    visible_blocks,
)
from fastgibbs.exact._distribution import log_partition
from fastgibbs.exact._enumeration.quadratic import quadratic
from fastgibbs.exact._enumeration.sums import Enumeration
from fastgibbs.exact._layer_sum import LayerSum
from fastgibbs.exact._limits import check_summable


def log_likelihood(model: Model, data: ArrayLike) -> Likelihood:
    """Return the log-probability of rows of visible units, with hidden units summed out.

    Parameters
    ----------
    model : RBM, BoltzmannMachine, Ising, Potts or CategoricalRBM
        Up to 30 units, or an RBM whose smaller layer has up to 26. A unit with q allowed states
        counts as log2(q) units.
    data : array_like or sparse matrix, shape (n_rows, n_visible)
        Binary values: 0 and 1, or -1 and +1 for an `Ising` model. Or the codes of categories.

    Returns
    -------
    Likelihood
        ``value`` is the mean of ``per_row``, in nats. As the answer is exact, ``stderr`` is 0
        and ``conservative`` equals ``value``. A row with a forbidden state gets ``-inf``.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> result = fg.exact.log_likelihood(fg.Ising([[0, 1], [1, 0]]), [[1, 1], [1, -1]])
    >>> result.per_row.round(3)
    array([-0.82, -2.82])
    """
    check_summable(check_model(model))
    blocks = visible_blocks(model, data)
    if isinstance(model, RBM | CategoricalRBM):
        log_weights = -np.concatenate([model._free_energy(v.astype(float)) for v in blocks])
    elif model._coding.is_binary:
        completions, case_of_row = _completions(model, blocks)
        log_weights = completions.log_sums()[case_of_row]
    else:
        log_weights = -np.concatenate([model._energy(z.astype(float)) for z in blocks])
    per_row = log_weights - log_partition(model)
    value = float(per_row.mean())
    return Likelihood(value=value, per_row=per_row, stderr=0.0, conservative=value, method="exact")


def gradient(model: Model, data: ArrayLike) -> RBMGradient | BoltzmannGradient | IsingGradient:
    """Return the gradient of the mean log-likelihood in the model's parameters.

    Parameters
    ----------
    model : RBM, BoltzmannMachine, Ising, Potts or CategoricalRBM
        Up to 30 units, or an RBM whose smaller layer has up to 26. A unit with q allowed states
        counts as log2(q) units.
    data : array_like or sparse matrix, shape (n_rows, n_visible)
        Binary values: 0 and 1, or -1 and +1 for an `Ising` model. Or the codes of categories.

    Returns
    -------
    RBMGradient, BoltzmannGradient or IsingGradient
        The ascent direction, named like the model's parameters. Entry [i, j] of a symmetric
        matrix is the derivative in the parameter that [i, j] and [j, i] share. The gradient of
        a sparse model is sparse, on the same graph. A `Potts` model gets an `IsingGradient` and a
        `CategoricalRBM` an `RBMGradient`, which are 0 for forbidden states.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.exact.gradient(fg.RBM([[0.0], [0.0]]), [[1, 0]]).visible_bias
    array([ 0.5, -0.5])
    """
    check_summable(check_model(model))
    coding = model._coding
    blocks = (coding.check_allowed(block, "data") for block in visible_blocks(model, data))
    if isinstance(model, RBM | CategoricalRBM):
        return _rbm_gradient(model, blocks)
    completions, case_of_row = _completions(model, blocks)
    data_mean, data_pairs = completions.moments(np.bincount(case_of_row) / len(case_of_row))
    form, bits = quadratic(model, 1.0), np.flatnonzero(coding.allowed)
    model_mean, model_pairs = Enumeration(form).moments()
    back = np.argsort(form.digits.bits_in(_hidden_first(model)))
    mean, pairs = np.zeros(coding.n_bits), np.zeros((coding.n_bits,) * 2)
    mean[bits] = data_mean[back] - model_mean
    pairs[np.ix_(bits, bits)] = data_pairs[back][:, back] - model_pairs
    np.fill_diagonal(pairs, 0)
    graph = matrix_of(model)
    if sparse.issparse(graph):
        edges = graph.tocoo()
        pairs = sparse.csr_array((pairs[edges.coords], edges.coords), shape=graph.shape)
    kind = BoltzmannGradient if isinstance(model, BoltzmannMachine) else IsingGradient
    return kind(pairs, mean)


def _rbm_gradient(rbm: RBM | CategoricalRBM, blocks: Iterable[np.ndarray]) -> RBMGradient:
    pairs, n_rows = np.zeros(rbm.weights.shape), 0
    visible, hidden = map(np.zeros, pairs.shape)
    for v in blocks:
        h = rbm._over_bits.hidden_probabilities(v)
        pairs += v.T @ h
        visible += v.sum(axis=0)
        hidden += h.sum(axis=0)
        n_rows += len(v)
    phases = zip((pairs, visible, hidden), LayerSum(rbm, 1.0).moments(), strict=True)
    return RBMGradient(*(total / n_rows - expected for total, expected in phases))


def _hidden_first(model: Model) -> np.ndarray:
    return np.roll(np.arange(model.n_units), -n_visible(model))


def _completions(model: Model, blocks: Iterable[np.ndarray]) -> tuple[Enumeration, np.ndarray]:
    """Return the hidden states that complete each distinct row, and which one each row is."""
    form, n_given = quadratic(model, 1.0), n_visible(model)
    visible, allowed = form.digits[:n_given], model._coding.allowed
    indices = np.concatenate([visible.index(z[:, allowed[: z.shape[1]]]) for z in blocks])
    cases, case_of_row = np.unique(indices, return_inverse=True)
    return Enumeration(form.part(_hidden_first(model)), n_given, cases), case_of_row
