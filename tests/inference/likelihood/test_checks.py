"""AIS where a single path fails: first-order transitions, and many modes."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import logsumexp

import fastgibbs as fg
from fastgibbs._diagnostics.weights import Mass
from fastgibbs._inference.ais import estimate, mode_checks
from fastgibbs._inference.ais.paths import ModePath
from fastgibbs._inference.likelihood import hidden_checks
from fastgibbs._runs.loop import RunLoop
from tests.inference.likelihood import families
from tests.inference.likelihood.families import clique_terms, uniform_rbm
from tests.inference.likelihood.test_evaluation import Z, make, unchecked

pytestmark = pytest.mark.filterwarnings("error::fastgibbs.MixingWarning", "error::RuntimeWarning")


def test_the_default_finds_a_phase_that_annealing_misses():
    model, log_z = uniform_rbm(60, 40, 0.5, -1.0, -28.0)
    result = fg.ais(model, seed=0)
    assert log_z == pytest.approx(25.079, abs=1e-3)
    assert abs(result.value - log_z) < Z * result.stderr < 0.01
    assert result.converged


def test_a_likelihood_counts_a_phase_that_the_data_do_not_point_to():
    model, _ = uniform_rbm(60, 40, 0.5, -9.9, -15.0)
    result = fg.log_likelihood(model, np.zeros((50, 60)), n_steps=2000, seed=0)
    assert result.value == pytest.approx(-6.005, abs=0.003)
    assert result.conservative <= result.value


@pytest.mark.parametrize("family", families.FAMILIES)
def test_two_phases_are_weighed_rightly_whatever_the_parameters(family):
    for seed in range(2 if "blocks" in family else 6):
        model, log_z = families.draw(family, np.random.default_rng(seed))
        result = fg.ais(model, n_steps=300, seed=seed)
        assert abs(result.value - log_z) < Z * result.stderr + 1e-4 < 0.5


@pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")
def test_one_path_alone_fails_on_these_families(monkeypatch):
    monkeypatch.setattr(estimate, "check_modes", unchecked)
    drawn = [families.draw("flipped rbm", np.random.default_rng(seed)) for seed in range(8)]
    assert max(log_z - fg.ais(model, n_steps=300, seed=0).value for model, log_z in drawn) > 1


@pytest.mark.parametrize("kind", ["rbm", "visible", "ising"])
def test_a_path_from_any_independent_units_is_unbiased(kind):
    model = make(kind)
    path = ModePath(
        model, 0.7, np.random.default_rng(0).normal(size=model.n_units) / 2, None, RunLoop(), 2
    )
    mass = Mass.of(path.follow(path.begin(2000, 0), path.fractions(np.linspace(0, 1, 101))))
    error = path.log_z0 + mass.log - fg.exact.log_partition(model, 0.7)
    assert abs(error) < Z * mass.variance**0.5 < 0.3


def test_beta_moves_the_transition():
    model, _ = uniform_rbm(60, 40, 0.25, -0.5, -14.0)
    result = fg.ais(model, beta=2.0, n_steps=300, seed=0)
    assert result.value == pytest.approx(25.079, abs=0.01)


def test_more_modes_than_can_be_weighed_are_flagged_and_covered():
    model, log_z = families.side_by_side(*[uniform_rbm(12, 8, 3.0, -3.0, -31.4)] * 8)
    with pytest.warns(fg.MixingWarning, match="checks on log Z disagree") as caught:
        result = fg.log_likelihood(model, np.zeros((2, 96)), n_steps=100, seed=0)
    assert caught[0].filename == __file__
    assert not result.converged
    assert abs(result.value + model.free_energy(np.zeros(96)) + log_z) < 2 * result.stderr


def test_collapsed_weights_are_flagged_and_covered(monkeypatch):
    monkeypatch.setattr(estimate, "check_modes", unchecked)
    upper = np.triu(np.random.default_rng(0).normal(size=(14, 14)), 1)
    block = fg.Ising(upper + upper.T)
    model = fg.Ising(sparse.block_diag([block.couplings] * 10))
    with pytest.warns(fg.MixingWarning, match="collapsed"):
        result = fg.ais(model, n_steps=10, seed=0)
    assert not result.converged
    assert abs(result.value - 10 * fg.exact.log_partition(block)) < 2 * result.stderr


def test_easy_models_keep_their_first_estimate(monkeypatch):
    monkeypatch.setattr(mode_checks, "_combine", pytest.fail)
    for model in (make("rbm"), make("visible"), fg.Ising.lattice((8, 8), 0.3)):
        assert fg.ais(model, n_steps=1000, seed=0).converged


def test_many_modes_that_annealing_weighs_rightly_stay_right():
    model, scores = fg.Ising(sparse.block_diag([np.array([[0, 4], [4, 0]])] * 7)), []
    for seed in range(5):
        result = fg.ais(model, n_steps=300, seed=seed)
        scores.append((result.value - 7 * np.log(4 * np.cosh(4))) / result.stderr)
    assert np.square(scores).sum() < stats.chi2.isf(1e-4, 5)


def test_threads_do_not_change_a_corrected_estimate():
    model, _ = families.draw("flipped rbm", np.random.default_rng(1))
    one, two = (fg.ais(model, n_steps=100, seed=0, threads=n) for n in (1, 2))
    assert one == two


def hidden_clique():
    """40 hidden units that annealing leaves off, though the later visible units turn them on."""
    weights = np.zeros((44, 44))
    weights[4:, 4:] = 1 - np.eye(40)
    weights[:4, 4:] = np.array([[-0.3], [0.05], [0.1], [0.2]])
    weights[4:, :4] = weights[:4, 4:].T
    rows = (np.arange(16)[:, None] >> np.arange(4)) & 1
    sums = np.array([logsumexp(clique_terms(40, 1, v @ weights[:4, 4] - 19.5)) for v in rows])
    model = fg.BoltzmannMachine(weights, np.r_[np.zeros(4), np.full(40, -19.5)], n_hidden=40)
    return model, rows, sums - logsumexp(sums)


def test_sums_over_hidden_units_count_both_phases():
    model, rows, truth = hidden_clique()
    result = fg.log_likelihood(model, rows.repeat(2, axis=0), n_steps=500, seed=0)
    np.testing.assert_allclose(result.per_row, truth.repeat(2), atol=0.15)
    assert abs(result.value - truth.mean()) < Z * result.stderr < 0.2


def test_rows_that_are_left_unchecked_are_flagged(monkeypatch):
    monkeypatch.setattr(hidden_checks, "_MAX_ROWS", 3)
    model, rows, truth = hidden_clique()
    with pytest.warns(fg.MixingWarning, match="sums over hidden units fell short"):
        result = fg.log_likelihood(model, rows, n_steps=500, seed=0)
    assert not result.converged
    assert abs(result.value - truth.mean()) < 2 * result.stderr
