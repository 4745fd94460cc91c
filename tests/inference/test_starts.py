"""Approximations as the start of chains and of AIS."""

import numpy as np
import pytest
from scipy import stats

import fastgibbs as fg
from fastgibbs._diagnostics.weights import Mass
from fastgibbs._inference.ais import estimate
from fastgibbs._inference.ais.mode_checks import Checked
from tests.small_models import KINDS, random_model

METHODS = [fg.mean_field, fg.belief_propagation]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["rbm", "sparse ising"])
def test_each_chain_draws_its_own_start(method, kind, tmp_path):
    model, n, clamp = random_model(kind, 6), 4000, np.arange(6) < 1
    q = method(model, init=np.ones(6), clamp=clamp)
    counts = (fg.Chains(model, n, init=q, clamp=clamp, seed=0).states > 0).sum(axis=0)
    low, high = stats.binom.interval(1 - 1e-6, n, q.marginals)
    assert ((low <= counts) & (counts <= high)).all()
    assert (fg.anneal(model, n_sweeps=2, init=q, clamp=clamp).states[:, 0] == 1).all()
    fg.sample(model, 1, burn_in=0, init=q, store=tmp_path, seed=0)
    resumed = fg.sample(model, 3, burn_in=0, init=q, store=tmp_path)
    np.testing.assert_array_equal(
        resumed.packed, fg.sample(model, 3, burn_in=0, init=q, seed=0).packed
    )
    with pytest.raises(ValueError, match="marginals of the model's 3 units"):
        fg.Chains(fg.Ising.lattice(3), 2, init=q)


@pytest.mark.parametrize("kind", KINDS)
def test_ais_from_mean_field_finds_log_z(kind):
    model = random_model(kind, 12)
    found = fg.ais(model, beta=0.8, init=fg.mean_field(model, beta=0.8), n_steps=150, seed=0)
    assert found.converged
    assert found.stderr < 0.05
    assert abs(found.value - fg.exact.log_partition(model, 0.8)) < 4.5 * found.stderr  # 1 in 1e5


def test_an_estimate_below_the_bound_is_flagged(monkeypatch):
    model = fg.Ising.lattice(6, field=0.5)
    q = fg.mean_field(model)
    monkeypatch.setattr(estimate, "check_modes", lambda *_: Checked(Mass(q.log_z - 1, 1e-4)))
    with pytest.warns(fg.MixingWarning, match="below the mean-field bound"):
        found = fg.ais(model, init=q, n_steps=100, seed=0)
    assert (found.converged, found.stderr) == (False, pytest.approx(1))
    with pytest.raises(ValueError, match="result of mean_field"):
        fg.ais(model, init=np.ones(6))
