"""The RBM kernels against slow twins in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, special, stats

import fastgibbs as fg
from fastgibbs._kernels.base.bits import split_words, to_words
from tests.scan_helpers import engine_of

SIZES = st.sampled_from([1, 2, 15, 17, 32, 33, 63, 64, 65, 129])


def random_rbm(n_visible, n_hidden, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    weights = scale * rng.normal(size=(n_visible, n_hidden))
    return fg.RBM(weights, rng.normal(size=n_visible), rng.normal(size=n_hidden))


def goodness_of_fit(packed, p):
    """The p-value of the counts of one-byte states."""
    return stats.chisquare(np.bincount(packed.ravel(), minlength=len(p)), p * packed.size).pvalue


def worst_wrong_decision(model, beta=1.0, n_chains=64, n_sweeps=3, init=None):
    """Force known random words, and return how far from float64 any decision's threshold was."""
    chains = fg.Chains(model, n_chains, beta=beta, init=init, seed=0)
    rng, worst = np.random.default_rng(1), 0.0
    for sweep in range(2 * n_sweeps):
        if sweep == n_sweeps:
            engine_of(chains).chains.weights.coarse(10**6)  # the rest runs with residuals
        old = chains.states[:, : model.n_visible]
        p_hidden = special.expit(beta * (old @ model.weights + model.hidden_bias))
        # Words right beside one unit's threshold, where the coarse weights cannot decide.
        aim = p_hidden[np.arange(n_chains), rng.integers(model.n_hidden, size=n_chains)]
        u = np.clip(aim + rng.choice([-1.1e-5, 1.1e-5], n_chains), 0, 1 - 2.0**-32)
        engine_of(chains).force((u * 2**32).astype(np.uint32))
        chains.advance(1)
        h = chains.states[:, model.n_visible :]
        p_visible = special.expit(beta * (h @ model.weights.T + model.visible_bias))
        gap = np.hstack([p_visible, p_hidden]) - u[:, None]
        worst = max(worst, np.abs(gap[(gap > 0) != chains.states]).max(initial=0))
    return worst


@given(SIZES, SIZES, st.sampled_from([0.0, 0.01, 1.0]), st.sampled_from([0.1, 1.0, 3.0]))
def test_every_decision_is_that_of_float64(n_visible, n_hidden, scale, beta):
    assert worst_wrong_decision(random_rbm(n_visible, n_hidden, scale), beta) < 1e-5


def test_coarse_weights_decide_nothing_even_where_all_of_them_round_one_way():
    weights = np.full((1500, 40), 0.49 / 8191 * 10)
    weights[0] = 10.0  # sets the quantum, so that every other coarse weight is 0
    model = fg.RBM(weights, np.r_[-500, np.full(1499, 5.0)], np.full(40, -0.9))
    assert worst_wrong_decision(model, n_sweeps=4) < 1e-5
    assert worst_wrong_decision(fg.RBM(weights.T, model.hidden_bias, model.visible_bias)) < 1e-5


def test_decisions_on_the_published_mnist_model(data_dir):
    stored = io.loadmat(data_dir / "mnist" / "mnistvh_CD25.mat")
    model = fg.RBM(stored["vishid"], stored["visbiases"].ravel(), stored["hidbiases"].ravel())
    digits = np.load(data_dir / "mnist" / "mnist_sampled_bits.npz")["test_bits"][:256]
    init = np.unpackbits(digits, axis=1)
    assert worst_wrong_decision(model, n_chains=256, n_sweeps=20, init=init) < 1e-5


@pytest.mark.parametrize("field", [20.0, -20.0])
def test_both_tails_resolve_two_in_a_billion(field):
    chains = fg.Chains(fg.RBM([[0.0]], [field], [field]), 32, seed=0)
    words = np.arange(32, dtype=np.uint32)
    engine_of(chains).force(~words if field > 0 else words)
    chains.advance(1)
    n_rare = (chains.states != (field > 0)).sum(axis=0)
    assert np.abs(n_rare / 2**32 - special.expit(-20)).max() <= 2.0**-32


