"""Tempering with two ladders a chain, and cluster moves between them."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components

import fastgibbs as fg
from fastgibbs._chains import Snapshot, check_snapshot, resume, snapshot_of, start
from fastgibbs._chains.engines import houdayer
from fastgibbs._models import unpack
from tests.chains.samplers.test_tempering import (
    FALSE_ALARM,
    LADDER,
    exact_law,
    fits,
    same,
    small_model,
)
from tests.scan_helpers import glass

HOUDAYER = fg.Tempering(LADDER, houdayer=True)


class Still(fg.extend.Sampler):
    def sweep(self, model, states, beta, rng):
        return states


def verify_on_a_path(free, scan, **options):
    path = fg.Ising.lattice(3, -0.7, [0.2, 0, -0.4], periodic=False)
    sampler, clamp = fg.Tempering([0.4, 1], scan, houdayer=True), ~np.isin(np.arange(3), free)
    return fg.verify(path, sampler, init=np.ones(3), clamp=clamp, **options)


@pytest.mark.parametrize(
    ("free", "scan"), [([0, 1], fg.RandomScan()), ([0, 2], fg.SwendsenWang())], ids=str
)
def test_verify_passes_and_each_move_is_reversible(free, scan):
    report = verify_on_a_path(free, scan, n_moves=4000)
    assert report.ok
    assert report.matrix.shape == (256, 256)
    assert report.swap_residual < 1e-12


def test_verify_catches_a_cluster_that_does_not_grow(monkeypatch):
    move = houdayer.move_pairs

    def single_sites(links, *args, **options):
        move(links._replace(masks=np.zeros_like(links.masks)), *args, **options)

    monkeypatch.setattr(houdayer, "move_pairs", single_sites)
    assert not any(kernel.matches for kernel in verify_on_a_path([0, 1], fg.Wolff()).kernels)


def test_a_move_exchanges_the_cluster_of_a_random_unit_that_differs():
    model, rng = glass((9, 15)), np.random.default_rng(0)
    engine = start(
        model, 2000, sampler=fg.Tempering([0, 1], Still(), houdayer=True), seed=0
    ).engine(1)
    pair = rng.integers(0, 256, (2, 17), np.uint8) & np.packbits(
        np.ones(135, bool), bitorder="little"
    )
    engine.load_replicas(np.tile(pair.repeat(2, axis=0), (2000, 1, 1)))  # so swaps change nothing
    engine.run(0, 135)
    old, new = unpack(model, pair), unpack(model, engine.replicas()).reshape(2000, 2, 2, 135)
    changed = new[:, 0] != old[0]
    assert np.array_equal(changed, new[:, 1] != old[1])
    np.testing.assert_allclose(model.energy(new).sum(axis=1), model.energy(old).sum())
    differ = old[0] != old[1]
    assert not changed[..., ~differ].any()
    _, labels = connected_components(sparse.csr_array(model.couplings)[differ][:, differ])
    changed = changed[..., differ].reshape(4000, -1)
    chosen = labels[changed.argmax(axis=1)]
    assert np.array_equal(changed, labels == chosen[:, None])
    expected = 4000 * np.bincount(labels) / len(labels)
    assert stats.chisquare(np.bincount(chosen), expected).pvalue > FALSE_ALARM


@pytest.mark.parametrize("kind", ["rbm", "dense", "sparse"])
def test_every_rung_has_its_exact_law(kind):
    model, sampler = small_model(kind), replace(HOUDAYER, keep_all=True)
    trace = fg.sample(model, 1, n_chains=4000, burn_in=30, sampler=sampler, beta=1.5, seed=1)
    for rung, fraction in enumerate(LADDER):
        assert fits(trace.at_rung(rung).packed, exact_law(model, 1.5 * fraction))


@pytest.mark.parametrize("scan", [fg.SwendsenWang(), fg.Wolff(3)], ids=str)
def test_each_of_many_models_has_its_exact_law(scan):
    bonds = np.random.default_rng(0).normal(size=(3, 1, 5)) * (np.eye(3, 5)[:, None] == 0)
    models = [fg.Ising.lattice(5, each, 0.2) for each in bonds]
    sampler, betas = replace(HOUDAYER, sampler=scan), [0.5, 1.0, 1.5]
    traces = fg.sample_many(
        models, 1, beta=betas, n_chains=999, burn_in=30, sampler=sampler, seed=0
    )
    for trace, model, beta in zip(traces, models, betas, strict=True):
        assert fits(trace.packed, exact_law(model, beta))


def test_cuts_threads_pieces_and_pickles_give_the_same_bits():
    first = start(glass((9, 15), signs_only=True), 70, sampler=HOUDAYER, seed=2)

    def run(snapshot, n_sweeps, threads=1):
        chains = resume(pickle.loads(pickle.dumps(check_snapshot(snapshot))), threads)
        chains.advance(n_sweeps)
        return chains.snapshot()

    whole = run(first, 10)
    assert same(whole, run(run(first, 3, threads=2), 7))
    pieces = run(first, 4).split(3)
    assert len(pieces) == 3
    assert same(whole, Snapshot.join([run(piece, 6) for piece in pieces]))
    assert np.array_equal(resume(first).record(2, 5)[:, 1], whole.arrays["packed"])


def test_new_states_and_clamps_reach_both_ladders():
    model = small_model("sparse")
    chains = fg.Chains(model, 50, sampler=HOUDAYER, seed=5)
    chains.advance(5)
    assert np.allclose(chains.energy, model.energy(chains.states))
    before, chains.clamp = chains.packed & 1, np.arange(5) == 0
    chains.advance(10)
    assert (snapshot_of(chains).engine(1).replicas() & 1 == before[:, None]).all()
    chains.states = [1, -1, -1, 1, 1]
    assert (snapshot_of(chains).engine(1).replicas() == 0b11001).all()


def test_stores_resume_and_tell_it_from_plain_tempering(tmp_path):
    model, sampler = small_model("sparse"), fg.Tempering(houdayer=True)
    options = {"n_chains": 3, "burn_in": 5, "seed": 0}
    fg.sample(model, 10, sampler=sampler, store=tmp_path / "run", **options)
    longer = fg.sample(model, 20, sampler=sampler, store=tmp_path / "run", **options)
    assert np.array_equal(longer.packed, fg.sample(model, 20, sampler=sampler, **options).packed)
    assert (longer.sampler.houdayer, longer.swap_rates.shape) == (True, (4,))
    with pytest.raises(ValueError, match="houdayer"):
        fg.sample(model, 30, sampler=fg.Tempering(), store=tmp_path / "run", **options)


def test_plain_tempering_is_stored_without_the_key():
    assert "houdayer" not in str(fg.PCD(sampler=fg.Tempering(houdayer=np.False_))._describe())


def test_anneal_and_fit_run_it(tmp_path):
    model = small_model("sparse")
    best = fg.anneal(model, n_chains=4, n_sweeps=50, sampler=HOUDAYER, seed=0)
    assert np.allclose(best.energy, model.energy(best.states))
    data = np.random.default_rng(0).random((20, 4)) < 0.3
    options = {"method": fg.PCD(sampler=replace(HOUDAYER, sampler=fg.Wolff())), "seed": 0}
    options |= {"learning_rate": 0.1, "batch_size": 10}
    fg.fit(data, 2, epochs=2, store=tmp_path / "fit", **options)
    again = fg.fit(data, 2, epochs=2, store=tmp_path / "fit", **options)
    assert np.array_equal(again.model.weights, fg.fit(data, 2, epochs=2, **options).model.weights)


def test_saved_chains_open_and_go_on():
    chains = fg.load(Path(__file__).parents[2] / "fixtures" / "houdayer-chains-1.fg")
    assert chains.sampler == fg.Tempering([0.5, 1], fg.BlockGibbs(), houdayer=True)
    arrays = snapshot_of(chains).arrays
    assert arrays["packed"].tolist() == [[143, 1], [125, 1]]
    assert arrays["second_hotter"].tolist() == [[[20, 1]], [[184, 0]]]
    chains.advance(2)
    assert chains.sweeps_done == 5


@pytest.mark.parametrize("name", ["second_slots", "second_packed", "second_hotter"])
def test_a_spoilt_second_ladder_never_reaches_a_kernel(name):
    first = start(small_model("rbm"), 2, sampler=HOUDAYER, seed=0)
    with pytest.raises(ValueError, match=name):
        check_snapshot(replace(first, arrays=first.arrays | {name: first.arrays[name] | 128}))


def test_the_flag_must_be_a_bool():
    with pytest.raises(TypeError, match="houdayer must be True or False"):
        fg.Tempering(houdayer="yes")
