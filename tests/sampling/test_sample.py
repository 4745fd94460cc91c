"""`sample` and the trace in memory."""

import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import fastgibbs as fg
from fastgibbs._sampling.runners import LocalRunner
from tests.run_helpers import EVERYTHING, assert_same_trace, small_models, small_rbm

MODELS = small_models()
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.mark.parametrize("slice_sweeps", [1, 2, 7, 1000])
@pytest.mark.parametrize(("burn_in", "thin"), [(0, 1), (5, 3)])
def test_draws_are_the_states_of_chains_however_the_run_is_sliced(
    monkeypatch, slice_sweeps, burn_in, thin
):
    monkeypatch.setattr(LocalRunner, "max_sweeps", slice_sweeps)
    trace = fg.sample(small_rbm(), 6, n_chains=5, burn_in=burn_in, thin=thin, beta=0.8, seed=3)
    chains = fg.Chains(small_rbm(), 5, beta=0.8, seed=3)
    chains.advance(burn_in)
    for draw in range(6):
        chains.advance(thin)
        np.testing.assert_array_equal(trace.states[:, draw], chains.states, strict=True)


@each_model
@pytest.mark.parametrize("n_chains", [1, 65])
def test_statistics_from_packed_bits_equal_those_of_the_states(model, n_chains):
    options = {"n_chains": n_chains, "burn_in": 3, "seed": 0, **EVERYTHING}
    kept, dropped = (
        fg.sample(model, 9, **options),
        fg.sample(model, 9, keep_states=False, **options),
    )
    states = kept.states
    assert np.array_equal(kept.packed, np.packbits(states > 0, axis=-1, bitorder="little"))
    rows = states.reshape(-1, model.n_units).astype(float)
    products = rows.T @ rows / len(rows)
    matrix = model.couplings if isinstance(model, fg.Ising) else model.weights
    if isinstance(model, fg.RBM):
        products = products[: model.n_visible, model.n_visible :]
    if scipy.sparse.issparse(matrix):
        products *= matrix.toarray() != 0
    unasked = fg.sample(model, 9, n_chains=n_chains, burn_in=3, seed=0)
    for trace in (kept, dropped, unasked):
        np.testing.assert_allclose(trace.energy, model.energy(states), atol=1e-12)
        np.testing.assert_allclose(trace.magnetization, states.mean(axis=-1))
        np.testing.assert_allclose(trace.unit_means, rows.mean(axis=0))
        assert scipy.sparse.issparse(trace.pair_means) == scipy.sparse.issparse(matrix)
        assert abs(trace.pair_means - products).max() < 1e-12
    head = states[..., :2].astype(np.int64)
    np.testing.assert_array_equal(dropped.observables["head"], head, strict=True)


def test_dropped_states_are_explained():
    trace = fg.sample(small_rbm(), 5, keep_states=False)
    for use in (lambda: trace.states, lambda: trace.pair_means, lambda: trace.expectation(np.abs)):
        with pytest.raises(ValueError, match="keep_states=True"):
            use()


def test_the_trace_says_enough_to_repeat_the_run():
    trace = fg.sample(small_rbm(), 5)
    assert trace.sampler == fg.BlockGibbs()
    again = fg.sample(trace.model, 5, sampler=trace.sampler, seed=trace.seed, threads=1)
    assert_same_trace(again, trace)
    assert not np.array_equal(fg.sample(small_rbm(), 5).packed, trace.packed)


def test_a_window_is_the_run_with_a_longer_burn_in():
    trace = fg.sample(small_rbm(), 20, burn_in=4, thin=2, seed=0, **EVERYTHING)
    window = trace.window(3).window(2, -5)
    later = fg.sample(small_rbm(), 10, burn_in=window.burn_in, thin=2, seed=0, **EVERYTHING)
    assert_same_trace(window, later)
    assert trace.window(9, 3).energy.shape == (64, 0)