def test_residuals_change_no_bit():
    plain, refined = (fg.Chains(random_rbm(300, 200, 0.4), 8, seed=0) for _ in range(2))
    engine_of(refined).chains.weights.coarse(10**6)
    for chains in plain, refined:
        chains.advance(1000)
    assert [
        len(engine_of(c).chains.weights.coarse(0).hidden.residuals) for c in (plain, refined)
    ] == [
        0,
        256,
    ]
    np.testing.assert_array_equal(plain.packed, refined.packed)


def test_cached_sums_equal_fresh_ones_after_many_sweeps():
    model = random_rbm(130, 70, 0.7)
    chains = fg.Chains(model, 9, seed=0)
    chains.advance(5000)
    engine = engine_of(chains)
    for layer, state in zip(engine.chains.weights.tables[1:], engine.state[:2], strict=True):
        low = (layer.coarse[:, :-1] & 0xFFFF) - 8192
        coarse = np.concatenate([low, layer.coarse[:, :-1] >> 16], axis=2)
        on = np.unpackbits(state.counted.view(np.uint8), axis=1, bitorder="little")
        np.testing.assert_array_equal(state.sums, on.astype(np.int64) @ coarse)


@pytest.mark.parametrize("beta", [0.0, 0.5, 1.0])
def test_samples_match_enumeration_and_a_wrong_sign_does_not(beta):
    model = random_rbm(3, 2)
    chains = fg.Chains(model, 50_000, beta=beta, seed=0)
    chains.advance(40)
    assert goodness_of_fit(chains.packed, fg.exact.probabilities(model, beta)) > 1e-6
    chains.model = fg.RBM(-model.weights, model.visible_bias, model.hidden_bias)
    chains.beta = 1.0
    chains.advance(40)
    assert goodness_of_fit(chains.packed, fg.exact.probabilities(model)) < 1e-6


def largest_correlation(draws):
    """The largest correlation of any two series of fair bits, over its limit at a 1e-6 level."""
    spins = 2.0 * draws - 1
    products = np.triu(spins @ spins.T, 1)
    return np.abs(products).max() / np.sqrt(spins.shape[1]) / stats.norm.isf(1e-6 / products.size)


def test_no_two_units_chains_sweeps_or_seeds_share_random_numbers():
    model = fg.RBM(np.zeros((70, 66)))

    def series(seeds):
        runs = [fg.sample(model, 401, n_chains=3, burn_in=0, seed=s).states for s in seeds]
        bits = np.concatenate(runs).transpose(0, 2, 1).reshape(-1, 401)
        return np.concatenate([bits[:, 1:], bits[:, :-1]])

    assert largest_correlation(series([7, 8])) < 1
    assert largest_correlation(series([7, 7])) > 1


@given(SIZES, SIZES, st.sampled_from([1, 63, 64, 65, 129, 300]))
def test_layouts_round_trip_and_padding_stays_zero(n_visible, n_hidden, n_chains):
    model = random_rbm(n_visible, n_hidden)
    init = np.random.default_rng(0).integers(0, 2, (n_chains, model.n_units))
    chains = fg.Chains(model, n_chains, init=init, seed=0)
    np.testing.assert_array_equal(chains.states, init)
    layers = split_words(chains.packed, n_visible, n_hidden)
    for words, bits in zip(layers, np.hsplit(init, [n_visible]), strict=True):
        np.testing.assert_array_equal(words, to_words(bits))
    chains.advance(2)
    packed = np.packbits(chains.states > 0, axis=-1, bitorder="little")
    np.testing.assert_array_equal(chains.packed, packed)
    np.testing.assert_allclose(chains.energy, model.energy(chains.states), rtol=1e-12, atol=1e-11)


@pytest.mark.filterwarnings("error")
def test_the_precision_warning_follows_the_sum_of_a_units_weights():
    weights = np.random.default_rng(0).normal(0, 0.01, (784, 500))
    weights[0, 0] = 1
    chains = fg.Chains(fg.RBM(weights), 1, beta=12_000 / np.abs(weights).sum(axis=0).max())
    with pytest.warns(fg.PrecisionWarning):
        chains.beta *= 1.2
