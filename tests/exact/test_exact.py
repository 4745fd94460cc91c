"""Exact sums, against brute force, finite differences and outside references."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logsumexp

import fastgibbs as fg
from fastgibbs._models import Columns, parameters
from fastgibbs._models.base import with_columns
from fastgibbs.exact._enumeration.quadratic import times
from fastgibbs.exact._sums import likelihood_cost
from tests.references import CRITICAL_BETA, kaufman_log_partition, kaufman_mean_energy
from tests.small_models import KINDS, all_states, random_model, symmetric


def brute_force(model, beta=1.0):
    logs = -beta * model.energy(all_states(model))
    return logsumexp(logs), np.exp(logs - logsumexp(logs))


def random_rows(model, n_rows, seed=0):
    states = all_states(model)[:, : getattr(model, "n_visible", model.n_units)]
    return np.random.default_rng(seed).choice(states, n_rows)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_units", "beta"), [(2, 1.0), (7, 0.0), (7, 400.0), (14, 0.7)])
def test_distribution_matches_brute_force(kind, n_units, beta):
    model = random_model(kind, n_units)
    log_z, p = brute_force(model, beta)
    assert fg.exact.log_partition(model, beta) == pytest.approx(log_z, rel=1e-12)
    np.testing.assert_allclose(fg.exact.probabilities(model, beta), p, rtol=1e-9, atol=1e-300)
    on = p @ (all_states(model) > 0)
    np.testing.assert_allclose(fg.exact.marginals(model, beta), on, rtol=1e-9, atol=1e-250)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("scale", [0.1, 5.0, 300.0])
def test_a_wide_rbm_matches_the_free_energies_of_its_small_layer(scale, transposed):
    rng = np.random.default_rng(1)
    w, b, c = (scale * rng.normal(size=shape) for shape in [(10, 3000), 10, 3000])
    narrow = fg.RBM(w, b, c)
    v = all_states(fg.BoltzmannMachine(np.zeros((10, 10))))
    logs = -narrow.free_energy(v)
    p = np.exp(logs - logsumexp(logs))
    on = [p @ v, p @ narrow.hidden_probabilities(v)]
    model = fg.RBM(w.T, c, b) if transposed else narrow
    assert fg.exact.log_partition(model) == pytest.approx(logsumexp(logs), rel=1e-12)
    expected = np.concatenate(on[::-1] if transposed else on)
    np.testing.assert_allclose(fg.exact.marginals(model), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("side", "log_z"), [(4, 15.521915458755), (16, 238.642256635133), (32, 952.648079548543)]
)
def test_the_reference_formula_gives_its_known_values(side, log_z):
    assert kaufman_log_partition((side, side), CRITICAL_BETA) == pytest.approx(log_z, abs=1e-9)


@pytest.mark.parametrize("shape", [(2, 2), (2, 5), (3, 4), (4, 4)])
@pytest.mark.parametrize("beta", [0.2, CRITICAL_BETA, 0.9])
def test_lattices_match_kaufman(shape, beta):
    model = fg.Ising.lattice(shape)
    assert fg.exact.log_partition(model, beta) == pytest.approx(
        kaufman_log_partition(shape, beta), abs=1e-10
    )
    energy = fg.exact.probabilities(model, beta) @ model.energy(all_states(model))
    assert energy == pytest.approx(kaufman_mean_energy(shape, beta), abs=1e-6)


def test_26_units_are_summed_in_bounded_memory():
    model = fg.Ising.lattice((2, 13))
    tracemalloc.start()
    log_z = fg.exact.log_partition(model, CRITICAL_BETA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert log_z == pytest.approx(kaufman_log_partition((2, 13), CRITICAL_BETA), abs=1e-10)
    assert peak < 20e6


def test_a_spin_glass_matches_tree_decomposition():
    dimod = pytest.importorskip("dimod")
    samplers = pytest.importorskip("dwave.samplers")
    model, beta = random_model("sparse ising", 20), 0.8
    pairs = sparse.triu(model.couplings).todok()
    bqm = dimod.BQM.from_ising(dict(enumerate(-model.field)), dict(-pairs))
    info = samplers.TreeDecompositionSampler().sample(bqm, beta=beta, marginals=True).info
    log_z = info["log_partition_function"] - beta * model.offset
    assert fg.exact.log_partition(model, beta) == pytest.approx(log_z, abs=1e-9)
    on = [info["variable_marginals"][unit] for unit in range(20)]
    np.testing.assert_allclose(fg.exact.marginals(model, beta), on, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        *(random_model(kind, 7) for kind in KINDS),
        fg.BoltzmannMachine(symmetric(16, np.random.default_rng(0)), 0.3, n_hidden=14),
    ],
    ids=repr,
)
def test_likelihood_sums_the_hidden_units_out(model):
    data = random_rows(model, 30)
    visible = brute_force(model)[1].reshape(-1, 2 ** data.shape[1]).sum(axis=0)
    expected = np.log(visible[(data > 0) @ 2 ** np.arange(data.shape[1])])
    result = fg.exact.log_likelihood(model, data)
    np.testing.assert_allclose(result.per_row, expected, atol=1e-11)
    assert result.value == result.conservative == pytest.approx(expected.mean())
    assert (result.stderr, result.method) == (0, "exact")
    assert fg.exact.log_likelihood(model, sparse.csr_array(data)).value == result.value


@pytest.mark.parametrize(
    "model",
    [
        *(random_model(kind, 14) for kind in KINDS),
        fg.RBM(np.random.default_rng(0).normal(size=(3, 5))),
        fg.BoltzmannMachine(symmetric(16, np.random.default_rng(0)), 0.3, n_hidden=14),
    ],
    ids=repr,
)
def test_gradient_matches_finite_differences(model):
    rng, data = np.random.default_rng(2), random_rows(model, 20)
    for name, slope in vars(fg.exact.gradient(model, data)).items():
        value = getattr(model, name)
        shared = value.ndim == 2 and not isinstance(model, fg.RBM)
        direction = symmetric(model.n_units, rng) if shared else rng.normal(size=value.shape)
        if sparse.issparse(value):
            direction = (value != 0).multiply(direction)
        moved = (parameters(model) | {name: value + step * direction} for step in (1e-5, -1e-5))
        up, down = (fg.exact.log_likelihood(type(model)(**new), data).value for new in moved)
        expected = (slope * direction).sum() / (2 if shared else 1)
        assert (up - down) / 2e-5 == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_data_meets_a_model_by_name(kind):
    model = random_model(kind, 7)
    rows = random_rows(model, 30)
    names = list("abcdefg")[: rows.shape[1]]
    with_columns(model, Columns.of(names))
    frame = pd.DataFrame(rows, columns=names).assign(other="text").iloc[:, ::-1]
    for function in fg.exact.log_likelihood, fg.exact.gradient:
        found, expected = (vars(function(model, data)) for data in (frame, rows))
        for name in found.keys() & {"per_row", "bias", "visible_bias", "field"}:
            np.testing.assert_array_equal(found.pop(name), expected[name])
        assert len(found) == len(expected) - 1
        with pytest.raises(ValueError, match="no column 'a'"):
            function(model, frame.drop(columns="a"))


def test_a_sparse_gradient_keeps_the_graph_even_where_couplings_are_zero():
    model = fg.Ising.lattice(5, coupling=0.0)
    slope = fg.exact.gradient(model, np.ones((1, 5))).couplings
    np.testing.assert_array_equal(slope.indices, model.couplings.indices)
    np.testing.assert_allclose(slope.data, 1)


@pytest.mark.parametrize("function", [fg.exact.log_likelihood, fg.exact.gradient])
def test_probabilities_are_refused_as_data(function):
    with pytest.raises(ValueError, match="threshold"):
        function(fg.RBM(np.ones((2, 2))), [[0.5, 1]])


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (fg.Ising.lattice((300, 300)), "30 binary units"),
        (fg.RBM(np.ones((27, 27))), "at most 26"),
        (fg.RBM(np.ones((2000, 25))), r"2\*\*35"),
    ],
    ids=repr,
)
def test_large_models_are_refused_with_the_limit(model, limit):
    assert likelihood_cost(model) == np.inf
    for function in (fg.exact.log_partition, fg.exact.marginals):
        with pytest.raises(ValueError, match=limit):
            function(model)
    for function in (fg.exact.log_likelihood, fg.exact.gradient):
        with pytest.raises(ValueError, match=limit):
            function(model, None)
    with pytest.raises(ValueError, match="26 binary units"):
        fg.exact.probabilities(model)


def test_a_sum_over_no_units_reads_no_stray_memory():
    no_units = np.ndarray((1, 0), buffer=np.full(8, np.nan), strides=(0, 0))
    matrix = np.ones((9, 9))[:, np.arange(9)][9:]
    np.testing.assert_array_equal(times(no_units, matrix), np.zeros((1, 9)))
