"""The single-site kernels for categorical units, against a softmax in float64."""

import numpy as np
import pytest
from scipy import sparse

import fastgibbs as fg
from fastgibbs._chains import resume, start
from fastgibbs._chains.engines.energies import packed_energy
from fastgibbs._models import unpack
from tests.categorical import random_categorical_rbm, random_potts

KERNELS = {"one-hot": 65, "blocks": 129, "blocks by 256": 2048 + 63}  # with a number of chains


def conditional(model, state, unit, beta):
    n = model.n_states[unit] if unit < len(model.n_states) else 2
    energies = model.energy(np.where(np.arange(len(state)) == unit, np.arange(n)[:, None], state))
    weights = np.exp(-beta * (energies - energies.min()))
    return weights / weights.sum()


def read_out(model, state, unit, beta, kernel, n_chains):
    """Each state's share of all words, from the ends of the runs, found n_chains ways at a time."""
    sampler = fg.RandomScan(np.arange(model.n_units) == unit)
    chains = resume(start(model, n_chains, sampler=sampler, beta=beta, init=state), 1, kernel)

    def drawn(words):
        chains.engine.force(np.resize(words, n_chains))
        chains.step(1)
        return unpack(model, chains.packed())[: len(words), unit]

    shares, first = np.zeros(len(conditional(model, state, unit, beta))), 0
    while first < 2**32:
        low, high, code = first, 2**32, drawn([first])[0]
        while high - low > 1:
            words = np.linspace(low, high - 1, n_chains).astype(np.int64)
            is_same = drawn(words) == code
            low, high = words[is_same].max(), words[~is_same].min(initial=high)
        shares[code], first = (high - first) / 2**32, high
    return shares


def assert_right_conditionals(model, kernel, n_chains, beta=0.8):
    state = fg.Chains(model, 1, seed=0).states[0]
    for unit in range(model.n_units):
        found = read_out(model, state, unit, beta, kernel, n_chains)
        expected = conditional(model, state, unit, beta)
        np.testing.assert_allclose(found, expected, atol=2e-6)
        assert not found[expected == 0].any()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_conditionals_are_the_softmax(kernel, is_sparse):
    model = random_potts([3, 1, 21, 9, 2, 33], forbidden=[0, 10, 24], is_sparse=is_sparse)
    assert_right_conditionals(model, kernel, KERNELS[kernel])


@pytest.mark.parametrize("kernel", ["one-hot", "blocks"])
def test_the_most_states(kernel):
    model = random_potts([256, 3], scale=0.5)
    assert_right_conditionals(model, kernel, 64)
    assert fg.Chains(model, 1, init=[255, 2]).states.tolist() == [[255, 2]]


def test_binary_units_beside_categorical_ones():
    assert_right_conditionals(random_categorical_rbm([3, 5], 2, forbidden=[4]), "one-hot", 63)


def test_small_terms_beside_huge_ones_get_wide_fields():
    model = random_potts([3, 4, 3])
    couplings = model.couplings.copy()
    couplings[0, 3] = couplings[3, 0] = -1e12
    model = fg.Potts(couplings, model.field, n_states=model.n_states)
    assert start(model, 64).factory().name == "wide one-hot"
    for state in [0, 1, 2], [1, 0, 0]:
        for unit in range(3):
            found = read_out(model, np.array(state), unit, 1.0, None, 64)
            np.testing.assert_allclose(found, conditional(model, state, unit, 1.0), atol=2e-6)


@pytest.mark.parametrize("kernel", ["one-hot", "blocks"])
def test_rare_states_are_resolved_wherever_they_stand(kernel):
    model = fg.Potts(np.zeros((5, 5)), [-20, 0, -20, 0, -20], n_states=5)
    shares = read_out(model, np.array([1]), 0, 1.0, kernel, 64)
    np.testing.assert_allclose(shares[::2], np.exp(-20) / 2, atol=2.0**-32)


@pytest.mark.parametrize("kernel", KERNELS)
def test_cuts_threads_and_pieces_change_nothing(kernel):
    model, n = random_potts([4, 21, 3] * 4, forbidden=[5]), KERNELS[kernel]
    init, rng = fg.Chains(model, n, seed=1).states, np.random.default_rng(0)
    clamp = rng.random(init.shape) < 0.3
    first = start(model, n, sampler=fg.RandomScan(), init=init, clamp=clamp, seed=0)
    whole, parts = resume(first, 1, kernel), resume(first, 2, kernel)
    draws = whole.record(3, 2)
    parts.step(17)
    parts = resume(parts.snapshot(), 2, kernel)
    parts.step(6 * model.n_units - 17)
    np.testing.assert_array_equal(draws[:, -1], parts.packed())
    states = unpack(model, parts.packed())
    np.testing.assert_array_equal(states[clamp], init[clamp])
    assert (states != init)[~clamp].mean() > 0.3
    np.testing.assert_allclose(parts.engine.energies(), model.energy(states), atol=1e-12)


@pytest.mark.parametrize("n_units", [1, 63, 64, 65, 600])
def test_the_kernels_agree_bit_for_bit(n_units):
    rng = np.random.default_rng(n_units)
    density = min(1, 12 / n_units)
    graph = sparse.random_array((n_units, n_units), density=density, random_state=rng)
    upper = sparse.kron(sparse.triu(graph, 1), rng.normal(size=(5, 5)))
    model = fg.Potts(sparse.csr_array(upper + upper.T), rng.normal(size=5 * n_units), n_states=5)
    first = start(model, 17, sampler=fg.BlockGibbs(), seed=0)
    one, other = (resume(first, None, kernel).record(2, 2) for kernel in ("one-hot", "blocks"))
    np.testing.assert_array_equal(one, other)
    np.testing.assert_allclose(packed_energy(model, one), model.energy(unpack(model, one)))


@pytest.mark.parametrize("kernel", ["one-hot", "blocks"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_fixed_point_counts_one_state_of_each_neighbour(kernel, sign):
    """The sum of a whole row would call for float64, and the fields here are as large as can be."""
    plain = random_potts([40] * 12)
    couplings = plain.couplings + sign * 300 * (plain.couplings != 0)
    model = fg.Potts(couplings, plain.field, n_states=40)
    state = np.arange(12)
    found = read_out(model, state, 5, 0.3, kernel, KERNELS[kernel])
    np.testing.assert_allclose(found, conditional(model, state, 5, 0.3), atol=1e-5)
