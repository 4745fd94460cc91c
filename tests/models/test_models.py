"""Models: energies against their formulas, conversions, immutability and bad input."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp
from scipy.stats import chisquare

import fastgibbs as fg
from fastgibbs._data.table import table_blocks, table_like
from fastgibbs._models import Bits, Columns, Spins, from_bits, pack, parameters, to_bits, unpack
from tests.small_models import KINDS, all_states, random_model

every_kind = pytest.mark.parametrize("kind", KINDS)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def naive_energy(model, x):
    if isinstance(model, fg.RBM):
        v, h = x[: model.n_visible], x[model.n_visible :]
        return -v @ model.weights @ h - model.visible_bias @ v - model.hidden_bias @ h
    matrix, vector, *_ = parameters(model).values()
    return -x @ dense(matrix) @ x / 2 - vector @ x + model.offset


@every_kind
def test_energy_follows_the_formula_in_any_shape(kind):
    model = random_model(kind, 5)
    states = all_states(model)
    expected = np.array([naive_energy(model, x.astype(float)) for x in states])
    np.testing.assert_allclose(model.energy(states), expected, atol=1e-12)
    np.testing.assert_allclose(model.energy(states.reshape(4, 8, 5)), expected.reshape(4, 8))
    assert model.energy(states[3].tolist()) == pytest.approx(expected[3])
    assert model.energy(states[:0]).shape == (0,)


@every_kind
def test_conversions_keep_every_energy(kind):
    model = random_model(kind, 6)
    expected = model.energy(all_states(model))
    ising, boltzmann = model.to_ising(), model.to_boltzmann()
    assert (type(ising), type(boltzmann)) == (fg.Ising, fg.BoltzmannMachine)
    for other in (ising, boltzmann, ising.to_boltzmann(), boltzmann.to_ising()):
        np.testing.assert_allclose(other.energy(all_states(other)), expected, atol=1e-12)
    assert sparse.issparse(ising.couplings) == kind.startswith("sparse")
    assert boltzmann.n_hidden == getattr(model, "n_hidden", 0)


def test_a_worked_conversion():
    spins = fg.BoltzmannMachine([[0, -2], [-2, 0]], [3, -1]).to_ising()
    for model in (spins, spins.to_boltzmann()):
        assert model.energy(all_states(model)).tolist() == [0, -3, 1, 0]


def test_rbm_conditionals_and_free_energy_match_enumeration():
    rbm = random_model("rbm", 5)
    states = all_states(rbm).reshape(4, 8, 5)
    logs = -rbm.energy(states)
    v, h = states[0, :, :3], states[:, 0, 3:]
    np.testing.assert_allclose(rbm.free_energy(v), -logsumexp(logs, axis=0))
    joint = np.exp(logs)
    np.testing.assert_allclose(rbm.hidden_probabilities(v), (joint / joint.sum(0)).T @ h)
    np.testing.assert_allclose(rbm.visible_probabilities(h), (joint.T / joint.sum(1)).T @ v)


def test_huge_weights_are_neither_clipped_nor_infinite():
    rbm = fg.RBM([[1000]])
    assert rbm.free_energy([1]) == -1000
    assert rbm.hidden_probabilities([1]) == 1


@every_kind
def test_models_are_immutable_also_after_pickling(kind):
    original = random_model(kind, 5)
    given = {
        name: value.copy() if hasattr(value, "copy") else value
        for name, value in parameters(original).items()
    }
    model = type(original)(**given)
    matrix_name, vector_name, *_ = given
    given[matrix_name] *= 2
    given[vector_name] += 1
    states = all_states(model)
    for copy in (model, pickle.loads(pickle.dumps(model))):
        for name in (matrix_name, vector_name):
            array = getattr(copy, name)
            with pytest.raises(ValueError, match="read-only"):
                array *= 2
            for part in (array.data, array.indices) if sparse.issparse(array) else (array,):
                with pytest.raises(ValueError, match="WRITEABLE"):
                    part.setflags(write=True)
            with pytest.raises(AttributeError):
                setattr(copy, name, array)
        np.testing.assert_array_equal(copy.energy(states), original.energy(states))


def test_replacing_the_arrays_of_a_sparse_matrix_leaves_the_model_alone():
    model = fg.Ising.lattice(4)
    model.couplings.data = np.zeros(8)
    assert model.energy([1, 1, 1, 1]) == -4


@pytest.mark.parametrize("kind", [fg.Ising, fg.BoltzmannMachine])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix, sparse.lil_array])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, 1], [0, 0]], r"symmetric, but \[0, 1\].*\.T"),
        ([[0, 1], [1, 2]], r"zero diagonal, but \[1, 1\].*diag"),
        ([[0, np.nan], [np.nan, 0]], "NaN.*replace"),
        ([[0, 1, 1], [1, 0, 1]], "square.*RBM"),
    ],
)
def test_a_bad_matrix_gets_an_error_that_names_the_fix(kind, form, matrix, message):
    with pytest.raises(ValueError, match=message):
        kind(form(matrix))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fg.RBM([1, 2]), "n_visible, n_hidden"),
        (lambda: fg.RBM(np.zeros((3, 0))), "empty axis"),
        (lambda: fg.RBM([[1, 2], [3]]), "rectangular"),
        (lambda: fg.RBM([["1"]]), "real numbers"),
        (lambda: fg.RBM([[1j]]), "real numbers"),
        (lambda: fg.RBM(sparse.eye_array(2)), "toarray"),
        (lambda: fg.RBM(np.zeros((3, 2)), [0, 0]), r"visible_bias must have shape \(3,\)"),
        (lambda: fg.RBM([[1]], None, [np.inf]), "hidden_bias must be finite"),
        (lambda: fg.BoltzmannMachine([[0]], n_hidden=1), "n_hidden"),
        (lambda: fg.Ising([[0]], offset=np.nan), "offset"),
        (lambda: fg.Ising(sparse.csc_array(([1.0], [7], [0, 1, 1]), (2, 2))), "not a valid"),
        (lambda: fg.Ising.lattice((3, 0)), "side"),
        (lambda: fg.Ising.lattice(()), "side"),
        (lambda: fg.Ising.lattice((10**6, 10**6)), "at most"),
        (lambda: fg.Ising.lattice((2, 3), field=np.zeros((3, 2))), "field"),
        (lambda: fg.Ising.lattice(3).energy([0, 1, 1]), r"-1 and \+1"),
        (lambda: fg.Ising.lattice(3).energy([1, 1]), "3 values"),
        (lambda: fg.sample(fg.FitResult(model=0, history={}, settings={}), 1), r"its \.model"),
        (lambda: fg.DBN([]), "at least one"),
        (lambda: fg.DBN([fg.Ising([[0]])]), "must be an RBM"),
        (lambda: fg.DBN([fg.RBM([[1, 1]])] * 2), "2 visible units"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_a_sparse_graph_is_canonical_and_keeps_its_stored_zeros():
    rows, columns = np.array([[1, 0, 0, 0, 2], [0, 1, 1, 2, 2]], dtype=np.int64)
    matrix = sparse.coo_array(([3, 1, 2, 0, 0], (rows, columns)))
    model = fg.Ising(matrix)
    for graph in (model.couplings, model.to_boltzmann().to_ising().couplings):
        assert graph.indices.dtype == np.int32
        assert graph.indptr.tolist() == [0, 2, 3, 4]
        assert graph.indices.tolist() == [1, 2, 0, 0]
        assert graph.data.tolist() == [3, 0, 3, 0]


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("shape", [(1,), (2,), (5,), (1, 4), (2, 2), (3, 4), (2, 1, 3), (3, 3, 3)])
def test_a_lattice_bonds_each_site_to_the_next(shape, periodic):
    sites = np.arange(np.prod(shape)).reshape(shape)
    expected = np.zeros((sites.size, sites.size))
    for site, axis in itertools.product(np.ndindex(shape), range(len(shape))):
        if shape[axis] > 1 and (periodic or site[axis] + 1 < shape[axis]):
            expected[sites[site], np.roll(sites, -1, axis)[site]] += 0.5
    model = fg.Ising.lattice(shape, 0.5, sites, periodic=periodic)
    np.testing.assert_array_equal(model.couplings.toarray(), expected + expected.T)
    np.testing.assert_array_equal(model.couplings.indices, np.nonzero(expected + expected.T)[1])
    np.testing.assert_array_equal(model.field, sites.ravel())


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("shape", [(1,), (2,), (5,), (1, 4), (2, 2), (3, 4), (2, 1, 3), (3, 3, 3)])
def test_a_lattice_takes_a_coupling_for_each_bond(shape, periodic):
    n_axes, bonds = len(shape), np.random.default_rng(0).normal(size=(len(shape), *shape))
    bonds[0, ..., 0] = 0
    model = fg.Ising.lattice(shape, bonds, periodic=periodic)
    spins = np.random.default_rng(1).choice([-1, 1], shape)
    inner = [np.delete(bonds[axis], -1, axis) for axis in range(n_axes)]
    products = [spins * np.roll(spins, -1, axis) for axis in range(n_axes)]
    energy = -sum(
        (bonds[a] * products[a] if periodic else inner[a] * np.delete(products[a], -1, a)).sum()
        for a in range(n_axes)
        if shape[a] > 1
    )
    assert model.energy(spins.ravel()) == pytest.approx(energy)
    uniform = fg.Ising.lattice(shape, periodic=periodic).couplings
    np.testing.assert_array_equal(model.couplings.indices, uniform.indices)  # zeros are edges
    assert not (model.couplings != model.couplings.T).nnz

    flat, last = bonds.reshape(n_axes, -1), np.moveaxis(bonds, 0, -1)
    forms = [flat, flat.T, bonds.tolist()] + [last] * (last.shape != bonds.shape)
    forms += [bonds[0]] * (n_axes == 1) + ([] if periodic else [inner, *inner * (n_axes == 1)])
    for form in forms:
        assert not (
            fg.Ising.lattice(shape, form, periodic=periodic).couplings != model.couplings
        ).nnz


def test_a_lattice_takes_a_coupling_for_each_axis():
    matrix = fg.Ising.lattice((3, 4), [2, -1]).couplings
    assert (matrix[0, 4], matrix[0, 8], matrix[0, 1], matrix[0, 3]) == (2, 2, -1, -1)
    assert (fg.Ising.lattice((3, 4), np.array(2)).couplings.data == 2).all()


@pytest.mark.parametrize(
    ("coupling", "cause"),
    [
        (np.ones((3, 4)), r"shape \(2, 3, 4\).*got \(3, 4\)"),
        (np.ones(24), r"got \(24,\)"),
        (np.ones((12, 12)), r"Ising\(couplings\)"),
        ([np.ones((2, 4)), np.ones((3, 3))], "periodic=False"),
        (np.ones((2, 3, 4), bool), "bools"),
        ([1.0, np.nan], "finite"),
        ("strong", "numbers"),
        (None, "a number"),
    ],
)
def test_other_couplings_of_a_lattice_are_refused(coupling, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        fg.Ising.lattice((3, 4), coupling)


def test_a_lattice_takes_none_for_no_field():
    assert not fg.Ising.lattice((2, 3), field=None).field.any()


def test_a_lattice_is_built_with_little_more_memory_than_it_keeps():
    tracemalloc.start()
    model = fg.Ising.lattice((300, 300))
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 64 * model.n_units
    assert peak < 1.5 * kept


@pytest.mark.parametrize("n_units", [1, 63, 64, 65])
def test_states_survive_packing(n_units):
    model = fg.Ising.lattice(n_units)
    states = np.random.default_rng(0).choice([-1, 1], (2, 3, n_units))
    bits = to_bits(model, states, "states")
    np.testing.assert_array_equal(pack(bits), np.packbits(states > 0, axis=-1, bitorder="little"))
    for restored in (from_bits(model, bits), unpack(model, pack(bits))):
        assert restored.dtype == np.int8
        np.testing.assert_array_equal(restored, states)


def frame(bits, dtype):
    return pytest.importorskip("pandas").DataFrame(bits).astype({0: dtype})


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.coo_matrix,
        sparse.csc_array,
        lambda bits: bits.astype(np.float16),
        lambda bits: np.repeat(bits, 2, axis=1)[:, ::2],
        lambda bits: frame(bits, int),
        lambda bits: frame(bits, "Int64"),
    ],
)
def test_data_in_any_form_gives_the_same_blocks(form):
    bits = np.random.default_rng(0).random((3000, 100)) < 0.3
    blocks = list(blocks_of(Bits(100), form(bits)))
    assert len(blocks) > 1
    assert all(block.dtype == bool and block.flags.c_contiguous for block in blocks)
    np.testing.assert_array_equal(np.concatenate(blocks), bits)


def blocks_of(coding, data, probabilities=False):
    return table_blocks(table_like(coding, Columns(), data), probabilities)


def test_probabilities_come_as_float32_only_where_allowed():
    (block,) = blocks_of(Bits(2), [[0, 0.25]], probabilities=True)
    assert (block.dtype, block.tolist()) == (np.float32, [[0, 0.25]])
    with pytest.raises(ValueError, match="threshold"):
        list(blocks_of(Spins(2), [[1, 0.25]], probabilities=True))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[0, 255]], "/ 255"),
        ([[0, np.nan]], "missing"),
        ([[0, None]], "missing"),
        (np.ma.masked_equal([[0, 1]], 1), "masked"),
        ([[-1, 1]], "data > 0"),
        ([0, 1], "2-D"),
        (np.zeros((0, 2)), "empty"),
        ([[0, 1, 1]], "2 columns"),
    ],
)
def test_bad_data_gets_an_error_that_names_the_fix(data, message):
    with pytest.raises(ValueError, match=message):
        list(blocks_of(Bits(2), data, probabilities=True))


@pytest.fixture
def stack():
    rng = np.random.default_rng(3)
    shapes = [(3, 2), (2, 3)]
    return fg.DBN([fg.RBM(rng.normal(size=s), *(rng.normal(size=n) for n in s)) for s in shapes])


def test_a_stack_passes_probabilities_upwards(stack):
    expected = data = np.random.default_rng(0).random((5, 3))
    for rbm in stack.rbms:
        expected = expit(expected @ rbm.weights + rbm.hidden_bias)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(stack)).transform(data), expected)


def test_a_stack_generates_its_exact_distribution(stack):
    lower, top = stack.rbms
    middle = fg.exact.probabilities(top).reshape(8, 4).sum(axis=0)
    joint = fg.exact.probabilities(lower).reshape(4, 8)
    samples = stack.generate(4000, n_sweeps=30, seed=0)
    counts = np.bincount(samples @ [1, 2, 4], minlength=8)
    assert chisquare(counts, 4000 * (middle / joint.sum(axis=1)) @ joint).pvalue > 1e-4
    assert chisquare(counts, 4000 * joint.sum(axis=0)).pvalue < 1e-4  # the lower RBM's own law
    np.testing.assert_array_equal(stack.generate(4000, n_sweeps=30, seed=0, threads=1), samples)
