import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats

import fastgibbs as fg
from fastgibbs._chains import Snapshot, check_snapshot, resume, snapshot_of, start
from fastgibbs._models import unpack
from tests.scan_helpers import kernel_names

FALSE_ALARM = 1e-5  # of each statistical check
LADDER = [0.0, 0.4, 1.0]


def small_model(kind):
    rng = np.random.default_rng(3)
    if kind == "rbm":
        return fg.RBM(rng.normal(size=(3, 2)), rng.normal(size=3), rng.normal(size=2))
    upper = np.triu(rng.normal(size=(5, 5)), 1) * 0.6
    if kind == "dense":
        return fg.BoltzmannMachine(upper + upper.T, rng.normal(size=5), offset=2.0)
    return fg.Ising(sparse.csr_array(upper + upper.T), rng.normal(size=5) / 3, offset=-1.0)


def exact_law(model, beta):
    every_state = unpack(model, np.arange(2**model.n_units, dtype=np.uint8)[:, None])
    weights = np.exp(-beta * model.energy(every_state))
    return weights / weights.sum()


def fits(packed, law):
    """A chi-squared test of one-byte states, with the rare ones pooled."""
    counts, expected = np.bincount(packed.ravel(), minlength=len(law)), law * packed.size
    cell = np.where(expected < 10, law.argmax(), np.arange(len(law)))
    counts, expected = np.bincount(cell, counts), np.bincount(cell, expected)
    return stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > FALSE_ALARM


def replicas_of(snapshot):
    return snapshot.engine(1).replicas()


def swap_rates(snapshot):
    return snapshot.arrays["swaps"].mean(axis=0) / snapshot.sweeps_done


def round_trips(snapshot):
    return snapshot.arrays["round_trips"]


def tune_ladder(snapshot, threads=None):
    return snapshot.sampler._tuned(snapshot, threads)


def same(a, b):
    return a.arrays.keys() == b.arrays.keys() and all(
        np.array_equal(a.arrays[name], b.arrays[name]) for name in a.arrays
    )


CASES = [
    (kind, scan)
    for kind in ("rbm", "dense", "sparse")
    for scan in (fg.BlockGibbs(), fg.RandomScan(), fg.SystematicScan())
]
every_case = pytest.mark.parametrize(("kind", "scan"), CASES, ids=str)


@every_case
def test_every_rung_has_its_exact_law(kind, scan):
    model = small_model(kind)
    first = start(model, 4000, sampler=fg.Tempering(LADDER, scan, keep_all=True), beta=1.5, seed=1)
    for kernel in kernel_names(model, first.sampler):
        draws = resume(first, kernel=kernel).record(1, 40)
        assert draws.shape == (4000, 1, 3, 1)
        for rung, fraction in enumerate(LADDER):
            assert fits(draws[:, 0, rung], exact_law(model, 1.5 * fraction))


@pytest.mark.parametrize("factor", [-1, 1 / 5])
def test_a_wrong_swap_fails_that_test(factor):
    model = small_model("rbm")
    chains = resume(start(model, 4000, sampler=fg.Tempering(LADDER), beta=1.5, seed=1))
    energies = chains.engine.inner.energies
    chains.engine.inner.energies = lambda: factor * energies()
    assert not fits(chains.record(1, 40), exact_law(model, 1.5))


def test_a_swap_is_accepted_with_the_metropolis_probability():
    model = fg.RBM([[2.0]])
    first = start(model, 2, sampler=fg.Tempering([0.25, 1]), beta=0.5, seed=0)
    engine = first.engine(1)
    engine.load_replicas(np.array([[[0], [3]]] * 2, np.uint8))
    edge = int(np.exp(-0.5 * 0.75 * 2) * 2**32)
    engine.swap(0, np.array([edge, edge + 1], np.uint32))
    assert engine.replicas()[..., 0].tolist() == [[3, 0], [0, 3]]


@every_case
def test_cuts_threads_pieces_and_pickles_give_the_same_bits(kind, scan):
    sampler = fg.Tempering(sampler=scan, n_replicas=6)
    first = start(small_model(kind), 150, sampler=sampler, seed=2)

    def run(snapshot, n_sweeps, threads=None):
        chains = resume(pickle.loads(pickle.dumps(check_snapshot(snapshot))), threads)
        chains.advance(n_sweeps)
        return chains.snapshot()

    whole = run(first, 10, threads=1)
    assert same(whole, run(run(first, 3, threads=2), 7))
    pieces = run(first, 4).split(3)
    assert len(pieces) == 3
    assert same(whole, Snapshot.join([run(piece, 6) for piece in pieces]))
    assert np.array_equal(resume(first).record(2, 5)[:, 1], whole.arrays["packed"])


def test_saved_chains_go_on_to_the_same_bits(tmp_path):
    chains = fg.Chains(small_model("sparse"), 5, sampler=fg.Tempering(), beta=3.0, seed=3)
    chains.advance(7)
    fg.save(chains, tmp_path / "chains.npz")
    loaded = fg.load(tmp_path / "chains.npz")
    chains.advance(7)
    loaded.advance(7)
    assert same(snapshot_of(chains), snapshot_of(loaded))


def test_chains_take_new_settings_and_the_streams_go_on():
    model = small_model("rbm")
    plain, changed = (fg.Chains(model, 9, sampler=fg.Tempering(), seed=4) for _ in range(2))
    plain.advance(8)
    changed.advance(5)
    changed.model, changed.beta = small_model("rbm"), 1.0
    changed.advance(3)
    assert same(snapshot_of(plain), snapshot_of(changed))
    assert np.allclose(plain.energy, model.energy(plain.states))
    changed.states = [1, 0, 0, 1, 1]
    assert (replicas_of(snapshot_of(changed)) == 0b11001).all()


