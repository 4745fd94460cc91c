"""`sample_many` gives each model its own distribution, however the run is cut, spread or kept."""

import multiprocessing
import pickle
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr
from scipy import stats

import fastgibbs as fg
from fastgibbs._chains.batch import Batch
from fastgibbs._runs.storage import store_arrays, store_rows
from fastgibbs._runs.storage.store import Store
from tests.many_helpers import (
    FALSE_ALARM,
    bits,
    complete,
    engines,
    fits,
    gaussians,
    glasses,
    medley,
    unit_glasses,
)
from tests.run_helpers import assert_same_trace
from tests.sampling.test_executors import local_cluster

LADDER = [0.2, 0.6, 1.0]
RECORDED = {"observables": {"first": lambda s: s[:, :1]}, "pair_means": True}
OPTIONS = {"burn_in": 7, "thin": 2, "seed": 1, **RECORDED}


class Metropolis(fg.extend.Sampler):
    def sweep(self, model, states, beta, rng):
        tried = np.where(rng.random(states.shape) < 0.3, 1 + model._coding.low - states, states)
        gain = beta * (model.energy(states) - model.energy(tried))
        return np.where((rng.logistic(size=len(states)) < gain)[:, None], tried, states)


def betas_for(models, top=0.8):
    return np.random.default_rng(3).uniform(0.2, top, len(models))


def assert_same(traces, expected):
    for trace, other in zip(traces, expected, strict=True):
        assert_same_trace(trace, other)
        assert (repr(trace.model), trace.beta) == (repr(other.model), other.beta)
        np.testing.assert_array_equal(trace.swap_rates, other.swap_rates)


