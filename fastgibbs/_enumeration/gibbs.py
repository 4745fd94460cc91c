"""The exact matrices of Gibbs updates."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from fastgibbs._enumeration.quadratic import Quadratic
from fastgibbs._enumeration.space import Space


def random_step(space: Space, q: np.ndarray) -> sparse.csr_array:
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


def in_turn(form: Quadratic, order: Iterable[int]) -> np.ndarray:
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
