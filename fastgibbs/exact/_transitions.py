"""The transition matrix of one step of each sampler."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastgibbs._enumeration.quadratic import Quadratic
from fastgibbs._enumeration.replicas import side_by_side, swap_matrices
from fastgibbs._enumeration.space import Space, check_space
from fastgibbs._models import Model
from fastgibbs._models.arrays import Matrix
from fastgibbs._samplers import (
    BlockGibbs,
    RandomScan,
    Sampler,
    SystematicScan,
    Tempering,
    colour_classes,
    resolve_sampler,
)
from fastgibbs.exact._limits import MAX_DENSE_MATRIX_UNITS, MAX_SPARSE_MATRIX_UNITS


def transition_matrix(
    model: Model,
    sampler: Sampler | None = None,
    beta: float = 1.0,
    *,
    init: ArrayLike | None = None,
    clamp: ArrayLike | None = None,
) -> Matrix:
    """Return the matrix of one step of a sampler, ``T[a, b] = P(b | a)``.

    A step of `RandomScan` redraws one unit. A step of the other samplers is a whole sweep.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
        Up to 20 free units for `RandomScan`, and 12 for the other samplers.
    sampler : sampler, optional
        By default the one that `sample` would choose. The state of `Tempering` is that of all
        its replicas, the hottest in the lowest bits, and they count towards the limit.
    beta : float, default 1
        The inverse temperature.
    init : array_like, shape (n_units,), optional
        The values of the clamped units.
    clamp : array_like of bool, shape (n_units,), optional
        Units to hold. The matrix is then over the states of the others, in their order.

    Returns
    -------
    scipy.sparse.csr_array for `RandomScan`, else ndarray
        Unit i is bit i of a state's index.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.exact.transition_matrix(fg.RBM([[1.0]]), fg.RandomScan()).toarray().round(2)
    array([[0.5 , 0.25, 0.25, 0.  ],
           [0.25, 0.38, 0.  , 0.37],
           [0.25, 0.  , 0.38, 0.37],
           [0.  , 0.13, 0.13, 0.73]])
    """
    space = check_space(model, beta, init, clamp)
    return step_matrix(space, resolve_sampler(model, sampler, space.beta))


def step_matrix(space: Space, sampler: Sampler) -> Matrix:
    """Return the matrix of one step of a resolved sampler."""
    what = f"the matrix of {type(sampler).__name__}"
    if isinstance(sampler, RandomScan):
        space.check_size(MAX_SPARSE_MATRIX_UNITS, what)
        return _random_step(space, _site_probabilities(space, sampler))
    if isinstance(sampler, Tempering):
        space.check_size(MAX_DENSE_MATRIX_UNITS, what, sampler.n_replicas)
        return tempered_sweep(space, sampler)
    space.check_size(MAX_DENSE_MATRIX_UNITS, what)
    if isinstance(sampler, SystematicScan):
        return _in_turn(space.form(), range(space.n_free))
    if isinstance(sampler, BlockGibbs):
        # The units of a class do not see each other, so at once is the same as in turn.
        order = np.concatenate(colour_classes(space.model))
        return _in_turn(space.form(), np.searchsorted(space.free, order[~space.held[order]]))
    raise TypeError(f"{what} is not known; pass verify a matrix or a step function instead")


def _site_probabilities(space: Space, sampler: RandomScan) -> np.ndarray:
    q = sampler.site_probabilities
    return np.full(len(space.held), 1 / len(space.held)) if q is None else q / q.sum()


def _random_step(space: Space, q: np.ndarray) -> sparse.csr_array:
    """Return the mixture of single updates: a row has an entry for each flip, and one to stay."""
    from scipy.special import expit

    form, n = space.form(), space.n_free
    states = np.arange(1 << n, dtype=np.int32)
    values = np.empty((1 << n, n + 1))
    values[:, n] = q[space.held].sum()
    for bit, unit in enumerate(space.free):
        to_flip = form.log_odds(bit) * (1 - 2 * (states >> bit & 1))
        values[:, bit] = q[unit] * expit(to_flip)
        values[:, n] += q[unit] * expit(-to_flip)
    targets = states[:, None] ^ np.append(1 << np.arange(n), 0).astype(np.int32)
    starts = np.arange(0, values.size + 1, n + 1, dtype=np.int32)
    matrix = sparse.csr_array((values.ravel(), targets.ravel(), starts), shape=(1 << n, 1 << n))
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def _in_turn(form: Quadratic, order: Iterable[int]) -> np.ndarray:
    """Return the product of the updates of some units, each applied to the columns in place."""
    from scipy.special import expit

    n_states = 1 << form.n_units
    matrix = np.eye(n_states)
    for bit in order:
        log_odds = form.log_odds(bit).reshape(-1, 2, 1 << bit)[:, 0]
        off, on = np.moveaxis(matrix.reshape(n_states, -1, 2, 1 << bit), 2, 0)
        off += on
        np.multiply(off, expit(log_odds), out=on)
        off *= expit(-log_odds)
    return matrix


def tempered_sweep(space: Space, sampler: Tempering, shared_sites: bool = False) -> np.ndarray:
    """Return the matrix of a sweep of every rung and the swaps after it.

    With `shared_sites`, an inner random scan picks the same unit on every rung, as kernels that
    hold many chains in a word do. The mixture over units is then one of joint updates.
    """
    rungs = [replace(space, beta=space.beta * fraction) for fraction in sampler.ladder]
    inner, units = sampler.sampler, np.arange(space.model.n_units)
    if not isinstance(inner, RandomScan):
        matrix = side_by_side([step_matrix(rung, inner) for rung in rungs])
    elif shared_sites:
        q = _site_probabilities(space, inner)
        step = q[space.held].sum() * sparse.eye_array(1 << space.n_free * len(rungs))
        for unit in space.free:
            step += q[unit] * side_by_side([_random_step(rung, units == unit) for rung in rungs])
        matrix = np.linalg.matrix_power(step.toarray(), len(units))
    else:
        steps = (step_matrix(rung, inner).toarray() for rung in rungs)
        matrix = side_by_side([np.linalg.matrix_power(step, len(units)) for step in steps])
    swaps = reduce(operator.matmul, swap_matrices(space.form(), sampler.ladder))
    return np.ascontiguousarray(matrix @ swaps)
