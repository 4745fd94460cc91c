"""Linear algebra on large matrices, in slices: no call into LAPACK can be stopped by Ctrl-C."""

from collections.abc import Iterator

import numpy as np

_SLICE_PRODUCTS = 2**31  # multiplications: about a tenth of a second


def _slices(n: int) -> Iterator[slice]:
    """Cut the rows or columns of an n x n matrix, each of which costs n**2 multiplications."""
    step = max(1, _SLICE_PRODUCTS // n**2)
    return (slice(start, min(n, start + step)) for start in range(0, n, step))


def inverse_of(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a square matrix of up to a few thousand rows."""
    from scipy.linalg import lu_factor, lu_solve

    factors = lu_factor(matrix, check_finite=False)
    inverse = np.eye(len(matrix))
    for part in _slices(len(matrix)):
        inverse[part] = lu_solve(factors, inverse[part].T, trans=1, check_finite=False).T
    return inverse


def quadratic_forms(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the diagonal of ``rows @ matrix @ rows.T``, where both are square."""
    parts = (((rows[part] @ matrix) * rows[part]).sum(axis=1) for part in _slices(len(rows)))
    return np.concatenate(list(parts))


def inverse_root(matrix: np.ndarray, shift: float = 0.0) -> np.ndarray:
    """Return the inverse of the lower Cholesky factor of ``matrix + shift * I``.

    Raises LinAlgError unless that sum is positive definite.
    """
    from scipy.linalg import solve_triangular

    result = np.zeros_like(matrix)
    for part in _slices(len(matrix)):
        done = result[: part.start, : part.start]
        left = matrix[part, : part.start] @ done.T  # these rows of the factor
        identity = np.eye(len(left))
        corner = np.linalg.cholesky(matrix[part, part] + shift * identity - left @ left.T)
        result[part, part] = solve_triangular(corner, identity, lower=True)
        result[part, : part.start] = -result[part, part] @ (left @ done)
    return result
