"""The second largest eigenvalue of a stochastic matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import Matrix

MAX_DENSE_STATES = 4096
_MIN_ITERATED_STATES = 200


def arnoldi_options(n_states: int) -> dict[str, Any]:
    """Return ARPACK's settings for one eigenvalue, with a fixed start and bounded work."""
    start = np.random.default_rng(0).random(n_states)
    return {"k": 1, "v0": start, "ncv": 40, "maxiter": 100, "tol": 1e-11}


def second_modulus(matrix: Matrix, logs: np.ndarray | None) -> float:
    """Return the largest modulus of the eigenvalues but for a single 1, or NaN if not found.

    `logs` is the log of the stationary distribution, given only if the chain is reversible.
    """
    from scipy.sparse.linalg import ArpackError

    n_states = matrix.shape[0]
    if n_states >= _MIN_ITERATED_STATES:
        try:
            return _iterate(matrix, logs)
        except ArpackError:
            if n_states > MAX_DENSE_STATES:
                return np.nan
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    values = np.linalg.eigvals(dense) if logs is None else np.linalg.eigvalsh(_symmetrized(dense))
    return float(np.sort(np.abs(np.append(values, 0)))[-2])


def _symmetrized(matrix: Matrix) -> Matrix:
    """Return a symmetric matrix with the eigenvalues of a reversible chain."""
    root = matrix**0.5
    return root * root.T


def _iterate(matrix: Matrix, logs: np.ndarray | None) -> float:
    """Move the eigenvalue 1 to 0, so that the wanted one is the largest, however close to 1."""
    from scipy.sparse.linalg import LinearOperator, eigs, eigsh

    n_states = matrix.shape[0]
    if logs is None:
        solve = eigs
        right = np.ones(n_states)
        left = np.full(n_states, 1 / n_states)
    else:
        matrix = _symmetrized(matrix)
        solve = eigsh
        right = np.exp(logs / 2)
        left = np.exp(logs / 2)

    def deflated(x: np.ndarray) -> np.ndarray:
        return matrix @ x - right * (left @ x)

    options = arnoldi_options(n_states)
    if np.abs(deflated(deflated(options["v0"]))).max() < 1e-14:
        return 0.0  # independent draws: ARPACK would be iterating on rounding errors
    operator = LinearOperator(matrix.shape, deflated, dtype=np.float64)
    return float(np.abs(solve(operator, return_eigenvectors=False, **options)[0]))
