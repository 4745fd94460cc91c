"""Swendsen-Wang and Wolff on the standard Potts model, against sums and published values."""

import numpy as np
import pytest
from scipy import stats

import fastgibbs as fg
from fastgibbs._chains import resume, start
from fastgibbs._models import unpack
from tests.categorical import (
    all_states,
    index_of,
    random_categorical_rbm,
    random_potts,
    slow_probabilities,
)
from tests.chains.samplers.test_clusters import FALSE_ALARM, SW, both, every_kernel
from tests.references import CRITICAL_BETA, kaufman_mean_energy


def running(model, sampler, kernel, n_chains, **options):
    return resume(start(model, n_chains, sampler=sampler, seed=0, **options), kernel=kernel)


def with_fields(model, forbidden=()):
    field = np.random.default_rng(0).normal(size=len(model.field)) / 2
    field[list(forbidden)] = -np.inf
    return fg.Potts(model.couplings, field, n_states=model.n_states)


def p_value(indices, p):
    counts = np.bincount(indices, minlength=len(p))
    assert not counts[p == 0].any()
    pooled = np.where(p * len(indices) < 10, p.argmax(), np.arange(len(p)))
    counts, p = np.bincount(pooled, counts), np.bincount(pooled, p)
    return stats.chisquare(counts[p > 0], len(indices) * p[p > 0]).pvalue


@every_kernel
@pytest.mark.parametrize("has_fields", [False, True])
def test_each_chain_reaches_the_distribution_of_its_own_beta(sampler, kernel, has_fields):
    model, betas = fg.Potts.lattice(4, 3), np.array([0.0, 0.9])
    model = with_fields(model, [1, 9]) if has_fields else model
    chains = running(model, sampler, kernel, 8000)
    chains.engine.set_betas(betas.repeat(4000))
    chains.advance(100)
    found = index_of(model, unpack(model, chains.packed())).reshape(2, -1)
    for beta, indices in zip(betas, found, strict=True):
        assert p_value(indices, slow_probabilities(model, beta)) > FALSE_ALARM
    assert p_value(found[1], slow_probabilities(model, 1.1)) < FALSE_ALARM


@every_kernel
def test_free_units_across_words_follow_their_clamped_neighbours(sampler, kernel):
    model, free = with_fields(fg.Potts.lattice((9, 15), 3)), [63, 64, 78, 134]
    init, is_free = np.random.default_rng(1).integers(3, size=135), np.isin(np.arange(135), free)
    sampler = sampler if sampler == SW else fg.Wolff(100)
    chains = running(model, sampler, kernel, 2000, init=init, clamp=~is_free)
    chains.advance(30)
    states, small = unpack(model, chains.packed()), fg.Potts.lattice(4, 3)
    assert (states == init)[:, ~is_free].all()
    whole = np.tile(init, (81, 1))
    whole[:, free] = all_states(small)
    weights = np.exp(model.energy(init) - model.energy(whole))
    assert p_value(index_of(small, states[:, free]), weights / weights.sum()) > FALSE_ALARM


@every_kernel
@pytest.mark.parametrize(("n_units", "q"), [(64, 1), (65, 256), (129, 5)])
def test_cuts_and_threads_change_nothing(sampler, kernel, n_units, q):
    model = fg.Potts.lattice(n_units, q, 2.0)
    one, other = (running(model, sampler, kernel, 3) for _ in range(2))
    other.engine.threads = 1
    draws = one.record(5, 2)
    other.advance(4)
    other = resume(other.snapshot(), kernel=kernel)
    other.advance(6)
    np.testing.assert_array_equal(draws[:, -1], other.packed())
    np.testing.assert_allclose(one.engine.energies(), model.energy(unpack(model, one.packed())))


@every_kernel
def test_a_rare_state_has_its_chance_at_either_end_of_the_words(sampler, kernel):
    field = [-20.0, 0, -20, 0, 0, 0]  # a chance of 8.85 words in 2^32
    model = fg.Potts(fg.Potts.lattice(2, 3, periodic=False).couplings, field, n_states=3)
    engine = running(model, sampler, kernel, 4, init=[1, 0]).engine
    engine.force(2**32 - 1, np.array([8, 9, 2**32 - 10, 2**32 - 9]), 0)
    engine.run(0, 2)
    expected = [0, 1, 1, 2] if sampler == SW else [2, 1, 1, 1]
    assert unpack(model, engine.packed())[:, 0].tolist() == expected


def mean_energy(model, sampler, beta, n_draws):
    """Return the mean energy of a site and its error, from 32 independent chains."""
    chains = running(model, sampler, None, 32, beta=beta, init=np.zeros(model.n_units))
    chains.advance(400)
    means = model.energy(unpack(model, chains.record(n_draws, 20))).mean(axis=1) / model.n_units
    return means.mean(), means.std(ddof=1) / 32**0.5


T = stats.t.isf(FALSE_ALARM / 2, 31)


@pytest.mark.parametrize("sampler", [SW, fg.Wolff(3)], ids=str)
def test_two_states_have_kaufmans_critical_energy(sampler):
    value, error = mean_energy(fg.Potts.lattice((16, 16), 2), sampler, 2 * CRITICAL_BETA, 40)
    assert abs(value - (kaufman_mean_energy((16, 16), CRITICAL_BETA) / 512 - 1)) < T * error < 0.02


@pytest.mark.parametrize("sampler", [SW, fg.Wolff(3)], ids=str)
@pytest.mark.parametrize(("q", "exponent"), [(3, 4 / 5), (4, 1 / 2)])
def test_the_critical_energy_extrapolates_to_the_exact_one(sampler, q, exponent):
    # On a torus the excess falls like side^-x, where x is the energy's scaling dimension. The next
    # terms, logarithmic for four states, are allowed a fifth of the excess at the smaller side.
    beta, ratio = np.log(1 + q**0.5), 4.0**-exponent
    (small, small_error), (large, large_error) = (
        mean_energy(fg.Potts.lattice((side, side), q), sampler, beta, 60) for side in (8, 32)
    )
    exact, limit = -(1 + q**-0.5), (large - ratio * small) / (1 - ratio)
    error = np.hypot(large_error, ratio * small_error) / (1 - ratio)
    assert abs(limit - exact) < T * error + abs(small - exact) / 5 < 0.1


@both
def test_it_runs_within_tempering_and_cycles(sampler):
    model = with_fields(fg.Potts.lattice(4, 3), [0])
    for outer in fg.Tempering([0.3, 1.0], sampler=sampler), fg.Cycle(sampler, fg.SystematicScan()):
        chains = fg.Chains(model, 3000, sampler=outer, seed=0)
        chains.advance(60)
        assert p_value(index_of(model, chains.states), slow_probabilities(model)) > FALSE_ALARM


@both
def test_other_categorical_models_are_refused(sampler):
    for model in random_potts([3, 3]), random_potts([2, 3]), random_categorical_rbm([3], 2):
        with pytest.raises(ValueError, match="or a standard Potts model"):
            fg.Chains(model, 1, sampler=sampler)
    with pytest.raises(ValueError, match="couplings of 0 or more, got -1"):
        fg.Chains(fg.Potts.lattice(4, 3, -1.0), 1, sampler=sampler)
