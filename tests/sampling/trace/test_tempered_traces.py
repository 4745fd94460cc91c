"""Tempering through `sample`: the tuned ladder, the rungs, stores and executors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastgibbs as fg
from tests.run_helpers import EVERYTHING, assert_same_trace, small_rbm


def test_tempering_weighs_two_modes_exactly_where_a_plain_run_warns():
    model = fg.Ising(1 - np.eye(12), np.full(12, 0.05))
    ones = np.bitwise_count(np.arange(2**12))
    truth = fg.exact.probabilities(model)[ones > 6].sum()

    def upper_mode(states):
        return states.sum(axis=1) > 0

    for init in (None, -np.ones(12)):
        with pytest.warns(fg.MixingWarning, match="Tempering"):
            fg.sample(model, 500, init=init, seed=0).expectation(upper_mode)
    trace = fg.sample(model, 2000, init=-np.ones(12), sampler=fg.Tempering(n_replicas=8), seed=0)
    weight = trace.expectation(upper_mode)
    assert abs(weight.value - truth) < 3.9 * weight.stderr < 0.02  # false alarms: 1e-4
    assert weight.rhat < 1.05
    assert trace.swap_rates.shape == (7,)
    assert np.ptp(trace.swap_rates) < 0.15
    assert trace.round_trips.shape == (64,)
    assert trace.round_trips.min() > 0


def test_each_rung_follows_its_own_temperature():
    model, sampler = small_rbm(), fg.Tempering([0.0, 0.4, 1.0], keep_all=True)
    states = (np.arange(2**13)[:, None] >> np.arange(13)) & 1
    trace = fg.sample(model, 300, sampler=sampler, beta=2.0, burn_in=50, seed=0, **EVERYTHING)
    for rung, beta in enumerate([0.0, 0.8, 2.0]):
        at = trace.at_rung(rung)
        assert at.beta == beta
        energy = at.expectation("energy")
        truth = fg.exact.probabilities(model, beta=beta) @ model.energy(states)
        assert abs(energy.value - truth) < 3.9 * energy.stderr  # false alarms: 1e-4
        np.testing.assert_allclose(at.energy, model.energy(at.states), atol=1e-12)
        np.testing.assert_allclose(at.unit_means, at.states.mean(axis=(0, 1)))
        assert np.array_equal(at.observables["head"], at.states[..., :2])
    assert_same_trace(trace.at_rung(-1), trace)
    last_only = fg.sample(model, 300, sampler=fg.Tempering([0, 0.4, 1]), beta=2, burn_in=50, seed=0)
    assert np.array_equal(last_only.packed, trace.packed)
    with pytest.raises(ValueError, match="keep_all=True"):
        last_only.at_rung(0)
    with pytest.raises(ValueError, match="at most 2"):
        trace.at_rung(3)


@pytest.mark.parametrize("keep_all", [False, True])
def test_a_store_and_an_executor_keep_the_ladder_and_the_bits(monkeypatch, tmp_path, keep_all):
    sampler = fg.Tempering(n_replicas=4, keep_all=keep_all)
    options = {"n_chains": 130, "burn_in": 5, "thin": 2, "seed": 0, **EVERYTHING}
    expected = fg.sample(small_rbm(), 20, sampler=sampler, **options)
    fg.sample(small_rbm(), 7, sampler=sampler, store=tmp_path, **options)
    monkeypatch.setattr(fg.Tempering, "_tuned", pytest.fail)
    with ThreadPoolExecutor(2) as pool:
        fg.sample(small_rbm(), 20, sampler=sampler, store=tmp_path, executor=pool, **options)
    repeated = fg.sample(small_rbm(), 20, sampler=expected.sampler, **options)
    for trace in (fg.load(tmp_path), repeated):
        assert_same_trace(trace, expected)
        assert np.array_equal(trace.swap_rates, expected.swap_rates)
        assert np.array_equal(trace.round_trips, expected.round_trips)
        if keep_all:
            assert_same_trace(trace.at_rung(1), expected.at_rung(1))
    with pytest.raises(ValueError, match=r"sampler\.n_replicas is 4"):
        fg.sample(small_rbm(), 20, sampler=fg.Tempering(n_replicas=5), store=tmp_path, **options)


def test_a_plain_run_has_no_swaps():
    trace = fg.sample(small_rbm(), 1)
    assert (trace.swap_rates, trace.round_trips) == (None, None)
