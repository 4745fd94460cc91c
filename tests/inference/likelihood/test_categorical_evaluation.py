"""`ais` and `log_likelihood` on categorical units, against exact sums and published values."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp

import fastgibbs as fg
from fastgibbs._inference.ais import estimate, mode_checks
from fastgibbs._inference.likelihood import score
from tests.categorical import all_states, random_categorical_rbm, random_potts
from tests.inference.likelihood import families
from tests.inference.likelihood.test_evaluation import Z, unchecked

pytestmark = pytest.mark.filterwarnings("error::fastgibbs.MixingWarning", "error::RuntimeWarning")
MODELS = {
    "potts": random_potts([3, 1, 4, 2, 5], forbidden=[1, 7]),
    "rbm": random_categorical_rbm([3, 1, 4], 3, forbidden=[0]),
    "256 states": random_potts([256, 1, 3], forbidden=range(100)),
    "one state": random_potts([1, 1]),
}


def assert_near(result, expected, within=0.3):
    assert abs(result.value - expected) < Z * result.stderr + 1e-4 < within


@pytest.mark.parametrize("beta", [0.0, 1.3])
@pytest.mark.parametrize("name", MODELS)
def test_log_z_is_the_exact_one(name, beta):
    result = fg.ais(MODELS[name], beta=beta, n_steps=200, seed=0)
    assert_near(result, fg.exact.log_partition(MODELS[name], beta))


@pytest.mark.parametrize("name", ["potts", "rbm"])
def test_runs_may_start_at_beliefs(name):
    model = MODELS[name]
    result = fg.ais(model, init=fg.belief_propagation(model), n_steps=64, seed=0)
    assert_near(result, fg.exact.log_partition(model))


def test_huge_weights_give_the_ground_state():
    model = random_potts([3, 4, 2, 3], scale=1e4, forbidden=[1])
    assert_near(fg.ais(model, n_steps=300, seed=0), -model.energy(all_states(model)).min())


def test_two_states_agree_with_the_ising_twin():
    model = random_potts([2] * 16, scale=0.4)
    assert_near(fg.ais(model, n_steps=300, seed=0), fg.exact.log_partition(model.to_ising()))


@pytest.mark.parametrize("name", ["potts", "rbm"])
def test_likelihoods_are_the_exact_ones_and_forbidden_rows_score_minus_infinity(name, monkeypatch):
    monkeypatch.setattr(score, "likelihood_cost", lambda model: np.inf)
    model = MODELS[name]
    rows = all_states(model)[:12, : len(model.n_states)]
    expected = fg.exact.log_likelihood(model, rows).per_row
    possible = np.isfinite(expected)
    result = fg.log_likelihood(model, rows[possible], n_steps=200, seed=0)
    assert_near(result, expected[possible].mean())
    assert result.method == "ais"
    assert result.conservative == pytest.approx(result.value, abs=1)
    result = fg.log_likelihood(model, rows, n_steps=200, seed=0)
    np.testing.assert_allclose(result.per_row, expected, atol=Z * result.stderr)
    assert fg.log_likelihood(model, rows[~possible], n_steps=200, seed=0).value == -np.inf
    with pytest.raises(ValueError, match="out of range"):
        fg.log_likelihood(model, rows + 1, n_steps=200)


@pytest.mark.parametrize("family", families.CATEGORICAL_FAMILIES)
def test_phases_are_weighed_rightly_across_a_first_order_transition(family):
    model, log_z = families.draw(family, np.random.default_rng(0))
    assert_near(fg.ais(model, n_steps=300, seed=0), log_z, within=0.7)


def test_many_small_modes_that_all_runs_miss_are_judged_together():
    main = mode_checks._Runs(np.random.default_rng(0).normal(0, 1.2, 128), np.zeros(128, int))
    logs = main.mass(0).log + np.log([1.0] + [0.045] * 20)
    own = [mode_checks._Runs(np.full(64, log), np.full(64, k)) for k, log in enumerate(logs)]
    own[0] = main
    assert mode_checks._is_suspect(main, own)
    assert not mode_checks._is_suspect(main, own[:2])


def test_the_one_code_of_many_that_orders_is_found(monkeypatch):
    n, q, weight = 10, 100, 1.6
    attracts = np.arange(q) == 77
    model = fg.Potts(sparse.kron(weight * (1 - np.eye(n)), np.diag(1.0 * attracts)), n_states=q)
    log_z = n * np.log(q - 1) + logsumexp(families.clique_terms(n, weight, -np.log(q - 1)))
    for seed in range(3):
        assert_near(fg.ais(model, n_steps=100, seed=seed), log_z)
    monkeypatch.setattr(estimate, "check_modes", unchecked)
    with warnings.catch_warnings(action="ignore"):
        assert fg.ais(model, n_steps=100, seed=0).value < log_z - 1
