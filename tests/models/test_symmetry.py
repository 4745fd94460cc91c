"""Matrices that are symmetric within rounding."""

import tracemalloc

import numpy as np
import pytest
from scipy import linalg, sparse

import fastgibbs as fg
from tests.small_models import symmetric

forms = pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@forms
@pytest.mark.parametrize(("dtype", "n_units"), [("f8", 5), ("f8", 300), ("f4", 40)])
def test_an_inverse_is_averaged(form, dtype, n_units):
    covariance = np.cov(np.random.default_rng(0).normal(size=(n_units, 2 * n_units)))
    factors = linalg.lu_factor(covariance.astype(dtype))
    inverse = linalg.lu_solve(factors, np.eye(n_units, dtype=dtype))
    np.fill_diagonal(inverse, 0)
    assert inverse.dtype == dtype
    assert (inverse != inverse.T).any()
    given = form(inverse)
    couplings = dense(fg.Ising(given).couplings)
    np.testing.assert_array_equal(couplings, (inverse.astype(float) + inverse.T) / 2)
    np.testing.assert_array_equal(dense(given), inverse)


@forms
def test_noise_in_place_of_zeros(form):
    noisy = [[2e-16, 1, 2e-17], [1, 0, 0], [0, -2e-17, 0]]
    weights = fg.BoltzmannMachine(form(np.array(noisy))).weights
    assert dense(weights).tolist() == [[0, 1, 1e-17], [1, 0, -1e-17], [1e-17, -1e-17, 0]]
    assert not sparse.issparse(weights) or weights.nnz == 6


@forms
@pytest.mark.parametrize("scale", [1, 5e-324, 1e300])
def test_a_symmetric_matrix_keeps_its_bits(form, scale):
    matrix = symmetric(300, np.random.default_rng(0)) * scale + 0.0
    matrix[0, 1], matrix[1, 0] = 5e-324, 5e-324
    assert dense(fg.Ising(form(matrix)).couplings).tobytes() == matrix.tobytes()


@forms
@pytest.mark.parametrize(
    ("upper", "lower", "elsewhere", "dtype"),
    [
        (1, 1 + 1e-9, 1, "f8"),
        (1, 1.001, 1, "f4"),
        (1e-30, 0, 0, "f8"),
        (1, 0, 1e12, "f8"),
        (1e308, -1e308, 0, "f8"),
        (10**12, 10**12 + 1, 0, "i8"),
    ],
)
def test_more_than_rounding_is_refused(form, upper, lower, elsewhere, dtype):
    matrix = np.zeros((300, 300), dtype)
    matrix[0, 1] = matrix[1, 0] = elsewhere
    matrix[5, 290], matrix[290, 5] = upper, lower
    with pytest.raises(ValueError, match=r"symmetric, but \[5, 290\] is .* and \[290, 5\] is"):
        fg.Ising(form(matrix))


@forms
def test_a_small_diagonal_is_refused(form):
    with pytest.raises(ValueError, match=r"zero diagonal, but \[1, 1\] is 1e-08"):
        fg.Ising(form(np.array([[0, 1], [1, 1e-8]])))


def test_a_large_matrix_is_copied_only_once():
    matrix = np.triu(np.full((2000, 2000), 1 + 1e-15), 1) + np.tri(2000, k=-1)
    tracemalloc.start()
    try:
        fg.Ising(matrix)
        assert tracemalloc.get_traced_memory()[1] < matrix.nbytes + 6e6
    finally:
        tracemalloc.stop()