def test_a_trace_pickles_without_its_functions():
    trace = fg.sample(small_rbm(), 5, **EVERYTHING)
    assert_same_trace(pickle.loads(pickle.dumps(trace)), trace)


def test_neither_the_user_nor_an_observable_can_change_the_draws():
    def vandal(states):
        states[:] = 0
        return states[:, 0]

    trace = fg.sample(small_rbm(), 5, seed=0, observables={"vandal": vandal})
    trace.states[:] = 0
    assert np.array_equal(trace.packed, fg.sample(small_rbm(), 5, seed=0).packed)
    for array in (trace.packed, trace.energy, trace.observables["vandal"]):
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_draws": 0}, ValueError, "n_draws must be at least 1"),
        ({"n_draws": 1e3}, TypeError, "n_draws must be an integer"),
        ({"n_draws": 10**15}, ValueError, "GB of memory.*store="),
        ({"thin": 0}, ValueError, "thin"),
        ({"thin": 2**61}, ValueError, "at most"),
        ({"burn_in": -1}, ValueError, "burn_in"),
        ({"keep_states": "no"}, TypeError, "True or False"),
        ({"executor": 4}, TypeError, "Executor"),
        ({"store": 4}, TypeError, "path"),
        ({"observables": [np.sum]}, TypeError, "map names to functions"),
        ({"observables": {"m": np.mean}}, ValueError, "'m'.*axis=1"),
        ({"observables": {"m": lambda s: s * 1j}}, TypeError, "real numbers"),
        ({"observables": {"m": lambda s: s @ s.T}}, ValueError, "one shape"),
        ({"observables": {"m": lambda s: s / 2 if len(s) > 64 else s}}, TypeError, "one type"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fg.sample(small_rbm(), **{"n_draws": 5} | options)


def test_progress_counts_sweeps_and_is_silent_off_a_terminal(capsys):
    fg.sample(small_rbm(), 10, burn_in=5, thin=2)
    assert capsys.readouterr().err == ""
    fg.sample(small_rbm(), 10, burn_in=5, thin=2, progress=True)
    assert "25/25" in capsys.readouterr().err


def pressing_ctrl_c(times, at_call=4):
    calls = []

    def observable(states):
        calls.append(None)
        for _ in range(times * (len(calls) == at_call)):
            signal.raise_signal(signal.SIGINT)
        return states[:, 0]

    return {"first": observable}


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("stored", [False, True])
def test_ctrl_c_hands_over_the_draws_so_far(monkeypatch, tmp_path, times, stored):
    monkeypatch.setattr(LocalRunner, "max_sweeps", 1)
    options = {"burn_in": 2, "seed": 0, "pair_means": True}
    store = tmp_path / "run" if stored else None
    with pytest.raises(KeyboardInterrupt) as caught:
        fg.sample(small_rbm(), 50, observables=pressing_ctrl_c(times), store=store, **options)
    assert isinstance(caught.value, fg.Interrupted)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    partial = pickle.loads(pickle.dumps(caught.value)).result
    options["observables"] = pressing_ctrl_c(0)
    if times == 1 or not stored:  # A second Ctrl-C goes back to the last checkpoint.
        assert_same_trace(partial, fg.sample(small_rbm(), 4 - times, **options))
    whole = fg.sample(small_rbm(), 50, **options)
    assert_same_trace(fg.sample(small_rbm(), 50, store=store, **options), whole)


def test_other_threads_can_sample():
    with ThreadPoolExecutor(2) as pool:
        traces = list(pool.map(lambda _: fg.sample(small_rbm(), 50, seed=0), range(2)))
    assert_same_trace(*traces)


def test_plain_sampling_leaves_the_heavy_libraries_alone():
    code = (
        "import sys, fastgibbs as fg; fg.sample(fg.RBM([[1.0]]), 5).states\n"
        "assert not {'zarr', 'arviz_stats', 'scipy.stats'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
