"""Jumps between modes: the weights that chains reach, their bits, and the examples."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._chains.samplers.stored import rebuild
from fastgibbs._models.base import with_columns
from fastgibbs._models.columns import Columns
from tests.kernels.test_jump import SMALL


def two_modes(n_visible=20, n_hidden=4, log_odds=1.0, size=80.0):
    """Return an RBM that is all off or, with about these log-odds, all on."""
    weight = 4 * size / (n_visible * n_hidden)
    visible_bias = -2 * size / n_visible + log_odds / n_visible
    return fg.RBM(np.full((n_visible, n_hidden), weight), visible_bias, -2 * size / n_hidden)


def share_on(model):
    """Return the exact probability that most hidden units of `two_modes` are on."""
    k = np.arange(model.n_hidden + 1)
    logs = stats.binom.logpmf(k, model.n_hidden, 0.5) + k * model.hidden_bias[0]
    logs += model.n_visible * np.logaddexp(0, model.visible_bias[0] + k * model.weights[0, 0])
    return expit(
        np.logaddexp.reduce(logs[2 * k > k[-1]]) - np.logaddexp.reduce(logs[2 * k <= k[-1]])
    )


def jumping(model, **options):
    rows = [[0] * model.n_visible, [1] * model.n_visible]
    return fg.Cycle(fg.BlockGibbs(), fg.ModeJump(rows, **options))


def assert_share(is_on, expected):
    """A binomial test of independent chains, with a false-alarm rate of 1e-6."""
    assert stats.binomtest(int(is_on.sum()), len(is_on), expected).pvalue > 1e-6


@pytest.mark.parametrize(
    ("n_visible", "n_hidden", "size", "n_sweeps"),
    [(20, 4, 80, None), (63, 65, 200, 0), (64, 64, 200, 3), (129, 1, 300, 0), (65, 129, 250, None)],
)
def test_chains_from_one_mode_reach_the_exact_weights(n_visible, n_hidden, size, n_sweeps):
    model = two_modes(n_visible, n_hidden, size=size)
    options = {"init": np.zeros(n_visible), "seed": 0}
    chains = fg.Chains(model, 2049, sampler=jumping(model, n_sweeps=n_sweeps), **options)
    plain = fg.Chains(model, 64, **options)
    chains.advance(40), plain.advance(40)
    assert_share(chains.states[:, n_visible:].mean(axis=1) > 0.5, share_on(model))
    assert plain.states.mean() < 0.1
    assert not np.unpackbits(chains.packed, axis=1, bitorder="little")[:, model.n_units :].any()


@pytest.mark.parametrize("beta", [0.5, 10.0])
def test_proposals_suit_the_beta_of_the_run(beta):
    cold, rows = two_modes(40, 30, size=150), np.zeros(40)
    model = fg.RBM(cold.weights / beta, cold.visible_bias / beta, cold.hidden_bias / beta)
    chains = fg.Chains(model, 1000, sampler=jumping(model), beta=beta, init=rows, seed=0)
    chains.advance(30)
    assert_share(chains.states.mean(axis=1) > 0.5, share_on(cold))
    options = {"n_chains": 1000, "burn_in": 30, "init": rows, "sampler": jumping(model), "seed": 0}
    for trace in fg.sample_many([model, cold], 1, beta=[beta, 1], **options):
        assert_share(trace.magnetization[:, 0] > 0.5, share_on(cold))


def test_a_deep_model_may_give_way_to_one_with_other_layers():
    rng, sampler = np.random.default_rng(0), fg.ModeJump([[0] * 10, [1] * 10], n_sweeps=1)
    first, second = (
        fg.BoltzmannMachine.layered([rng.normal(0, 0.02, shape) for shape in shapes])
        for shapes in ([(10, 2), (2, 600)], [(10, 602)])
    )
    chains = fg.Chains(first, 32, sampler=sampler, seed=0)
    chains.model = second
    chains.advance(3)
    np.testing.assert_allclose(chains.energy, second.energy(chains.states))


def test_huge_weights_stay_finite():
    model = two_modes(size=2.0**40, log_odds=0)
    with pytest.warns(fg.PrecisionWarning):
        chains = fg.Chains(model, 1000, sampler=jumping(model), init=np.zeros(20), seed=0)
    chains.advance(30)
    assert set(chains.states.mean(axis=1)) == {0, 1}


def test_a_model_with_many_correlated_hidden_units_gets_annealed_jumps_in_some_sweeps():
    rng = np.random.default_rng(0)
    base = two_modes(100, 120, size=600)
    # Each three visible units and four hidden ones have two states of their own.
    local = np.kron(np.eye(30), np.full((3, 4), 2.0))
    weights = np.vstack([local, np.zeros((10, 120))]) + np.vstack(
        [0 * local, 5 * base.weights[:10]]
    )
    model = fg.RBM(weights, -weights.sum(axis=1) / 2, -weights.sum(axis=0) / 2)
    examples = rng.random((200, 100)) < 0.5
    examples[:, 90:] = np.arange(200)[:, None] % 2
    sampler = fg.Cycle(fg.BlockGibbs(), fg.ModeJump(examples))
    chains = fg.Chains(model, 256, sampler=sampler, init=np.zeros(100), seed=0)
    assert chains.sampler.samplers[1].n_sweeps > 0
    chains.advance(1500)
    assert_share(chains.states[:, 90:100].mean(axis=1) > 0.5, 0.5)  # by symmetry


@pytest.mark.parametrize("n_sweeps", [0, 2])
def test_bits_depend_on_the_seed_alone(n_sweeps, tmp_path):
    model = two_modes(65, 70, size=200)
    one, two, other = (
        fg.Chains(model, 129, sampler=jumping(model, n_sweeps=n_sweeps), seed=seed, threads=threads)
        for seed, threads in [(0, 1), (0, 2), (1, 1)]
    )
    one.advance(10), two.advance(4), other.advance(10)
    fg.save(two, tmp_path / "chains.fg")
    for resumed in fg.load(tmp_path / "chains.fg"), pickle.loads(pickle.dumps(two)):
        resumed.advance(6)
        assert resumed.sampler == one.sampler
        np.testing.assert_array_equal(resumed.packed, one.packed)
    assert not np.array_equal(one.packed, other.packed)


def test_proposals_follow_a_new_model():
    model = two_modes()
    blank = fg.RBM(np.zeros((20, 4)))
    chains = fg.Chains(blank, 1000, sampler=jumping(model), init=np.zeros(20), seed=0)
    chains.model = model
    chains.advance(30)
    assert_share(chains.states.mean(axis=1) > 0.5, share_on(model))


@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, np.asfortranarray, pd.DataFrame, sparse.csc_matrix, np.float16]
)
def test_any_table_gives_the_same_sampler_and_many_rows_become_few_centres(convert):
    rows = np.random.default_rng(0).integers(2, size=(5000, 9))
    assert fg.ModeJump(convert(rows)) == fg.ModeJump(rows)
    assert repr(fg.ModeJump(rows)) == "ModeJump(64 centres, n_sweeps=None)"


def resolved(model, examples):
    sampler = pickle.loads(pickle.dumps(fg.ModeJump(examples, n_sweeps=0)))
    return fg.Chains(model, 1, sampler=sampler).sampler


def test_examples_meet_a_model_by_name():
    rbm = with_columns(fg.RBM(np.full((3, 2), 0.1)), Columns.of("abc"))
    rows = np.array([[1, 0, 0.25], [1, 1, 0]])
    frame = pd.DataFrame(rows, columns=list("abc"))
    shuffled = frame.assign(other=0)[["c", "other", "a", "b"]]
    means = [resolved(rbm, each)._centres.means for each in (rows, shuffled, rows[:, [2, 0, 1]])]
    np.testing.assert_array_equal(means[1], means[0])
    assert not np.array_equal(means[2], means[0])
    with pytest.raises(ValueError, match="examples has no column 'b'"):
        resolved(rbm, frame.rename(columns={"b": "B"}))


def test_examples_meet_a_model_by_label():
    columns = Columns.of(["size", "score"], [["small", "medium", "large"], [1, 5]])
    rbm = with_columns(fg.CategoricalRBM(np.full((5, 2), 0.1), n_states=[3, 2]), columns)
    frame = pd.DataFrame({"score": [5, 1], "size": ["small", "large"]})
    assert (
        resolved(rbm, frame) == resolved(rbm, [[0, 1], [2, 0]]) != resolved(rbm, [[0, 0], [2, 1]])
    )
    with pytest.raises(ValueError, match="huge"):
        resolved(rbm, frame.replace("large", "huge"))


def test_stored_examples_keep_their_names():
    sampler = fg.ModeJump(pd.DataFrame({"a": ["x", "y"], "b": ["u", "u"]}))
    assert rebuild(sampler._describe()) == sampler
    assert sampler != fg.ModeJump(pd.DataFrame({"b": ["x", "y"], "a": ["u", "u"]}))
    assert "names" not in fg.ModeJump([[0, 1]])._describe()  # as in the stores of earlier releases


@pytest.mark.parametrize(
    ("name", "examples", "options", "error", "message"),
    [
        ("rbm", [0, 1, 1, 0], {}, ValueError, "2-D"),
        ("rbm", np.zeros((0, 4)), {}, ValueError, "empty"),
        ("rbm", [[0, 1, np.nan, 0]], {}, ValueError, "NaN"),
        ("rbm", [[1, -1, 1, 1]], {}, ValueError, "examples > 0"),
        ("rbm", [[0, 255, 0, 0]], {}, ValueError, "examples / 255"),
        ("rbm", [[0, 1]], {}, ValueError, "4 columns"),
        ("rbm", [[0, 1, 1, 0]], {"n_sweeps": -1}, ValueError, "n_sweeps"),
        ("rbm", [[0, 1, 1, 0]], {"n_sweeps": 10**6}, ValueError, "at most 4,096"),
        ("categorical", [[0, 2, 0]], {}, ValueError, "2 for unit 1.*codes 0 to 1"),
        ("categorical", [[0, 1, 2.5]], {}, ValueError, "whole numbers"),
    ],
)
def test_bad_examples_are_named(name, examples, options, error, message):
    with pytest.raises(error, match=message):
        fg.Chains(SMALL[name][0], 1, sampler=fg.ModeJump(examples, **options))
