"""A sampler written against `fastgibbs.extend` alone, and `Cycle`, in every driver."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import fastgibbs as fg
from tests.chains.samplers.test_tempering import fits
from tests.run_helpers import assert_same_trace
from tests.small_models import KINDS, all_states, random_model


class Metropolis(fg.extend.Sampler):
    def __init__(self, bias=1.0):
        self.bias = bias

    def sweep(self, model, states, beta, rng):
        low, chains = -isinstance(model, fg.Ising), np.arange(len(states))
        energy = model.energy(states)
        for _ in range(model.n_units):
            units, trial = rng.integers(model.n_units, size=len(states)), states.copy()
            trial[chains, units] = 1 + low - trial[chains, units]
            new = model.energy(trial)
            accept = rng.exponential(size=len(states)) > self.bias * beta * (new - energy)
            states[accept], energy[accept] = trial[accept], new[accept]
        return states


@dataclass
class Returns(fg.extend.Sampler):
    function: object

    def sweep(self, model, states, beta, rng):
        return self.function(states, rng)


SPINS = random_model("dense ising", 3, seed=3, scale=1.5)
OWN = {
    "alone": Metropolis(),
    "tempered": fg.Tempering([0.4, 1], Metropolis()),
    "in a cycle": fg.Cycle(Metropolis(), fg.RandomScan()),
    "both": fg.Tempering(sampler=fg.Cycle(fg.BlockGibbs(), Metropolis()), n_replicas=2),
}
ALL = OWN | {"compiled cycle": fg.Cycle(fg.RandomScan(), fg.BlockGibbs())}
every_sampler = pytest.mark.parametrize("sampler", ALL.values(), ids=ALL)


@pytest.mark.parametrize("sampler", OWN.values(), ids=OWN)
def test_verify_passes_it(sampler):
    report = fg.verify(SPINS, sampler, n_moves=2**15)
    assert report.ok, report
    assert report.statistical


@pytest.mark.parametrize("sampler", [Metropolis(1.2), fg.Tempering([0.4, 1], Metropolis(1.5))])
def test_verify_fails_a_biased_copy(sampler):
    assert not fg.verify(SPINS, sampler, n_moves=2**17).stationary


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("held", [[0, 4], [0, 1, 2], [0, 1, 2, 3, 4]])
def test_each_chain_gets_the_model_of_its_own_free_units(kind, held):
    model, n = random_model(kind, 5), 3000
    states, mask = all_states(model), np.isin(np.arange(5), held)
    init, clamp = states[[5, 26, 0] * n], np.tile([mask, mask, mask & False], (n, 1))
    chains = fg.Chains(model, 3 * n, sampler=Metropolis(), beta=0.7, init=init, clamp=clamp, seed=0)
    chains.advance(8)
    assert (chains.states == init)[clamp].all()
    for k in range(3 if len(held) < 5 else 0):
        p = fg.exact.probabilities(model, 0.7) * (states == init[k])[:, clamp[k]].all(axis=1)
        assert fits(chains.packed[k::3], p / p.sum())


@every_sampler
def test_cuts_threads_executors_and_resumes_give_the_same_bits(sampler, tmp_path):
    options = {"n_chains": 130, "burn_in": 2, "sampler": sampler, "seed": 1}
    whole = fg.sample(SPINS, 6, threads=1, **options)
    fg.sample(SPINS, 2, store=tmp_path / "run", **options)
    assert_same_trace(fg.sample(SPINS, 6, store=tmp_path / "run", **options), whole)
    assert_same_trace(fg.load(tmp_path / "run"), whole)
    with ThreadPoolExecutor(3) as pool:
        assert_same_trace(fg.sample(SPINS, 6, executor=pool, **options), whole)
    chains = fg.Chains(SPINS, 130, sampler=whole.sampler, seed=1)
    chains.advance(3)
    fg.save(pickle.loads(pickle.dumps(chains)), tmp_path / "chains.fg")
    chains = fg.load(tmp_path / "chains.fg", sampler=sampler)
    chains.advance(5)
    np.testing.assert_array_equal(chains.packed, whole.packed[:, -1])


def test_no_two_chains_sweeps_parts_or_seeds_share_random_numbers():
    seen = []

    def note(states, rng):
        seen.extend(rng.integers(2**62, size=len(states)))
        return states

    for seed in 0, 1:
        fg.Chains(SPINS, 200, sampler=fg.Cycle(Returns(note), Returns(note)), seed=seed).advance(3)
    assert len(set(seen)) == len(seen) == 2 * 200 * 2 * 3


def test_a_file_holds_no_code_and_refuses_other_settings(tmp_path):
    fg.save(fg.Chains(SPINS, 2, sampler=Metropolis()), tmp_path / "chains.fg")
    for sampler in None, Metropolis(0.5), fg.BlockGibbs():
        with pytest.raises(ValueError, match=r"ran Metropolis .*sampler="):
            fg.load(tmp_path / "chains.fg", sampler=sampler)
    assert fg.read_model(tmp_path / "chains.fg").n_units == 3
    fg.sample(SPINS, 1, burn_in=0, sampler=Metropolis(), store=tmp_path / "run")
    with pytest.raises(ValueError, match=r"different run: sampler\.settings"):
        fg.sample(SPINS, 2, burn_in=0, sampler=Metropolis(0.5), store=tmp_path / "run")


def test_stored_chains_of_format_1_open():
    path = Path(__file__).parents[2] / "fixtures" / "own-sampler-chains-1.fg"
    chains = fg.load(path, sampler=Metropolis())
    assert chains.sampler == fg.Tempering([0.5, 1], fg.Cycle(Metropolis(), fg.BlockGibbs()))
    chains.advance(1)
    assert chains.sweeps_done == 4


@every_sampler
def test_it_anneals(sampler):
    best = fg.anneal(SPINS, n_chains=8, n_sweeps=20, sampler=sampler, seed=0)
    assert best.energy.min() == pytest.approx(SPINS.energy(all_states(SPINS)).min())


@pytest.mark.parametrize("kind", ["rbm", "dense boltzmann"])
def test_pcd_runs_it_and_resumes(kind, tmp_path):
    model, method = random_model(kind, 4, scale=0.1), fg.PCD(1, 32, Metropolis())
    data = np.repeat([[0], [1]], model.n_visible, axis=1).repeat([8, 2], axis=0)
    options = {"model": model, "method": method, "epochs": 40, "seed": 0}
    whole = fg.fit(data, **options).model
    gain = fg.exact.log_likelihood(whole, data).value - fg.exact.log_likelihood(model, data).value
    assert gain > 0.3
    fg.fit(
        data, store=tmp_path, callback=lambda result: len(result.history["epoch"]) == 9, **options
    )
    np.testing.assert_array_equal(
        fg.fit(data, store=tmp_path, **options).model.weights, whole.weights
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s, _: None, r"Returns\.sweep must return .* \(4, 3\), got None"),
        (lambda s, _: s[:1], r"got shape \(1, 3\)"),
        (lambda s, _: s > 0, r"Returns\.sweep returns must hold only -1 and \+1"),
        (lambda s, _: s * np.nan, "NaN"),
    ],
)
def test_a_wrong_result_is_named_and_changes_nothing(function, message):
    chains = fg.Chains(SPINS, 4, sampler=Returns(function), seed=0)
    before = chains.states
    with pytest.raises(ValueError, match=message):
        chains.advance(1)
    np.testing.assert_array_equal(chains.states, before)


def test_a_sampler_that_would_not_run_as_written_is_refused():
    class Ignored(fg.SystematicScan):
        sweep = Metropolis.sweep

    class Empty(fg.BlockGibbs.__base__):
        pass

    for sampler in Ignored(), Empty(), Metropolis, object():
        with pytest.raises(TypeError, match=r"fastgibbs\.extend\.Sampler"):
            fg.Chains(SPINS, 1, sampler=sampler)
    with pytest.raises(TypeError, match="abstract"):
        fg.extend.Sampler()
    with pytest.raises(TypeError, match="not known"):
        fg.exact.transition_matrix(SPINS, OWN["both"])
    for parts in (), ([fg.BlockGibbs()],), (fg.Tempering(),):
        with pytest.raises(TypeError, match="write"):
            fg.Cycle(*parts)


def test_a_cycle_is_the_product_of_whole_sweeps():
    step, sweep = (fg.exact.transition_matrix(SPINS, s) for s in (fg.RandomScan(), fg.BlockGibbs()))
    cycle = fg.Cycle(fg.Cycle(fg.RandomScan()), fg.BlockGibbs())
    expected = np.linalg.matrix_power(step.toarray(), 3) @ sweep
    np.testing.assert_allclose(fg.exact.transition_matrix(SPINS, cycle), expected, atol=1e-15)
    for sampler in cycle, fg.Tempering([0.4, 1], cycle):
        report = fg.verify(SPINS, sampler, n_moves=2**11)
        assert report.ok, report
        assert not report.reversible
