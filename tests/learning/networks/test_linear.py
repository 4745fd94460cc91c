import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs._learning.networks import linear
from fastgibbs._learning.posterior import hamiltonian, langevin

MATRIX = np.random.default_rng(0).normal(size=(23, 23))


@pytest.fixture(autouse=True)
def _slices_of_five_rows(monkeypatch):
    monkeypatch.setattr(linear, "_SLICE_PRODUCTS", 5 * 23**2)


def test_slices_give_what_one_call_would():
    positive = MATRIX @ MATRIX.T
    root = np.linalg.cholesky(positive + np.eye(23))
    np.testing.assert_allclose(linear.inverse_of(MATRIX), np.linalg.inv(MATRIX), atol=1e-10)
    np.testing.assert_allclose(linear.inverse_root(positive, 1.0) @ root, np.eye(23), atol=1e-10)
    expected = (MATRIX @ positive @ MATRIX.T).diagonal()
    np.testing.assert_allclose(linear.quadratic_forms(MATRIX, positive), expected)


def test_a_large_posterior_is_whitened_without_eigenvectors(monkeypatch):
    monkeypatch.setattr(hamiltonian, "MAX_PRINCIPAL_AXES", 0)
    monkeypatch.delattr(np.linalg, "eigh")
    axes = hamiltonian.whitening(MATRIX @ MATRIX.T, 0.5)
    precision = MATRIX @ MATRIX.T + 4 * np.eye(23)
    np.testing.assert_allclose(axes @ precision @ axes.T, np.eye(23), atol=1e-10)
    assert np.isfinite(hamiltonian.whitening(MATRIX + MATRIX.T, 1.0)).all()


@pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")
def test_auxiliary_data_give_the_right_spread_on_such_axes(monkeypatch):
    rows = [[0, 0, 1], [1, 1, 0], [1, 1, 1], [0, 0, 0]] * 10
    right = fg.posterior(rows, 400, burn_in=60, seed=0)
    for module in hamiltonian, langevin:
        monkeypatch.setattr(module, "MAX_PRINCIPAL_AXES", 0)
    found = fg.posterior(rows, 200, n_chains=1, burn_in=5, exact=False, seed=0)
    for ours, theirs in zip(sorted(found.edges()), sorted(right.edges()), strict=True):
        assert ours.estimate == pytest.approx(theirs.estimate, abs=0.3 * theirs.stderr)
        assert ours.stderr == pytest.approx(theirs.stderr, rel=0.2)
