"""`Chains` as a backend, on an RBM."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastgibbs as fg
from fastgibbs._chains import Snapshot, resume, start
from fastgibbs._kernels.base import threads
from fastgibbs._kernels.rbm.sweep import run_sweeps
from tests.kernels.test_rbm import goodness_of_fit, random_rbm

MODEL = random_rbm(70, 66, 0.3)


def after(n_sweeps, n_chains=300, **options):
    chains = fg.Chains(MODEL, n_chains, **{"seed": 3} | options)
    chains.advance(n_sweeps)
    return chains


def test_the_bits_do_not_depend_on_threads_cuts_copies_or_slices(monkeypatch):
    expected = after(100, threads=1).packed
    np.testing.assert_array_equal(after(100, threads=2).packed, expected)
    chains = after(40)
    for other in chains, pickle.loads(pickle.dumps(chains)), copy.deepcopy(chains):
        other.model = MODEL
        other.advance(60)
        assert other.sweeps_done == 100
        np.testing.assert_array_equal(other.packed, expected)
    monkeypatch.setattr(threads, "SLICE_NS", 1e5)
    np.testing.assert_array_equal(after(100).packed, expected)


def test_pieces_run_to_the_bits_of_the_whole():
    pieces = [resume(piece) for piece in start(MODEL, 300, seed=3).split(7)]
    for piece in pieces:
        piece.advance(10)
    joined = Snapshot.join([piece.snapshot() for piece in pieces])
    np.testing.assert_array_equal(joined.arrays["packed"], after(10).packed)


@pytest.mark.parametrize("make", [int, np.random.SeedSequence, np.random.default_rng])
def test_any_kind_of_seed_repeats_and_is_reported(make):
    chains = after(3, seed=make(5))
    np.testing.assert_array_equal(chains.packed, after(3, seed=make(5)).packed)
    np.testing.assert_array_equal(chains.packed, after(3, seed=chains.seed).packed)
    assert not np.array_equal(chains.packed, after(3, seed=make(6)).packed)


def test_each_chain_may_have_its_own_clamp():
    model, n = random_rbm(3, 2), 20_000
    masks = np.array([[0] * 5, [1] * 5, [1, 0, 0, 0, 1], [0, 1, 1, 0, 0]], bool)
    init = np.array([1, 0, 1, 1, 0])
    chains = fg.Chains(model, 4 * n, init=init, clamp=masks.repeat(n, axis=0), seed=0)
    chains.advance(40)
    states = np.arange(32)[:, None] >> np.arange(5) & 1
    for mask, packed in zip(masks, chains.packed.reshape(4, n), strict=True):
        allowed = (states == init)[:, mask].all(axis=1)
        counts, p = np.bincount(packed, minlength=32), fg.exact.probabilities(model)[allowed]
        assert not counts[~allowed].any()
        assert mask.all() or stats.chisquare(counts[allowed], n * p / p.sum()).pvalue > 1e-6
    chains.clamp = None
    chains.advance(40)
    assert goodness_of_fit(chains.packed, fg.exact.probabilities(model)) > 1e-6


def test_a_visible_init_draws_h_given_v():
    model, v, n = random_rbm(3, 2), [1, 0, 1], 50_000
    chains = fg.Chains(model, n, init=v, clamp=np.ones(3, bool), seed=0)
    for _ in range(2):
        assert (chains.states[:, :3] == v).all()
        for on, p in zip(chains.states[:, 3:].T, model.hidden_probabilities(v), strict=True):
            assert stats.binomtest(int(on.sum()), n, p).pvalue > 1e-6
        chains.advance(1)
        chains.states = v = [0, 1, 1]


def test_arrays_in_any_form_give_one_result_and_one_compilation(tmp_path):
    init = np.random.default_rng(0).integers(0, 2, (300, MODEL.n_units))
    np.save(tmp_path / "init.npy", init)
    expected = after(2, init=init, threads=1).packed
    forms = [
        np.load(tmp_path / "init.npy", mmap_mode="r"),
        np.asfortranarray(init),
        init.repeat(2, axis=1)[:, ::2],
        init.astype(bool),
        init.astype(np.float16),
        pd.DataFrame(init),
        init.tolist(),
    ]
    for form in forms:
        np.testing.assert_array_equal(after(2, init=form, threads=1).packed, expected)
        np.testing.assert_array_equal(form, init)
    assert len(run_sweeps.serial.signatures) == 1


def test_edits_to_given_and_returned_arrays_do_not_reach_the_chains():
    init, clamp = np.ones(MODEL.n_units), np.arange(MODEL.n_units) < 9
    expected = after(4, init=init, clamp=clamp).packed
    chains = after(2, init=init, clamp=clamp)
    for array in init, clamp, chains.states, chains.packed, chains.clamp:
        array[...] = 0
    chains.advance(2)
    np.testing.assert_array_equal(chains.packed, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_chains": 0}, "at least 1"),
        ({"n_chains": 2.0}, "integer"),
        ({"n_chains": 10**12}, "limit of"),
        ({"beta": -1}, "at least 0"),
        ({"beta": np.nan}, "finite"),
        ({"beta": 1e200}, "at most"),
        ({"init": np.zeros(5)}, "136 units, or 70"),
        ({"init": np.zeros((7, 70))}, "300 chains"),
        ({"init": -np.ones(70)}, "only 0 and 1"),
        ({"clamp": np.ones(70, bool)}, "pass init"),
        ({"init": np.ones(70), "clamp": [0, 3]}, "boolean mask"),
        ({"init": np.ones(70), "clamp": np.arange(136) > 99}, "holds hidden units"),
        ({"sampler": fg.BlockGibbs}, "instance"),
        ({"seed": "7"}, "seed must be"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        after(0, **options)


@pytest.mark.parametrize(
    ("q", "message"),
    [
        ([0.5, -0.5, 1], "negative"),
        ([0.5, 0.6], "divide it"),
        ([np.nan, 1], "NaN"),
        ([1], "each of"),
    ],
)
def test_bad_site_probabilities_are_named(q, message):
    with pytest.raises(ValueError, match=message):
        after(0, sampler=fg.RandomScan(q))


def test_a_refused_change_leaves_the_chains_as_they_were():
    chains = after(2)
    with pytest.raises(ValueError, match="class and size"):
        chains.model = random_rbm(66, 70)
    with pytest.raises(ValueError, match="scale them down"):
        chains.model = random_rbm(70, 66, 1e40)
    with pytest.raises(ValueError, match="RandomScan"):
        chains.step(1)
    chains.advance(2)
    np.testing.assert_array_equal(chains.packed, after(4).packed)


def test_fields_too_large_for_float32_warn():
    with pytest.warns(fg.PrecisionWarning, match="rounding"):
        fg.Chains(fg.RBM([[1e6 + 0.01]], hidden_bias=[-1e6]), 1)
    chains = after(0)
    with pytest.warns(fg.PrecisionWarning, match="beta 1e"):
        chains.beta = 1e6
