"""Chains that agree and are wrong, and chains that differ and are right."""

import numpy as np
import pytest
import scipy.stats

import fastgibbs as fg
from fastgibbs._diagnostics.estimate import estimate
from tests.inference.likelihood.families import (
    flipped,
    two_phase_clique,
    two_phase_rbm,
    uniform_rbm,
)
from tests.run_helpers import small_models, small_rbm
from tests.sampling.trace.test_estimates import autoregressive

pytestmark = pytest.mark.filterwarnings("error::fastgibbs.MixingWarning", "error::RuntimeWarning")
TWO_PHASES = uniform_rbm(60, 40, 0.5, -1.0, -28.0)[0]  # 99.8% of it has every unit on
MISSED = "no chain visited a mode"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep_states": False},
        {"n_chains": 1},
        {"sampler": fg.Tempering([0.8, 0.9, 1])},
        {"init": np.arange(100) == 0, "clamp": np.arange(100) == 0},
    ],
)
def test_chains_that_all_miss_the_heavier_phase_warn(options):
    trace = fg.sample(TWO_PHASES, 300, seed=0, **{"sampler": fg.BlockGibbs()} | options)
    assert trace.magnetization.max() < 0.5
    for use in (trace.summary, lambda: trace.derived(lambda e: e, e=trace.energy)):
        with pytest.warns(fg.MixingWarning, match=f"{MISSED}.* (99|100)% of the probability"):
            use()


@pytest.mark.parametrize("family", [two_phase_rbm, two_phase_clique])
def test_only_chains_in_the_lighter_phase_warn_whatever_the_signs(family):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        state = rng.bit_generator.state
        for odds in (9, -9):
            rng.bit_generator.state = state
            model, _ = flipped(rng, *family(rng, odds))
            rng.bit_generator.state = state
            family(rng, odds)
            off = rng.random(model.n_units) < 0.5  # the flips, and so the phase that was all off
            doubts = fg.sample(model, 50, init=off, seed=seed)._run_doubts
            assert any(MISSED in doubt for doubt in doubts) == (odds > 0)


@pytest.mark.parametrize("name", small_models())
@pytest.mark.parametrize("keep_states", [False, True])
def test_chains_that_mix_are_not_told_of_modes(name, keep_states):
    fg.sample(small_models()[name], 1500, n_chains=2, keep_states=keep_states, seed=0).summary()


def test_an_antiferromagnet_in_one_of_its_two_orders_warns():
    order = 1 - 2 * (np.indices((8, 8)).sum(axis=0).ravel() % 2)
    trace = fg.sample(fg.Ising.lattice((8, 8), -1.0), 300, beta=0.7, init=order, seed=0)
    with pytest.warns(fg.MixingWarning, match="one side of some other pattern"):
        trace.expectation(lambda s: (s * order).mean(axis=1))
    trace.summary()  # the same in both orders


def test_tempering_without_round_trips_warns():
    model = fg.Ising.lattice((8, 8))
    broken = fg.sample(model, 300, beta=0.6, sampler=fg.Tempering([0, 1]), seed=0)
    with pytest.warns(fg.MixingWarning, match="0 round trips.*more replicas"):
        broken.expectation("energy")
    fg.sample(model, 300, beta=0.6, sampler=fg.Tempering(), seed=0).expectation("energy")


@pytest.mark.parametrize("n_rows", [4, 64])
def test_chains_with_different_clamps_raise_no_false_alarm(n_rows):
    model, rng = small_rbm(), np.random.default_rng(0)
    init = rng.integers(0, 2, (n_rows, 13)).repeat(64 // n_rows, axis=0)
    clamp = np.arange(13) < 8
    states = (np.arange(2**13)[:, None] >> np.arange(13)) & 1
    energies, p = model.energy(states), fg.exact.probabilities(model)
    given = (states[:, clamp] == init[:, None, clamp]).all(axis=2) * p
    truth = np.mean(given @ energies / given.sum(axis=1))
    trace = fg.sample(model, 500, init=init, clamp=clamp, seed=0)
    for result in (trace.summary()["energy"], trace.derived(lambda e: e, e="energy")):
        assert abs(result.value - truth) < 3.9 * result.stderr < 0.05  # false alarms: 1e-4
    assert trace.expectation(trace.overlap).rhat < 1.05
    with pytest.warns(fg.MixingWarning, match="never changed"):
        trace.expectation(lambda s: 0.1 * s[:, 0])


@pytest.mark.parametrize(("n_groups", "n_draws"), [(40, 400), (20, 8), (2, 400)])
def test_errors_within_groups_have_the_right_size(n_groups, n_draws):
    groups, covered = np.arange(40) % n_groups, 0
    for seed in range(150):
        noise = autoregressive(0.5, (40, 20 + n_draws), seed)[:, 20:] * (1 + groups[:, None] % 2)
        result = estimate([noise + 5 * groups[:, None]], noise.shape, groups)
        covered += abs(result.value - 5 * groups.mean()) < result.stderr
    low, high = scipy.stats.binom.interval(0.999, 150, 0.683)
    assert low <= covered <= high


def test_chains_of_one_group_that_disagree_still_warn():
    series = autoregressive(0.0, (4, 500)) + np.array([[0], [2], [9], [9]])
    assert estimate([series], series.shape, np.array([0, 0, 1, 1])).rhat > 1.05