@pytest.mark.parametrize("kind", ["rbm", "dense", "sparse"])
def test_a_clamp_set_in_mid_run_holds_on_every_rung(kind):
    model = small_model(kind)
    chains = fg.Chains(model, 6000, sampler=fg.Tempering(LADDER), seed=5)
    chains.advance(5)
    before = chains.packed[:, 0] & 1
    chains.clamp = np.arange(5) == 0
    chains.advance(30)
    assert np.array_equal(chains.packed[:, 0] & 1, before)
    law = exact_law(model, 1.0) * (np.arange(32) & 1)
    assert fits(chains.packed[before == 1], law / law.sum())


def test_tempering_weighs_two_modes_that_plain_gibbs_never_leaves():
    model = fg.RBM(np.full((8, 8), 2.0), np.full(8, -7.9), np.full(8, -8.0))
    on = np.arange(9)  # visible units that are on; the hidden ones are summed out
    weights = stats.binom.pmf(on, 8, 0.5) * np.exp(-7.9 * on) * (1 + np.exp(2 * on - 8)) ** 8
    upper = weights[5:].sum() / weights.sum()
    assert 0.6 < upper < 0.8

    def in_upper_mode(sampler):
        chains = fg.Chains(model, 1000, sampler=sampler, init=np.zeros(16), seed=6)
        chains.advance(300)
        return int((chains.states[:, :8].sum(axis=1) >= 5).sum())

    assert in_upper_mode(None) < 5
    assert stats.binomtest(in_upper_mode(fg.Tempering()), 1000, upper).pvalue > FALSE_ALARM


def test_sample_tunes_the_ladder_and_only_the_plain_run_warns():
    model = fg.Ising.lattice((4, 4), field=0.02)
    truth = 2 * fg.exact.marginals(model, 1.5).mean() - 1
    options = {"beta": 1.5, "burn_in": 300, "seed": 8}
    with pytest.warns(fg.MixingWarning):
        fg.sample(model, 1000, **options).expectation("magnetization")
    trace = fg.sample(model, 1000, sampler=fg.Tempering(), init=-np.ones(16), **options)
    with warnings.catch_warnings(action="error", category=fg.MixingWarning):
        spin = trace.expectation(lambda states: states.mean(axis=1))
    assert abs(spin.value - truth) < stats.norm.isf(FALSE_ALARM / 2) * spin.stderr < 0.06
    assert np.ptp(trace.swap_rates) < 0.15


def test_swaps_and_round_trips_are_counted():
    # With no energy every swap is accepted, and each replica goes round in 4 sweeps.
    chains = resume(start(fg.RBM([[0.0]]), 3, sampler=fg.Tempering(n_replicas=4), seed=0))
    chains.advance(40)
    before = round_trips(chains.snapshot())
    chains.advance(100)
    assert swap_rates(chains.snapshot()).tolist() == [1, 1, 1]
    assert (round_trips(chains.snapshot()) - before).tolist() == [100] * 3


def test_the_pilot_evens_out_the_swap_rates():
    model = fg.RBM(np.full((12, 12), 2.0), np.full(12, -11.5), np.full(12, -12.0))
    first = start(model, 64, sampler=fg.Tempering(np.linspace(0, 1, 8)), seed=7)
    tuned = tune_ladder(first, 1)
    assert tuned == tune_ladder(first, 2)

    def rates(sampler):
        chains = resume(replace(first, sampler=sampler))
        chains.advance(400)
        return swap_rates(chains.snapshot())

    assert np.ptp(rates(tuned)) < 0.15 < 0.5 < np.ptp(rates(first.sampler))


def test_the_default_ladder_follows_beta_times_the_couplings():
    def ladder(scale):
        model = fg.RBM(scale * np.arange(6.0).reshape(2, 3))
        return start(model, 1, sampler=fg.Tempering(), beta=2 / scale).sampler.ladder

    assert np.allclose(ladder(1e-5), ladder(1e5))
    assert ladder(1)[[0, -1]].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"ladder": 8}, ValueError, "n_replicas"),
        ({"ladder": [1.0]}, ValueError, "2 to"),
        ({"ladder": [4, 2, 1]}, ValueError, "not temperatures"),
        ({"ladder": [np.nan, 1]}, ValueError, "ascending"),
        ({"ladder": [-0.5, 1]}, ValueError, "at least 0"),
        ({"ladder": [1, 2]}, ValueError, "end at 1"),
        ({"ladder": [0, 1], "n_replicas": 3}, ValueError, "only one"),
        ({"ladder": fg.BlockGibbs()}, TypeError, "sampler=BlockGibbs"),
        ({"n_replicas": 1}, ValueError, "at least 2"),
        ({"sampler": fg.Tempering()}, TypeError, "any other sampler"),
        ({"keep_all": "yes"}, TypeError, "True or False"),
    ],
)
def test_bad_settings_are_refused(settings, error, message):
    with pytest.raises(error, match=message):
        fg.Tempering(**settings)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("slots", lambda a: a + 1),
        ("slots", lambda a: a.astype(np.int8)),
        ("hotter", lambda a: a | 128),
        ("swaps", lambda a: a[:, 1:]),
    ],
)
def test_a_spoilt_snapshot_never_reaches_a_kernel(name, spoil):
    first = start(small_model("rbm"), 2, sampler=fg.Tempering(LADDER), seed=0)
    with pytest.raises(ValueError, match=name):
        check_snapshot(replace(first, arrays=first.arrays | {name: spoil(first.arrays[name])}))
