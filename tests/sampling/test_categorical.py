"""Categorical models in chains, traces, tempering, annealing, batches and stores."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats

import fastgibbs as fg
from fastgibbs._chains import check_snapshot, start
from fastgibbs._models.scales import field_scale
from tests.categorical import (
    all_states,
    index_of,
    random_categorical_rbm,
    random_potts,
    slow_probabilities,
)

POTTS = random_potts([3, 5, 2], scale=0.7, forbidden=[4])
RBM = random_categorical_rbm([3, 4], 2, scale=0.7, forbidden=[0])
BOTH = pytest.mark.parametrize("model", [POTTS, RBM], ids=["potts", "rbm"])


class Metropolis(fg.extend.Sampler):
    def sweep(self, model, states, beta, rng):
        sizes = [*getattr(model, "n_states", []), *[2] * model.n_units][: model.n_units]
        proposed = rng.integers(sizes, size=states.shape)
        after = model.energy(proposed)
        gain = beta * (model.energy(states) - np.nan_to_num(after, posinf=0))
        accepted = (np.log(rng.random(len(states))) < gain) & np.isfinite(after)
        return np.where(accepted[:, None], proposed, states)


def fits(model, states, p):
    """A chi-square test of independent states, with a false-alarm rate of 1e-4."""
    counts = np.bincount(index_of(model, states), minlength=len(p))
    expected = p / p.sum() * len(states)
    large = expected > 10
    pooled = [np.append(x[large], x[~large].sum() + 10) for x in (counts, expected)]
    return not counts[p == 0].any() and stats.chisquare(*pooled).pvalue > 1e-4


def all_equal_pairs(n_units, q):
    couplings = sparse.kron(1 - np.eye(n_units), np.eye(q), "csr") / n_units
    return fg.Potts(couplings, n_states=q)


SAMPLERS = [
    fg.RandomScan(),
    fg.SystematicScan(),
    fg.BlockGibbs(),
    fg.Tempering([0, 0.5, 1]),
    fg.Cycle(Metropolis(), fg.RandomScan()),
]


@BOTH
@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda sampler: type(sampler).__name__)
@pytest.mark.parametrize("held", [None, 0])
def test_chains_reach_the_distribution(model, sampler, held):
    clamp = np.arange(model.n_units) == held
    init = [1, 0, 1, 0][: model.n_units]
    chains = fg.Chains(model, 4000, sampler=sampler, beta=0.8, init=init, clamp=clamp, seed=0)
    chains.advance(25)
    matches = (all_states(model) == init)[:, clamp].all(axis=1)
    assert fits(model, chains.states, slow_probabilities(model, 0.8) * matches)
    assert not fits(model, chains.states, slow_probabilities(model, 1.1) * matches)
    np.testing.assert_array_equal(chains.clamp[0], clamp)
    np.testing.assert_allclose(chains.energy, model.energy(chains.states), atol=1e-6)


@BOTH
def test_starts_and_infinite_temperature_are_uniform_over_allowed_states(model):
    chains = fg.Chains(model, 4000, beta=0.0, seed=0)
    assert fits(model, chains.states, slow_probabilities(model, 0.0))
    chains.advance(1)
    assert fits(model, chains.states, slow_probabilities(model, 0.0))


@pytest.mark.parametrize("sampler", [None, fg.RandomScan()])
def test_hidden_units_are_drawn_given_the_codes(sampler):
    chains = fg.Chains(RBM, 4000, sampler=sampler, init=[2, 1], seed=0)
    matches = (all_states(RBM)[:, :2] == [2, 1]).all(axis=1)
    assert fits(RBM, chains.states, slow_probabilities(RBM) * matches)


def test_parameters_can_change_under_running_chains():
    chains, other = fg.Chains(POTTS, 4000, seed=0), random_potts([3, 5, 2], seed=1)
    chains.set_parameters(couplings=other.couplings, field=other.field)
    chains.advance(25)
    assert fits(other, chains.states, slow_probabilities(other))
    with pytest.raises(ValueError, match="a chain has state 1 for unit 1, which the model forbids"):
        chains.model = POTTS
    with pytest.raises(ValueError, match="unit 0 has 5 states in the new model, and 3 in"):
        chains.model = random_potts([5, 3, 2])
    with pytest.raises(TypeError, match="no n_states"):
        chains.set_parameters(n_states=2)
    chains = fg.Chains(fg.Potts.lattice(2, 3, periodic=False), 2)
    chains.set_parameters(field=[[0, 0, 99], [99, 0, 0]])
    chains.advance(1)
    assert chains.states.tolist() == [[2, 0], [2, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": [0, 5, 0]}, "5 for unit 1, which is out of range"),
        ({"init": [0, 1, 0]}, "forbids"),
        ({"sampler": fg.Tempering(houdayer=True)}, "binary units only"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fg.sample(POTTS, 1, **options)


@pytest.mark.parametrize(
    ("name", "byte", "message"),
    [
        ("packed", 0b00001000, "exactly one state"),
        ("packed", 0b00001011, "exactly one state"),
        ("hotter", 0b00010001, "forbids"),
        ("clamp", 0b00000001, "only some states"),
    ],
)
def test_stored_chains_must_be_one_hot(name, byte, message):
    first = start(POTTS, 1, sampler=fg.Tempering([0, 1]), init=[0, 0, 0], clamp=[False] * 3)
    broken = first.arrays[name].copy()
    broken[..., 0] = byte
    with pytest.raises(ValueError, match=message):
        check_snapshot(replace(first, arrays=first.arrays | {name: broken}))


@BOTH
def test_a_trace_counts_states(model):
    trace = fg.sample(model, 50, n_chains=4, unit_means=True, pair_means=True, seed=0)
    states, n = trace.states, len(model.n_states)
    z = np.hstack([np.eye(q)[states[..., i].ravel()] for i, q in enumerate(model.n_states)])
    h = states[..., n:].reshape(len(z), -1)
    np.testing.assert_allclose(trace.unit_means, np.hstack([z, h]).mean(axis=0))
    np.testing.assert_allclose(trace.pair_means, z.T @ (h if model is RBM else z) / len(z))
    np.testing.assert_allclose(trace.energy, model.energy(states))
    q = model.n_states.max()
    share = (states[..., :n, None] == np.arange(q)).mean(axis=2).max(axis=2)
    np.testing.assert_allclose(trace.magnetization, (q * share - 1) / (q - 1), atol=1e-12)
    chance = np.mean(1 / np.array([*model.n_states, *[2] * (model.n_units - n)]))
    equal = (states[::2] == states[1::2]).mean(axis=2)
    np.testing.assert_allclose(trace.overlap, (equal - chance) / (1 - chance), atol=1e-12)


def test_two_states_agree_with_the_ising_twin():
    potts = fg.Potts.lattice((6, 6), 2, 0.6)
    traces = [fg.sample(model, 2000, n_chains=16, seed=0) for model in (potts, potts.to_ising())]
    for series in (lambda t: t.energy, lambda t: abs(t.magnetization), lambda t: t.overlap**2):
        a, b = (trace.expectation(series(trace)) for trace in traces)
        assert abs(a.value - b.value) < 4 * np.hypot(a.stderr, b.stderr)
    assert field_scale(potts) == pytest.approx(field_scale(potts.to_ising()))


def test_chains_stuck_in_the_disordered_phase_are_reported():
    # With 8 states the ordered phase takes over at beta 4.54, and the other is stable up to 8.
    options = {"n_chains": 4, "burn_in": 20, "beta": 4.7, "sampler": fg.SystematicScan()}
    trace = fg.sample(all_equal_pairs(250, 8), 200, seed=0, **options)
    assert trace.magnetization.max() < 0.4
    with pytest.warns(fg.MixingWarning, match="no chain visited a mode"):
        trace.expectation("energy")


def test_one_ordered_state_serves_only_what_treats_codes_alike():
    trace = fg.sample(fg.Potts.lattice((8, 8), 3), 1000, beta=1.3, init=[2] * 64, seed=0)
    assert trace.summary()["magnetization"].value > 0.9
    with pytest.warns(fg.MixingWarning, match="treats all codes alike.*SwendsenWang"):
        trace.expectation(lambda s: (s == 2).mean(axis=1))


def test_annealing_colours_a_graph_and_finds_ground_states():
    colouring = fg.Potts.lattice((6, 6), 3, -1.0)
    assert fg.anneal(colouring, n_sweeps=300, seed=0).energy.min() == 0
    for model in POTTS, RBM:
        found = fg.anneal(model, n_sweeps=100, seed=0)
        assert found.energy.min() == pytest.approx(model.energy(all_states(model)).min())
        np.testing.assert_allclose(found.energy, model.energy(found.states))


def test_a_batch_mixes_kinds_of_model(tmp_path):
    models = [POTTS, fg.Ising.lattice(7), RBM, random_potts([5, 3, 2])]
    options = {"n_chains": 2000, "burn_in": 25, "seed": 0, "unit_means": True}
    traces = fg.sample_many(models, 1, store=tmp_path / "run", **options)
    with ThreadPoolExecutor(2) as pool:
        shared = fg.sample_many(models, 1, executor=pool, **options)
    for model, *same in zip(models, traces, shared, fg.load(tmp_path / "run"), strict=True):
        assert all(np.array_equal(trace.states, same[0].states) for trace in same)
        np.testing.assert_allclose(same[2].energy, model.energy(same[0].states), atol=1e-12)
        if not isinstance(model, fg.Ising):
            assert fits(model, same[0].states[:, 0], slow_probabilities(model))


@BOTH
@pytest.mark.parametrize("sampler", [None, fg.Tempering(n_replicas=3, keep_all=True)])
def test_stores_and_files_resume_to_the_same_bits(model, sampler, tmp_path):
    options = {"sampler": sampler, "seed": 0, "pair_means": True}
    fg.sample(model, 10, store=tmp_path / "run", **options)
    resumed, whole = (fg.sample(model, 25, store=s, **options) for s in (tmp_path / "run", None))
    np.testing.assert_array_equal(resumed.states, whole.states)
    np.testing.assert_array_equal(resumed.pair_means, whole.pair_means)
    chains = fg.Chains(model, 5, sampler=sampler, seed=0)
    chains.advance(3)
    fg.save(chains, tmp_path / "chains.fg")
    copies = chains, fg.load(tmp_path / "chains.fg"), pickle.loads(pickle.dumps(chains))
    for each in copies:
        each.advance(3)
        np.testing.assert_array_equal(each.states, chains.states)
