"""The block Gibbs kernel of the categorical RBM, against float64 formulas."""

import numpy as np
import pytest
from scipy import stats

import fastgibbs as fg
from fastgibbs._chains.contracts import Setup
from fastgibbs._chains.engines.categorical_rbm import CategoricalRBMEngine
from fastgibbs._kernels.base import threads
from fastgibbs._models import pack, to_bits, unpack, unpack_bits
from tests.categorical import index_of, random_categorical_rbm, slow_probabilities

SHAPES = {
    "one unit": ([5], 1),
    "one state": ([1, 1, 1], 63),
    "a whole tile": ([4] * 16, 64),
    "protein": ([21] * 17, 65),
    "mixed": ([2, 256, 3, 1, 7] * 4 + [2] * 45, 129),
}


def started(model, n_chains, seed=0, first=0, total=None, n_threads=1):
    engine = CategoricalRBMEngine(Setup(model, n_chains, seed, n_threads, first), total or n_chains)
    rng = np.random.default_rng(0)
    engine.load(model._coding.random_packed(total or n_chains, rng)[first : first + n_chains])
    return engine


def hold(engine, mask):
    model = engine.model
    engine.hold(pack(model._coding.spread(np.broadcast_to(mask, (engine.n_chains, model.n_units)))))


def drawn(engine, words):
    engine.force(words)
    engine.run(0, engine.model.n_units)
    return unpack(engine.model, engine.packed())


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("layer", ["visible", "hidden"])
def test_each_word_gives_the_state_that_float64_gives(name, layer):
    """Words within 1e-5 of an edge between two states may give either."""
    n_states, n_hidden = SHAPES[name]
    model = random_categorical_rbm(n_states, n_hidden, scale=0.4, forbidden=[2] * (n_states[0] > 1))
    n, engine, rng = len(n_states), started(model, 300), np.random.default_rng(1)
    betas, words = rng.choice([0.0, 0.5, 1.0, 2.0], 300), rng.integers(2**32, size=300)
    before, u = unpack(model, engine.packed()), words[:, None] / 2**32
    engine.set_betas(betas)
    hold(engine, (np.arange(model.n_units) < n) == (layer == "hidden"))
    for _ in engine.code_paths():
        after = drawn(engine, words)
        if layer == "hidden":
            fields = to_bits(model, before[:, :n], "v", n) @ model.weights + model.hidden_bias
            p = 1 / (1 + np.exp(-betas[:, None] * fields))
            assert ((after[:, n:] == (u < p)) | (abs(u - p) < 1e-5)).all()
            np.testing.assert_array_equal(after[:, :n], before[:, :n])
            continue
        fields = before[:, n:] @ model.weights.T + model._over_bits.visible_bias
        p = model._coding.softmax(betas[:, None] * fields)[0]
        for unit, own in enumerate(np.split(p, np.cumsum(n_states)[:-1], axis=1)):
            first, chains = model._coding.starts[unit], np.arange(300)
            of_unit = (fields + model.visible_bias - model._over_bits.visible_bias)[:, first:]
            mode = of_unit[:, : own.shape[1]].argmax(axis=1)
            ends = np.cumsum(np.where(np.arange(own.shape[1]) == mode[:, None], 0, own), axis=1)
            expected = np.where(u[:, 0] < ends[:, -1], (ends <= u).sum(axis=1), mode)
            is_close = abs(ends - u).min(axis=1) < 1e-5
            assert ((after[chains, unit] == expected) | is_close).all()
        np.testing.assert_array_equal(after[:, n:], before[:, n:])


def test_chains_reach_the_distribution_and_never_a_forbidden_state():
    model = random_categorical_rbm([3, 2, 4], 2, scale=0.7, forbidden=[5])
    engine = started(model, 20_000)
    engine.run(0, 40 * model.n_units)
    states = unpack(model, engine.packed())
    p = slow_probabilities(model)
    counts = np.bincount(index_of(model, states), minlength=len(p))
    assert not counts[p == 0].any()
    assert stats.chisquare(counts[p > 0], 20_000 * p[p > 0]).pvalue > 1e-4
    wrong = slow_probabilities(model, beta=0.9)
    assert stats.chisquare(counts[p > 0], 20_000 * wrong[p > 0]).pvalue < 1e-4
    np.testing.assert_allclose(engine.energies(), model.energy(states), atol=1e-9)


@pytest.mark.parametrize("n_chains", [1, 63, 64, 65, 129])
def test_the_bits_depend_on_no_cut(n_chains, monkeypatch):
    monkeypatch.setattr(threads, "_LAUNCH_NS", 1.0)
    model = random_categorical_rbm(*SHAPES["mixed"], scale=0.2)
    whole = started(model, n_chains).record(0, 5, 2)
    bits = unpack_bits(model, whole)
    assert (np.add.reduceat(bits, model._coding.starts[:-1], -1)[..., : model.n_visible] == 1).all()
    np.testing.assert_array_equal(pack(bits), whole)  # so padding is 0
    engine = started(model, n_chains, n_threads=2)
    engine.run(0, 3 * model.n_units)
    engine.run(3 * model.n_units, 7 * model.n_units)
    np.testing.assert_array_equal(engine.packed(), whole[:, -1])
    last = started(model, 1, first=n_chains - 1, total=n_chains)
    np.testing.assert_array_equal(last.record(0, 5, 2)[0], whole[-1])
    assert (started(model, n_chains, seed=1).record(0, 5, 2) != whole).any(axis=2).all()


def test_each_chain_holds_its_own_units():
    model = random_categorical_rbm([30] * 40, 70, scale=0.05)
    engine, mask = started(model, 50), np.random.default_rng(0).random((50, 110)) < 0.5
    before = unpack(model, engine.packed())
    hold(engine, mask)
    moved = (unpack(model, engine.record(0, 40, 1)) != before[:, None]).any(axis=1)
    np.testing.assert_array_equal(moved, ~mask)


@pytest.mark.parametrize(("scale", "beta"), [(1e25, 1.0), (1e25, 1e30), (1e-20, 1e30)])
def test_huge_fields_give_the_likeliest_state(scale, beta):
    model = random_categorical_rbm([6] * 20, 30, scale=scale, forbidden=[0, 7])
    engine = started(model, 40)
    engine.set_betas(beta)
    states = unpack(model, engine.record(0, 1, 1)[:, 0])
    fields = states[:, 20:] @ model.weights.T + model.visible_bias
    np.testing.assert_array_equal(states[:, :20], fields.reshape(40, 20, 6).argmax(axis=2))


def test_a_rare_state_keeps_its_few_words():
    model = fg.CategoricalRBM(np.zeros((3, 1)), [0.0, 0.0, -20 + np.log(2)], n_states=3)
    states = drawn(started(model, 2000), np.arange(2**31 - 1000, 2**31 + 1000))[:, 0]
    assert abs((states == 2).sum() - 2**32 * np.exp(-20)) <= 2
