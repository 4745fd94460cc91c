"""Functions of means, overlaps, arrays of values, and the advice to use clusters."""

import numpy as np
import pytest
import scipy.sparse
import scipy.stats

import fastgibbs as fg
from fastgibbs._diagnostics.advice import suits_clusters
from fastgibbs._sampling.trace.expectations import Series
from fastgibbs._sampling.trace.jackknife import estimate_derived
from tests.run_helpers import small_rbm
from tests.sampling.trace.test_estimates import autoregressive

pytestmark = pytest.mark.filterwarnings("error::fastgibbs.MixingWarning", "error::RuntimeWarning")
LATTICE = fg.Ising.lattice((4, 4))


@pytest.fixture(scope="module")
def trace():
    return fg.sample(LATTICE, 1001, n_chains=16, beta=0.35, seed=0)


def derived(f, **arrays):
    return estimate_derived(f, {k: Series(k, iter([x]), x.shape, None) for k, x in arrays.items()})[
        0
    ]


def test_heat_susceptibility_and_binder_ratio_match_enumeration(trace):
    states = 2 * ((np.arange(2**16)[:, None] >> np.arange(16)) & 1) - 1
    p = fg.exact.probabilities(LATTICE, beta=0.35)
    for f, of in [
        (lambda a, b: b - a**2, LATTICE.energy),
        (lambda a, b: b - a**2, lambda s: abs(s.mean(axis=-1))),
        (lambda a, b: 1 - b / (3 * a**2), lambda s: s.mean(axis=-1) ** 2),
    ]:
        x, exact = of(trace.states), of(states)
        result = trace.derived(f, a=x, b=x**2)
        assert result.value == pytest.approx(f(x.mean(), np.mean(x**2)))
        truth = f(p @ exact, p @ exact**2)
        assert abs(result.value - truth) < 3.9 * result.stderr < 0.1 * truth  # false alarms: 1e-4


@pytest.mark.parametrize(("rho", "shape"), [(0.95, (2, 4000)), (0.99, (32, 61))])
def test_errors_cover_the_truth_two_times_in_three(monkeypatch, rho, shape):
    monkeypatch.setattr("fastgibbs._sampling.trace.jackknife._MAX_BATCHES", 256)
    monkeypatch.setattr("fastgibbs._diagnostics.estimate.MAX_POINTS", 256)
    covered = naive = 0
    for seed in range(200):
        x = 3 + autoregressive(rho, (shape[0], 500 + shape[1]), seed)[:, 500:]
        result = derived(lambda a, b: b / a, a=x, b=x**2)
        covered += abs(result.value - 10 / 3) < result.stderr
        naive += abs(result.value - 10 / 3) < scipy.stats.sem(x**2 / 3 - 10 / 9 * x, axis=None)
    low, high = scipy.stats.binom.interval(0.999, 200, 0.683)
    assert naive < low <= covered <= high


def test_a_large_mean_does_not_spoil_the_error_of_a_spread():
    x = autoregressive(0.5, (4, 3000))
    near, far = (derived(lambda a, b: np.sqrt(b - a**2), a=y, b=y**2) for y in (x, x + 1e4))
    assert far.stderr == pytest.approx(near.stderr, rel=1e-3)


def test_names_functions_and_arrays_are_the_same_series(trace):
    plain = trace.expectation("energy")
    for given in ("energy", LATTICE.energy, trace.energy, trace.energy.tolist()):
        assert trace.expectation(given).stderr == pytest.approx(plain.stderr)
        result = trace.derived(lambda f: f, f=given)
        assert (result.value, result.ess, result.rhat) == (plain.value, plain.ess, plain.rhat)
        assert result.stderr == pytest.approx(plain.stderr, rel=0.1)


def test_series_and_results_may_be_arrays(trace):
    result = trace.derived(lambda s, m: s[:3] - m, s=trace.states, m="magnetization")
    direct = trace.expectation(trace.states[..., :3] - trace.magnetization[..., None])
    np.testing.assert_allclose(result.value, direct.value)
    np.testing.assert_allclose(result.stderr, direct.stderr, rtol=0.2)
    assert result.ess.shape == result.rhat.shape == (3,)


def test_bad_series_are_refused(trace):
    for values in (trace.energy.T, trace.energy[0], trace.energy[:, 1:]):
        with pytest.raises(ValueError, match=r"\(16, 1001, \.\.\.\)"):
            trace.expectation(values)
    with pytest.raises(TypeError, match="array of real values"):
        trace.derived(lambda a: a, a=trace.energy * 1j)
    with pytest.raises(ValueError, match="equally many chains"):
        trace.derived(lambda a, b: a, a=trace.energy, b=trace.overlap)
    with pytest.raises(TypeError, match="name the series"):
        trace.derived(lambda: 0)
    with pytest.raises(TypeError, match="must return a real number"):
        trace.derived(lambda a: None, a="energy")


def test_derived_warns_like_expectation(trace):
    with pytest.warns(fg.MixingWarning, match="^a has R-hat") as caught:
        trace.derived(lambda a: a**2, a=trace.energy + 10 * np.arange(16)[:, None])
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(fg.MixingWarning, match="^f is not finite"):
        trace.derived(lambda a: np.nan, a="energy")


@pytest.mark.parametrize("model", [fg.Ising.lattice((5, 13)), small_rbm()])
def test_the_overlap_is_the_mean_product_of_two_chains(model, tmp_path):
    trace = fg.sample(model, 30, n_chains=5, beta=0.2, seed=0, store=tmp_path)
    spins = np.where(trace.states > 0, 1, -1)
    np.testing.assert_allclose(trace.overlap, (spins[[0, 2]] * spins[[1, 3]]).mean(axis=2))
    assert trace.window(0, 0).overlap.shape == (2, 0)
    with pytest.raises(ValueError, match="n_chains=2"):
        _ = fg.sample(model, 1, n_chains=1).overlap


def signed_lattice(share, side=12):
    upper = scipy.sparse.triu(fg.Ising.lattice((side, side)).couplings)
    upper.data[np.random.default_rng(0).random(upper.nnz) < share] *= -1
    return fg.Ising(upper + upper.T)


def test_clusters_suit_sparse_unfrustrated_models_with_small_fields():
    ferro = signed_lattice(0)
    signs = np.random.default_rng(0).choice([-1, 1], 144)
    mattis = fg.Ising(ferro.couplings.toarray() * np.outer(signs, signs))
    for model in (ferro, ferro.to_boltzmann(), mattis, signed_lattice(0.02), signed_lattice(0.98)):
        assert suits_clusters(model)
    dense, in_field = fg.Ising(1 - np.eye(40)), fg.Ising.lattice((8, 8), field=1)
    for model in (signed_lattice(0.5), signed_lattice(1, side=3), dense, in_field, small_rbm()):
        assert not suits_clusters(model)


def test_only_a_slow_run_without_clusters_is_told_of_them(monkeypatch):
    def message(n_draws, beta):
        trace = fg.sample(fg.Ising.lattice((16, 16)), n_draws, n_chains=4, beta=beta, seed=0)
        with pytest.warns(fg.MixingWarning) as caught:
            trace.summary()
        return str(caught[0].message)

    assert "fastgibbs.SwendsenWang() or fastgibbs.Wolff()" in message(300, 0.44)
    assert "Wolff" not in message(10, 0.05)
    monkeypatch.setattr("fastgibbs._diagnostics.advice.Wolff", fg.BlockGibbs)
    assert "Wolff" not in message(300, 0.44)
