"""What runs and traces make of a model that has no pairwise form."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastgibbs as fg
from tests.models.test_new_model import ENERGIES, MODEL, OPTIONS, Gibbs, Triples


def test_its_stored_trace_has_all_that_needs_no_pairs(tmp_path):
    whole = fg.sample(MODEL, 100, **OPTIONS)
    with ThreadPoolExecutor(2) as pool:
        fg.sample(MODEL, 100, unit_means=True, store=tmp_path, executor=pool, **OPTIONS)
    trace = fg.load(tmp_path)
    states = whole.states
    np.testing.assert_allclose(trace.unit_means, states.mean(axis=(0, 1)))
    np.testing.assert_allclose(trace.overlap, (states[::2] * states[1::2]).mean(axis=-1))
    assert trace.expectation(lambda s: s[:, 0]).value == pytest.approx(states[..., 0].mean())
    assert trace.summary()["magnetization"].value == pytest.approx(states.mean())
    assert trace.converged
    with pytest.raises(TypeError, match=r"pair_means.*Triples"):
        trace.pair_means  # noqa: B018


def test_its_stuck_chains_are_reported():
    trace = fg.sample(Triples(np.full(6, 9.0), 0.0), 60, **OPTIONS)
    with pytest.warns(fg.MixingWarning, match="different modes.*larger moves"):
        assert trace.states.shape == (32, 60, 6)
    assert not trace.converged


def test_pair_means_are_refused_before_a_store_is_made(tmp_path):
    models = [fg.Ising.lattice(5), MODEL]
    with pytest.raises(TypeError, match=r"pair_means.*Triples"):
        fg.sample_many(models, 2, pair_means=True, store=tmp_path / "run", **OPTIONS)
    assert not list(tmp_path.iterdir())


def test_it_anneals_along_given_betas():
    result = fg.anneal(MODEL, betas=[0.1, 3], n_sweeps=30, sampler=Gibbs(), seed=0)
    assert result.energy.min() == pytest.approx(ENERGIES.min())
    with pytest.raises(TypeError, match=r"without betas.*Triples"):
        fg.anneal(MODEL, sampler=Gibbs())
