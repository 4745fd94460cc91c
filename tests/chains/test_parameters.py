"""Swapping the parameters of running chains, and a bias for each chain."""

import pickle
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastgibbs as fg
from fastgibbs._chains import check_snapshot, snapshot_of
from fastgibbs._chains import checks as chain_checks
from tests.kernels.test_rbm import SIZES, random_rbm

BOTH = ["visible_bias", "hidden_bias"]


def assert_same_run(chains, twin, n_sweeps=3):
    np.testing.assert_array_equal(chains.packed, twin.packed)
    for each in chains, twin:
        each.advance(n_sweeps)
    np.testing.assert_array_equal(chains.packed, twin.packed)
    np.testing.assert_array_equal(chains.energy, twin.energy)


def rebuilt(chains):
    return pickle.loads(pickle.dumps(chains))


@given(SIZES, SIZES, st.sampled_from(["f4", "f8", "f2", ">f4", "i1"]), st.sampled_from("CF"))
def test_a_swap_gives_the_bits_of_an_equal_model_on_new_tables(n_visible, n_hidden, dtype, order):
    chains = fg.Chains(random_rbm(n_visible, n_hidden), 37, seed=0)
    # The quanta of the weights before fit some of these, and are too fine or coarse for others.
    for seed, scale in (1, 1), (1, 1.1), (1, 0.6), (1, 0.7), (2, 3), (2, 1e-3), (2, 0), (3, 1):
        new, twin = random_rbm(n_visible, n_hidden, scale, seed), rebuilt(chains)
        weights = np.array(new.weights, dtype, order=order)
        twin.model = fg.RBM(weights.astype(float), new.visible_bias, chains.model.hidden_bias)
        chains.set_parameters(weights=weights, visible_bias=new.visible_bias)
        weights[:] = 9  # as an optimizer would
        assert_same_run(chains, rebuilt(twin))
        np.testing.assert_array_equal(chains.model.weights, twin.model.weights)


def test_close_calls_do_not_depend_on_the_weights_that_came_before():
    model = random_rbm(200, 130, 0.3)
    chains, twin = fg.Chains(random_rbm(200, 130, 0.55), 64, seed=0), fg.Chains(model, 64, seed=0)
    chains.set_parameters(**twin.parameters)
    assert_same_run(chains, twin, 500)


def test_a_model_that_was_read_stays_as_it_was():
    chains, models = fg.Chains(random_rbm(70, 5), 2, seed=0), []
    for k in range(4):
        chains.set_parameters(weights=np.full((70, 5), k, np.float32))
        models.append(chains.model)
        chains.set_parameters(hidden_bias=k + 1)
    for k, model in enumerate(models):
        assert (model.weights.dtype, model.weights.flags.writeable) == (np.float64, False)
        np.testing.assert_array_equal(model.weights, np.full((70, 5), k))
    np.testing.assert_array_equal(chains.model.hidden_bias, np.full(5, 4))


@pytest.mark.parametrize(
    ("model", "sampler"),
    [
        (random_rbm(3, 2), fg.Tempering(n_replicas=3)),
        (random_rbm(3, 2), fg.SystematicScan()),
        (random_rbm(3, 2).to_boltzmann(), None),
        (fg.Ising.lattice((3, 3), 0.3), None),
    ],
)
def test_every_model_and_sampler_can_swap(model, sampler):
    chains = fg.Chains(model, 2, sampler=sampler, seed=0)
    twin, (matrix, vector, *_) = rebuilt(chains), chains.parameters
    new = {matrix: -2 * chains.parameters[matrix], vector: 0.5}
    twin.model = type(model)(**chains.parameters | new)
    chains.set_parameters(**new)
    assert_same_run(chains, twin, 20)


def with_entry(value):
    weights = np.ones((70, 66), np.float32)
    weights[69, 3] = value
    return weights


@pytest.mark.parametrize(
    ("values", "error", "words"),
    [
        ({"weights": with_entry(np.nan)}, ValueError, "weights must be finite"),
        ({"weights": with_entry(-np.inf)}, ValueError, "weights must be finite"),
        ({"weights": with_entry(1e35)}, ValueError, "within 1e30"),
        ({"weights": np.full((70, 66), 1e300)}, ValueError, "within 1e30"),
        ({"weights": np.ones((66, 70), np.float32)}, ValueError, r"keep the shape \(70, 66\)"),
        ({"weights": with_entry(1), "hidden_bias": np.nan}, ValueError, "must be finite"),
        ({"weights": with_entry(1), "hidden_bias": 1e31}, ValueError, "within 1e30"),
        ({"weights": with_entry(np.nan), "hidden_bias": np.ones((4, 66))}, ValueError, "finite"),
        ({"visible_bias": np.ones((3, 70))}, ValueError, "a row for each chain"),
        ({"visible_bias": np.full((4, 70), np.inf)}, ValueError, "must be finite"),
        ({"visible_bias": np.full((4, 70), 1e31)}, ValueError, "within 1e30"),
        ({"field": 1.0}, TypeError, "weights, visible_bias, hidden_bias, and no field"),
    ],
)
def test_bad_values_change_nothing(values, error, words):
    chains = fg.Chains(random_rbm(70, 66), 4, seed=0)
    chains.advance(2)
    twin = rebuilt(chains)
    with pytest.raises(error, match=words):
        chains.set_parameters(**values)
    assert_same_run(chains, twin)


