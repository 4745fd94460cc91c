import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import fastgibbs as fg
from fastgibbs._models import from_bits, pack, to_bits, unpack
from tests.categorical import all_states, random_categorical_rbm, random_potts, slow_energy

MODELS = {
    "dense": random_potts([3, 1, 4, 2], forbidden=[1, 5]),
    "sparse": random_potts([3, 2, 4], is_sparse=True),
    "lattice": fg.Potts.lattice((2, 2), 3, 0.5),
    "rbm": random_categorical_rbm([3, 4], 2, forbidden=[0]),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_model
def test_energies_are_the_sums_of_their_terms(model):
    states = all_states(model)
    np.testing.assert_allclose(model.energy(states), [slow_energy(model, s) for s in states])


@each_model
def test_a_model_survives_saving_and_pickling(model, tmp_path):
    fg.save(model, tmp_path / "model.npz")
    states = all_states(model)
    for copy in fg.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert repr(copy) == repr(model)
        np.testing.assert_array_equal(copy.energy(states), model.energy(states))


@each_model
@pytest.mark.parametrize("free", [[1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 1, 1]])
def test_the_model_of_the_free_units_keeps_the_energy_differences(model, free):
    free, states = np.array(free[: model.n_units], bool), all_states(model)
    held = states[np.isfinite(model.energy(states))][-1]
    states = states[(states == held)[:, ~free].all(axis=1)]
    whole, part = model.energy(states), model._given(free, held).energy(states[:, free])
    np.testing.assert_allclose(part - part.min(), whole - whole.min(), atol=1e-12)


def test_codes_are_unpacked_in_less_memory_than_their_bits_would_take():
    model = fg.Potts(sparse.csr_array((2560, 2560)), n_states=256)
    codes = np.random.default_rng(0).integers(256, size=(4, 2000, 10))
    packed = pack(to_bits(model, codes, "codes"))
    tracemalloc.start()
    found, peak = unpack(model, packed), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found, codes)
    assert peak < 2 * packed.nbytes
    assert unpack(model, packed[:, :0]).shape == (4, 0, 10)


def test_codes_up_to_255_pass_through_packed_bits():
    model = fg.Potts(sparse.csr_array((388, 388)), n_states=[256, 129, 3])
    codes = np.array([[255, 128, 0], [0, 1, 2]])
    bits = to_bits(model, codes, "states")
    assert np.flatnonzero(bits[0]).tolist() == [255, 384, 385]
    np.testing.assert_array_equal(unpack(model, pack(bits)), codes)
    np.testing.assert_array_equal(from_bits(model, bits), codes)


@pytest.mark.parametrize(
    "model", [random_potts([2] * 4), fg.Potts.lattice(4, 2), random_categorical_rbm([2, 2], 2)]
)
def test_two_states_have_an_ising_twin(model):
    states = all_states(model)
    np.testing.assert_allclose(model.to_ising().energy(2 * states - 1), model.energy(states))


def test_a_lattice_counts_equal_neighbours():
    grid = np.random.default_rng(0).integers(0, 5, (4, 6))
    n_equal = sum((grid == np.roll(grid, 1, axis)).sum() for axis in (0, 1))
    model = fg.Potts.lattice((4, 6), 5, 0.5)
    assert model.energy(grid.ravel()) == -0.5 * n_equal
    rebuilt = fg.Potts(model.couplings.toarray(), n_states=5)
    assert (rebuilt._equal_couplings() != model._equal_couplings()).nnz == 0
    assert random_potts([3, 3], is_sparse=True)._equal_couplings() is None


def test_an_rbm_has_the_conditionals_of_its_energy():
    rbm = MODELS["rbm"]
    states = all_states(rbm)
    weights = np.exp(-rbm.energy(states))
    v, h = (states[:, :2] == [1, 2]).all(axis=1), (states[:, 2:] == [1, 0]).all(axis=1)
    assert rbm.free_energy([1, 2]) == pytest.approx(-np.log(weights[v].sum()))
    assert rbm.free_energy([0, 2]) == np.inf
    expected = np.average(states[v, 2:], axis=0, weights=weights[v])
    np.testing.assert_allclose(rbm.hidden_probabilities([1, 2]), expected)
    expected = np.concatenate([np.bincount(states[h, i], weights[h]) for i in (0, 1)])
    np.testing.assert_allclose(rbm.visible_probabilities([1, 0]), expected / weights[h].sum())


@pytest.mark.parametrize("is_sparse", [False, True])
def test_coupling_scores_are_corrected_norms_of_centred_blocks(is_sparse):
    model = random_potts([3, 2, 4, 3], is_sparse=is_sparse)
    couplings = sparse.csr_array(model.couplings).toarray()
    parts = np.split(np.arange(12), [3, 5, 9])
    norms = np.zeros((4, 4))
    for i, j in np.ndindex(4, 4):
        block = couplings[np.ix_(parts[i], parts[j])]
        norms[i, j] = np.linalg.norm(block - block.mean(0) - block.mean(1)[:, None] + block.mean())
    means = norms.sum(1) / 3
    expected = (norms - np.outer(means, means) / means.mean()) * (1 - np.eye(4))
    np.testing.assert_allclose(model.coupling_scores(), expected, atol=1e-12)


def test_equally_coupled_sites_score_zero():
    model = fg.Potts(np.kron(1 - np.eye(5), np.eye(3)), n_states=3)
    np.testing.assert_allclose(model.coupling_scores(), 0, atol=1e-12)


def test_independent_units_are_drawn_with_their_probabilities():
    coding, rng = MODELS["rbm"]._coding, np.random.default_rng(0)
    probabilities, _ = coding.softmax(rng.normal(size=coding.n_bits))
    means = np.mean([coding.draw(probabilities, rng) for _ in range(2000)], axis=0)
    assert means[0] == probabilities[0] == 0
    np.testing.assert_allclose(means, probabilities, atol=5 * 0.5 / np.sqrt(2000))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fg.Potts(np.zeros((6, 6)), n_states=4), "leaves a rest"),
        (lambda: fg.Potts(np.zeros((6, 6)), n_states=[2, 3]), "adds up to 5"),
        (lambda: fg.Potts(np.zeros((257, 257)), n_states=257), "at most 256"),
        (lambda: fg.Potts(1 - np.eye(4), n_states=2), "block of zeros"),
        (lambda: fg.Potts(sparse.csr_array(1 - np.eye(4)), n_states=2), "block of zeros"),
        (lambda: fg.Potts(np.zeros((2, 2)), [-np.inf] * 2, n_states=2), "every state of unit 0"),
        (lambda: fg.Potts(np.zeros((2, 2)), [np.inf, 0], n_states=2), "field must be finite"),
        (lambda: fg.Potts.lattice((40000, 40000), 256), "more memory"),
        (lambda: MODELS["sparse"].energy([0, 2, 0]), "2 for unit 1, which is out of range"),
        (lambda: MODELS["sparse"].energy([0, 0.5, 0]), "whole numbers"),
        (lambda: MODELS["sparse"].energy([0, np.nan, 0]), "missing values"),
        (lambda: MODELS["sparse"].to_ising(), "no binary twin"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()
