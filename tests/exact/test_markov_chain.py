"""Markov chains, against cases worked by hand and dense linear algebra."""

import numpy as np
import pytest
from scipy import sparse

from fastgibbs.exact import MarkovChain

both_forms = pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])


def random_chain(n_states, reversible):
    rng = np.random.default_rng(n_states)
    rates = rng.random((n_states, n_states)) ** 8
    rates = rates + rates.T if reversible else rates
    return rates / rates.sum(axis=1, keepdims=True)


def cycle(n_states):
    return np.roll(np.eye(n_states), 1, axis=1)


@both_forms
@pytest.mark.parametrize("reversible", [False, True])
@pytest.mark.parametrize("n_states", [3, 70, 250])
def test_random_chains_match_dense_linear_algebra(form, reversible, n_states):
    matrix = random_chain(n_states, reversible)
    chain = MarkovChain(form(matrix))
    assert (chain.irreducible, chain.period, chain.reversible) == (True, 1, reversible)
    second = np.sort(np.abs(np.linalg.eigvals(matrix)))[-2]
    assert chain.spectral_gap == pytest.approx(1 - second, abs=1e-8)
    np.testing.assert_allclose(chain.stationary(), np.linalg.matrix_power(matrix, 4096)[0])
    for k in (0, 1, 5):
        expected = np.linalg.matrix_power(matrix, k)
        np.testing.assert_allclose(chain.distribution_after(2, k), expected[2])
        np.testing.assert_allclose(chain.distribution_after(matrix[1], k), matrix[1] @ expected)


@both_forms
def test_a_cycle_is_periodic(form):
    chain = MarkovChain(form(cycle(3)))
    assert (chain.irreducible, chain.period, chain.reversible) == (True, 3, False)
    assert chain.spectral_gap == 0
    np.testing.assert_allclose(chain.stationary(), 1 / 3)
    np.testing.assert_array_equal(chain.distribution_after(0, 10**15 + 1), [0, 0, 1])


def test_cycles_of_coprime_lengths_are_aperiodic_without_a_loop():
    assert MarkovChain([[0, 1, 0], [0.5, 0, 0.5], [1, 0, 0]]).period == 1


def test_separate_classes_have_no_single_stationary_distribution():
    chain = MarkovChain(sparse.block_diag([cycle(2), cycle(3)]))
    assert (chain.irreducible, chain.period, chain.spectral_gap) == (False, 6, 0)
    with pytest.raises(ValueError, match="2 classes"):
        chain.stationary()


@both_forms
def test_transient_states_have_no_stationary_mass(form):
    chain = MarkovChain(form([[0.5, 0.5, 0], [0, 0.9, 0.1], [0, 0.3, 0.7]]))
    assert not chain.irreducible
    np.testing.assert_allclose(chain.stationary(), [0, 0.75, 0.25])
    assert chain.spectral_gap == pytest.approx(0.4)


def test_a_stored_zero_is_no_edge_and_a_tiny_probability_is_one():
    stored = sparse.csr_array(([1.0, 0.0, 0.0, 1.0], [0, 1, 0, 1], [0, 2, 4]))
    assert not MarkovChain(stored).irreducible
    assert stored.nnz == 4
    assert MarkovChain([[1, 1e-200], [1e-200, 1]]).irreducible


def test_a_chain_that_hardly_moves_keeps_its_digits():
    rates = np.array([1e-30, 1e-20, 2e-20])
    matrix = np.eye(3) + rates[:, None] * cycle(3)
    expected = (1 / rates) / (1 / rates).sum()
    np.testing.assert_allclose(MarkovChain(matrix).stationary(), expected, rtol=1e-12)


@pytest.mark.parametrize("n_states", [1, 300])
def test_independent_draws_have_a_gap_of_one(n_states):
    p = np.random.default_rng(0).dirichlet(np.ones(n_states))
    assert MarkovChain(np.tile(p, (n_states, 1))).spectral_gap == pytest.approx(1)


@pytest.mark.parametrize("shortcuts", [0.0, 0.5])
def test_a_large_irreversible_chain_is_solved(shortcuts):
    n_states, rng = 4100, np.random.default_rng(0)
    identity = sparse.eye_array(n_states, format="csr")
    moves = (1 - shortcuts) * identity[np.roll(np.arange(n_states), 1)]
    moves += shortcuts * identity[rng.permutation(n_states)]
    rates = rng.uniform(0.2, 0.8, n_states)
    chain = MarkovChain(sparse.diags_array(rates) @ moves + sparse.diags_array(1 - rates))
    np.testing.assert_allclose(chain.stationary(), (1 / rates) / (1 / rates).sum(), rtol=1e-6)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0.5, 0.5]], "square"),
        ([[1.5, -0.5], [0, 1]], "found -0.5"),
        ([[0.9, 0.3], [0.1, 0.7]], "transpose"),
        ([[1, 1], [1, 2]], "row 1 sums to 3"),
        ([[np.nan, 1], [0, 1]], "NaN"),
    ],
)
@both_forms
def test_a_matrix_that_is_not_stochastic_is_refused(form, matrix, message):
    with pytest.raises(ValueError, match=message):
        MarkovChain(form(matrix))


@pytest.mark.parametrize("start", [-1, 2, [0.5, 0.6], [1.5, -0.5], [1.0], [np.nan, 1]])
def test_a_bad_start_is_refused(start):
    with pytest.raises(ValueError, match="start"):
        MarkovChain(np.eye(2)).distribution_after(start, 1)