def test_a_swap_warns_of_rounding_only_where_a_new_model_would():
    chains, weights = fg.Chains(random_rbm(70, 66), 4, seed=0), with_entry(12_000)
    with warnings.catch_warnings(action="error"):
        chains.set_parameters(weights=weights)
    rows = np.full((4, 66), 2e3)
    for values in {"weights": 1.2 * weights}, {"weights": weights, "hidden_bias": rows}:
        with pytest.warns(fg.PrecisionWarning):
            chains.set_parameters(**values)


@pytest.mark.parametrize("sampler", [None, fg.SystematicScan()])
def test_hidden_units_follow_the_parameters_under_which_the_states_were_given(sampler):
    model, v = random_rbm(70, 66), np.random.default_rng(0).integers(0, 2, (4, 70))
    chains, twin = (fg.Chains(model, 4, sampler=sampler, init=v, seed=0) for _ in range(2))
    for _ in range(2):
        first = twin.states
        np.testing.assert_array_equal(first[:, :70], v)
        for each in chains, twin:
            each.set_parameters(weights=-each.model.weights.astype(np.float32))
            each.beta /= 2
            each.advance(0)
        np.testing.assert_array_equal(chains.states, first)
        assert_same_run(chains, twin)
        chains.states = twin.states = v = 1 - v


def test_hidden_units_that_nobody_reads_are_not_drawn(monkeypatch):
    model, v = random_rbm(70, 66), np.random.default_rng(0).integers(0, 2, 70)
    twin = fg.Chains(model, 4, seed=0)
    twin.states = np.r_[v, np.ones(66)]
    twin.advance(1)
    monkeypatch.setattr(chain_checks, "BlockGibbs", None)
    chains = fg.Chains(model, 4, init=1 - v, seed=0)
    chains.states = v
    chains.advance(1)
    assert_same_run(chains, twin)


@given(SIZES, SIZES, st.sampled_from([["visible_bias"], ["hidden_bias"], BOTH]))
def test_a_chain_with_its_own_biases_runs_as_under_its_own_model(n_visible, n_hidden, names):
    model, rng = random_rbm(n_visible, n_hidden), np.random.default_rng(1)
    rows = {name: rng.normal(size=(6, len(getattr(model, name)))) for name in names}
    v, chains = rng.integers(0, 2, (6, n_visible)), fg.Chains(model, 6, beta=0.7, seed=0)
    chains.set_parameters(**rows)
    chains.set_parameters(weights=model.weights.astype(np.float32))  # the rows stay
    chains.states = v
    first = chains.states
    chains.advance(20)
    for c in 0, 5:
        own = fg.RBM(**chains.parameters | {name: rows[name][c] for name in names})
        twin = fg.Chains(own, 6, beta=0.7, init=v, seed=0)
        np.testing.assert_array_equal(first[c], twin.states[c])
        twin.advance(20)
        np.testing.assert_array_equal(chains.states[c], twin.states[c])
        assert chains.energy[c] == pytest.approx(twin.energy[c], abs=1e-10)


def test_rows_of_biases_are_saved_and_end_with_a_shared_bias_or_a_model(tmp_path):
    model, rng = random_rbm(5, 3), np.random.default_rng(0)
    chains = fg.Chains(model, 300, seed=0)
    chains.set_parameters(visible_bias=rng.normal(size=(300, 5)), hidden_bias=np.ones((300, 3)))
    with pytest.raises(AttributeError, match="no one model"):
        _ = chains.model
    assert "n_chains=300" in repr(chains)
    fg.save(chains, tmp_path / "chains.fg")
    assert_same_run(fg.load(tmp_path / "chains.fg"), rebuilt(chains))
    assert_same_run(chains, twin := rebuilt(chains))
    chains.set_parameters(visible_bias=model.visible_bias, hidden_bias=model.hidden_bias)
    twin.model = model
    assert_same_run(chains, twin)
    assert_same_run(chains, rebuilt(twin))
    np.testing.assert_array_equal(chains.model.hidden_bias, model.hidden_bias)


def test_rows_of_biases_from_a_file_are_checked():
    chains = fg.load(Path(__file__).parents[1] / "fixtures" / "chain-biases-1.fg")
    chains.advance(1)
    np.testing.assert_array_equal(chains.states[:, :2], [[0, 1], [1, 0]])
    saved = snapshot_of(chains)
    for rows in np.ones(2), np.ones((1, 2)), np.full((2, 2), np.nan), np.ones((2, 2), np.float32):
        with pytest.raises(ValueError, match="visible_bias"):
            check_snapshot(replace(saved, arrays=saved.arrays | {"visible_bias": rows}))
    with pytest.raises(ValueError, match="both the model and the chains"):
        check_snapshot(replace(saved, model=fg.RBM(saved.model.weights, 1.0)))


@pytest.mark.parametrize(
    ("model", "sampler", "name"),
    [
        (random_rbm(4, 2), fg.Tempering(n_replicas=3), "visible_bias"),
        (fg.Ising.lattice((2, 2)), None, "field"),
    ],
)
def test_only_block_gibbs_on_an_rbm_takes_rows_of_biases(model, sampler, name):
    with pytest.raises(ValueError, match="only an RBM under BlockGibbs"):
        fg.Chains(model, 2, sampler=sampler).set_parameters(**{name: np.ones((2, 4))})


def test_threads_change_no_bit_of_a_swap():
    weights = random_rbm(700, 500, 0.1).weights.astype(np.float32)
    runs = [fg.Chains(fg.RBM(weights), 20, seed=0, threads=n) for n in (1, 2)]
    for factor in -1, 3:
        for chains in runs:
            chains.set_parameters(weights=factor * weights)
        assert_same_run(*runs)