@pytest.mark.parametrize(
    "sampler",
    [
        None,
        fg.SystematicScan(),
        fg.RandomScan(),
        fg.Tempering(LADDER),
        fg.Tempering(LADDER, houdayer=True),
        fg.Cycle(fg.BlockGibbs(), fg.RandomScan()),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("make", "kernel"), [(glasses, "sign planes"), (gaussians, "lanes")])
def test_neighbouring_lanes_follow_their_own_models(make, kernel, sampler):
    models = make(23)
    assert [name.split("+")[0] for name in engines(models, sampler, 7)] == [kernel]
    options = {"n_chains": 7, "burn_in": 50, "thin": 15, "sampler": sampler, "seed": 0}
    traces = fg.sample_many(models, 100, beta=betas_for(models, 0.6), **options)
    assert fits(traces)
    assert not fits(traces, models[1:] + models[:1])


@pytest.mark.parametrize("sampler", [None, fg.Tempering(n_replicas=3)], ids=repr)
def test_any_classes_and_sizes_mix(sampler):
    models = medley() + bits(complete(9)) + bits(unit_glasses(9))
    betas = betas_for(models, 0.5)
    assert sorted(engines(models, n_chains=16)) == ["lanes"] * 2 + ["sign planes"] * 2
    options = {"n_chains": 16, "burn_in": 30, "thin": 12, "sampler": sampler, "seed": 0}
    traces = fg.sample_many(iter(models), 50, beta=betas, **options)
    assert [(t.model, t.beta, t.seed) for t in traces] == [
        (model, beta, 0) for model, beta in zip(models, betas, strict=True)
    ]
    assert fits(traces)
    for trace in traces:
        assert not np.unpackbits(trace.packed, -1, bitorder="little")[
            ..., trace.model.n_units :
        ].any()
        assert sampler is not None or trace.sampler == fg.Chains(trace.model, 1).sampler
        assert sampler is None or (trace.sampler.ladder == traces[0].sampler.ladder).all()


@pytest.mark.parametrize(
    "sampler",
    [fg.SwendsenWang(), fg.Tempering(LADDER, fg.Cycle(fg.Wolff(), fg.BlockGibbs()))],
    ids=repr,
)
def test_cluster_moves_run_model_by_model(sampler):
    models = glasses(3) + gaussians(2) * 2
    assert engines(models, sampler, 40) == []
    options = {"n_chains": 40, "burn_in": 30, "thin": 15, "sampler": sampler, "seed": 0}
    traces = fg.sample_many(models, 20, beta=betas_for(models, 0.5), **options)
    assert fits(traces)
    assert not fits(traces, models[1:] + models[:1])


def test_a_sampler_of_ones_own_is_given_each_real_model():
    models = gaussians(2, (3,)) * 2
    assert engines(models, fg.Cycle(Metropolis(), fg.BlockGibbs())) == []
    options = {"n_chains": 1000, "burn_in": 100, "sampler": Metropolis(), "seed": 0}
    traces = fg.sample_many(models, 1, beta=[0.3, 0.6, 0.9, 0.1], **options)
    assert fits(traces)
    assert not fits(traces, models[::-1])


@pytest.mark.parametrize("model", [glasses(1)[0], gaussians(1)[0], medley()[-2]], ids=repr)
def test_one_model_is_sampled_at_each_beta(model):
    betas = [0.0, 0.2, 0.6]
    for given in model, [model]:
        traces = fg.sample_many(given, 100, beta=betas, n_chains=30, thin=20, seed=0)
        assert [trace.beta for trace in traces] == betas
        assert fits(traces)


def test_every_rung_of_a_long_ladder_is_right():
    models, ladder = gaussians(5), np.linspace(0.1, 1, 19)
    options = {"sampler": fg.Tempering(ladder, keep_all=True), "burn_in": 50, "thin": 8}
    traces = fg.sample_many(models, 150, beta=0.8, n_chains=5, unit_means=True, seed=0, **options)
    rungs = [trace.at_rung(rung) for trace in traces for rung in (0, 9, 18)]
    assert fits(rungs)
    for trace in rungs:
        np.testing.assert_allclose(trace.unit_means, trace.states.mean((0, 1)), atol=1e-12)


@pytest.mark.parametrize("make", [glasses, gaussians, lambda n: medley()])
def test_no_two_chains_share_random_numbers(make):
    traces = fg.sample_many(make(40), 2000, beta=0.0, burn_in=0, seed=0)
    first_units = np.concatenate([trace.states[..., 0] for trace in traces]) > 0
    agree = (first_units[:, None] == first_units).sum(-1)[np.triu_indices(len(first_units), 1)]
    most = stats.binom.isf(FALSE_ALARM / 2 / len(agree), 2000, 0.5)
    assert 2000 - most <= agree.min() <= agree.max() <= most


@pytest.mark.parametrize("keep_states", [True, False])
def test_what_is_recorded_is_that_of_each_model(keep_states):
    models = medley() + bits(glasses(2))
    plain = fg.sample_many(models, 9, burn_in=7, thin=2, seed=1)
    traces = fg.sample_many(models, 9, keep_states=keep_states, **OPTIONS)
    for trace, kept in zip(traces, plain, strict=True):
        np.testing.assert_allclose(trace.energy, kept.model.energy(kept.states), atol=1e-12)
        np.testing.assert_allclose(trace.magnetization, kept.states.mean(-1), atol=1e-12)
        np.testing.assert_array_equal(trace.observables["first"], kept.states[..., :1])
        np.testing.assert_array_equal(trace.unit_means, kept.unit_means)
        assert abs(trace.pair_means - kept.pair_means).sum() == 0
        assert kept.overlap.shape == (1, 9)


@pytest.mark.parametrize("sampler", [None, fg.Tempering(LADDER)], ids=repr)
def test_init_and_clamp_are_for_all_or_for_each(sampler):
    models, rng = glasses(8) + gaussians(8), np.random.default_rng(0)
    init, clamp = rng.choice([-1, 1], (16, 2, 9)), rng.random((16, 1, 9)) < 0.5
    for start, held in (init, clamp), (init[0], clamp[0, 0]), (list(init), clamp[0, 0]):
        options = {"init": start, "clamp": held, "sampler": sampler, "burn_in": 0, "seed": 0}
        traces = fg.sample_many(models, 60, beta=0.05, **options)
        states = np.array([trace.states for trace in traces]).transpose(2, 0, 1, 3)
        stayed = (states == np.array(start)).all(0)
        np.testing.assert_array_equal(stayed, np.broadcast_to(held, stayed.shape))


@pytest.mark.parametrize(
    ("sampler", "n_chains"),
    [
        (None, 16),
        (fg.RandomScan(), 3),
        (fg.Tempering(n_replicas=4, keep_all=True, houdayer=True), 4),
    ],
    ids=repr,
)
def test_threads_and_executors_change_no_bit(sampler, n_chains):
    models = medley() + glasses(70, seed=1) + gaussians(1) * 30
    options = OPTIONS | {"beta": betas_for(models), "sampler": sampler, "n_chains": n_chains}
    expected = fg.sample_many(models, 4, threads=1, **options)
    with ThreadPoolExecutor(7) as pool:
        assert_same(fg.sample_many(models, 4, executor=pool, **options), expected)
    assert_same(fg.sample_many(models, 4, threads=2, **options), expected)


def test_a_store_goes_on_in_processes_and_opens_as_a_list(tmp_path):
    models = medley()
    options = OPTIONS | {"beta": betas_for(models), "sampler": fg.Tempering(n_replicas=3)}
    expected = fg.sample_many(models, 12, **options)
    fg.sample_many(models, 3, store=tmp_path, **options)
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        fg.sample_many(medley(), 8, store=tmp_path, executor=pool, **options | {"seed": None})
    assert_same(fg.sample_many(models, 12, store=tmp_path, **options), expected)
    assert_same(fg.load(tmp_path), expected)
    assert_same(pickle.loads(pickle.dumps(fg.load(tmp_path)[-2:])), expected[-2:])
    shorter = fg.sample_many(models, 5, store=tmp_path, **options)
    np.testing.assert_array_equal(shorter[3].packed, expected[3].packed[:, :5])
    energies = zarr.open_group(tmp_path, mode="r")["energy"][:].reshape(len(models), 2, 12)
    np.testing.assert_array_equal(energies, [trace.energy for trace in expected])


def test_dask_gives_the_local_bits(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_chains": 16, "burn_in": 3, "seed": 0}
    cluster = local_cluster(tmp_path, n_workers=2, processes=False)
    with cluster, distributed.Client(cluster) as client:
        traces = fg.sample_many(medley(), 3, executor=client, **options)
    assert_same(traces, fg.sample_many(medley(), 3, **options))


@pytest.mark.parametrize("band_bytes", [1, 200, 2**20])
def test_stored_traces_read_each_chunk_once_for_a_band(tmp_path, monkeypatch, band_bytes):
    monkeypatch.setattr(store_arrays, "CHUNK_BYTES", 300)
    monkeypatch.setattr(store_rows, "BAND_BYTES", band_bytes)
    models, opened, original = medley()[-7:], [], store_arrays.StoredArray.open
    traces = fg.sample_many(models, 15, store=tmp_path, seed=0)
    monkeypatch.setattr(store_arrays.StoredArray, "open", lambda a: opened.append(a) or original(a))
    for trace, expected in zip(traces, fg.sample_many(models, 15, seed=0), strict=True):
        np.testing.assert_array_equal(trace.packed, expected.packed)
    assert len(opened) == 2 * {1: 7, 200: 3, 2**20: 1}[band_bytes]


@pytest.mark.parametrize("stored", [False, True])
def test_ctrl_c_keeps_equal_traces_and_a_store_goes_on(tmp_path, stored):
    calls = []

    def first(states):
        calls.append(0)
        if len(calls) == 2:  # the first draw, after the trial
            signal.raise_signal(signal.SIGINT)
        return states[:, :1]

    models, store = glasses(9), tmp_path if stored else None
    options = OPTIONS | {"observables": {"first": first}}
    with pytest.raises(fg.Interrupted, match="after 1 of 20 draws") as caught:
        fg.sample_many(models, 20, store=store, **options)
    assert_same(caught.value.result, fg.sample_many(models, 1, **options))
    assert_same(
        fg.sample_many(models, 20, store=store, **options), fg.sample_many(models, 20, **options)
    )


def test_ctrl_c_does_not_wait_for_the_tables_of_all_models(monkeypatch):
    made = []
    monkeypatch.setattr(Batch, "_place", lambda *_: made.append(signal.raise_signal(signal.SIGINT)))
    with pytest.raises(fg.Interrupted) as caught:
        fg.sample_many(medley(), 5)
    assert (made, {trace.n_draws for trace in caught.value.result}) == ([], {0})


def test_one_bar_shows_the_progress(capsys):
    fg.sample_many(medley(), 5, burn_in=5, progress=True)
    assert "10/10" in capsys.readouterr().err.replace(".0", "")


def test_a_store_refuses_another_run(tmp_path):
    models = glasses(3)
    fg.sample_many(models, 2, store=tmp_path)
    for others, options, cause in [
        (models[::-1], {}, "models differs"),
        (models[:2], {}, "n_models is 3 in the store and 2"),
        (models, {"beta": [1, 1, 2]}, "beta is"),
        (models, {"n_chains": 4}, "n_chains is 2"),
        (models, {"init": np.ones(9)}, "init differs"),
        (models, {"sampler": fg.RandomScan()}, "sampler.class"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fg.sample_many(others, 2, store=tmp_path, **options)
    with pytest.raises(ValueError, match="written by sample_many, not by sample"):
        fg.sample(models[0], 2, store=tmp_path)


def test_a_store_of_ones_own_sampler_opens_and_goes_on(tmp_path):
    models, options = gaussians(2), {"sampler": Metropolis(), "burn_in": 1, "seed": 0}
    fg.sample_many(models, 2, store=tmp_path, **options)
    assert [trace.n_draws for trace in fg.load(tmp_path)] == [2, 2]
    traces = fg.sample_many(models, 4, store=tmp_path, **options)
    assert_same(traces, fg.sample_many(models, 4, **options))


@pytest.mark.parametrize(
    "change",
    [
        {"members": [0, 1, 7]},
        {"members": [0, 1, -1]},
        {"members": [], "betas": []},
        {"betas": [1.0]},
        {"betas": [1.0, 1.0, -1.0]},
        {"n_chains": 3},
        {"sweeps_done": 5},
        {"sampler": {"class": "Tempering"}},
        {"class": "Chains"},
    ],
    ids=str,
)
def test_a_damaged_checkpoint_is_refused(tmp_path, change):
    fg.sample_many(glasses(3), 2, store=tmp_path)
    meta, arrays = Store(tmp_path).read()
    Store(tmp_path).write(meta | {"chains": meta["chains"] | change}, arrays)
    with pytest.raises(ValueError, match="damaged"):
        fg.load(tmp_path)


def fixture_run(n_draws, store):
    rings = [fg.Ising.lattice(9, np.where(np.arange(9) == k, -1, 1)) for k in range(2)]
    models = [rings[0], fg.RBM([[1.0, -0.5]]), rings[1], rings[0]]
    options = OPTIONS | {"beta": [0.5, 1.0, 0.25, 2.0], "sampler": fg.Tempering([0.5, 1.0])}
    return models, fg.sample_many(models, n_draws, store=store, **options)


@pytest.mark.filterwarnings("ignore:resuming")
def test_the_first_format_opens_and_goes_on(tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "fixtures/many-1.zarr", tmp_path / "run")
    before = [(trace.beta, trace.states) for trace in fg.load(store)]
    assert [beta for beta, _ in before] == [0.5, 1.0, 0.25, 2.0]
    for model, trace, (_, states) in zip(*fixture_run(8, store), before, strict=True):
        assert states.shape == (2, 5, model.n_units)
        np.testing.assert_array_equal(trace.states[:, :5], states)
        np.testing.assert_allclose(trace.energy, model.energy(trace.states), atol=1e-12)
        np.testing.assert_allclose(trace.unit_means, trace.states.mean((0, 1)), atol=1e-12)


@pytest.mark.parametrize(
    ("models", "options", "cause"),
    [
        ([], {}, "empty"),
        (3, {}, "model must be"),
        ({"a": 1}, {}, "list of models"),
        ([*glasses(1), np.eye(2)], {}, r"models\[1\].*ndarray"),
        (glasses(3), {"beta": [1, 2]}, "each of the 3 models, got 2"),
        (glasses(1), {"beta": []}, "got 0"),
        (glasses(2), {"beta": [1, -1]}, "beta must be at least 0"),
        (glasses(2), {"beta": [[1, 2], [3, 4]]}, "beta must be a number"),
        (glasses(2), {"beta": np.nan}, "finite"),
        (glasses(2), {"n_chains": 0}, "n_chains"),
        (glasses(2), {"n_chains": 2**40}, "fewer chains"),
        (glasses(2), {"burnin": 3}, "burnin"),
        (glasses(2), {"sampler": fg.BlockGibbs}, "instance"),
        (glasses(2), {"init": np.ones((3, 1, 9))}, "3 entries for 2 models"),
        (glasses(3), {"init": np.ones((3, 9))}, r"models\[0\].*\(model, 1, unit\)"),
        (medley(), {"init": np.ones(9)}, r"models\[1\].*6 units"),
        (medley(), {"sampler": fg.RandomScan(np.ones(9) / 9)}, "6 units"),
        (medley(), {"observables": {"all": lambda s: s}}, r"'all'.*\[9\].*\[6\].*models\[1\]"),
    ],
)
def test_bad_arguments_name_the_cause(models, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        fg.sample_many(models, 1, **options)
