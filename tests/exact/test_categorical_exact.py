"""Exact answers on categorical models, against slow and obvious sums."""

import itertools
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp, softmax

import fastgibbs as fg
from fastgibbs._models import parameters
from fastgibbs.exact._sums.elimination import Elimination
from tests.categorical import (
    all_states,
    index_of,
    radices,
    random_categorical_rbm,
    random_potts,
    slow_energy,
    slow_probabilities,
    standard_potts,
)
from tests.exact.test_transition_matrices import dense

MODELS = {
    "dense": random_potts([3, 2, 1, 4]),
    "sparse": random_potts([3, 2, 4], forbidden=[0, 4, 7], is_sparse=True),
    "strong": random_potts([3, 3, 2], scale=60),
    "over hidden": random_categorical_rbm([3, 1, 4], 2, forbidden=[0]),
    "over visible": random_categorical_rbm([3, 2], 5, forbidden=[1]),
    "strong rbm": random_categorical_rbm([3, 4], 2, scale=900, forbidden=[2]),
}


def slow_marginals(model, p):
    by_unit = [np.bincount(codes, p) for codes in all_states(model).T]
    n = len(model.n_states)
    return np.concatenate(by_unit[:n] + [each[1:] for each in by_unit[n:]])


@pytest.mark.parametrize("beta", [0, 0.7])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_distributions(model, beta):
    p = slow_probabilities(model, beta)
    energies = np.array([slow_energy(model, state) for state in all_states(model)])
    log_z, plan = logsumexp(-beta * energies[np.isfinite(energies)]), Elimination(model, beta)
    assert [fg.exact.log_partition(model, beta), plan.log_partition()] == pytest.approx([log_z] * 2)
    close, marginals = {"rtol": 1e-9, "atol": 1e-300}, slow_marginals(model, p)
    np.testing.assert_allclose(fg.exact.probabilities(model, beta), p, **close)
    np.testing.assert_allclose(fg.exact.marginals(model, beta), marginals, **close)
    np.testing.assert_allclose(plan.marginals(), marginals[model._coding.allowed], **close)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=8), st.integers(0, 999), st.booleans())
def test_elimination_equals_enumeration(n_states, seed, is_rbm):
    model = random_potts(n_states, seed, is_sparse=True)
    model = random_categorical_rbm(n_states, 1 + seed % 14, seed) if is_rbm else model
    plan = Elimination(model, 0.7)
    assert plan.log_partition() == pytest.approx(fg.exact.log_partition(model, 0.7), abs=1e-9)
    np.testing.assert_allclose(plan.marginals(), fg.exact.marginals(model, 0.7), atol=1e-10)


def test_a_long_ring_has_the_log_z_of_its_transfer_matrix():
    n, q, weight = 500, 7, np.exp(0.9)
    ring = fg.Potts.lattice(n, q)
    log_z = np.logaddexp(n * np.log(weight + q - 1), np.log(q - 1) + n * np.log(weight - 1))
    assert fg.exact.log_partition(ring, 0.9) == pytest.approx(log_z, rel=1e-13)
    np.testing.assert_allclose(fg.exact.marginals(ring, 0.9), 1 / q)


@pytest.mark.parametrize(
    "model", [fg.Potts.lattice((5, 30), 2), random_categorical_rbm([2] * 200, 11, scale=0.3)]
)
def test_large_models_of_two_states_agree_with_their_twins(model):
    twin, n = model.to_ising(), 2 * len(model.n_states)
    assert fg.exact.log_partition(model, 0.8) == pytest.approx(fg.exact.log_partition(twin, 0.8))
    on = fg.exact.marginals(model, 0.8)
    np.testing.assert_allclose(np.append(on[1:n:2], on[n:]), fg.exact.marginals(twin, 0.8))


@pytest.mark.parametrize("name", ["dense", "sparse", "over hidden", "over visible"])
def test_likelihood_and_gradient(name):
    model, rng = MODELS[name], np.random.default_rng(0)
    rows = all_states(model)[: np.prod(model.n_states), : len(model.n_states)]
    p = slow_probabilities(model).reshape(-1, len(rows)).sum(axis=0)
    np.testing.assert_allclose(np.exp(fg.exact.log_likelihood(model, rows).per_row), p)
    data = rng.choice(rows[p > 0], 5)
    gradient, given = vars(fg.exact.gradient(model, data)), parameters(model)
    for key, slopes in gradient.items():
        step = dense(given[key] != 0) * rng.normal(0, 1e-6, slopes.shape)
        both = step + step.T if key == "couplings" else step
        moved = (type(model)(**given | {key: given[key] + s * both}) for s in (1, -1))
        up, down = (fg.exact.log_likelihood(each, data).value for each in moved)
        assert (up - down) / 2 == pytest.approx((dense(slopes) * step).sum(), rel=1e-5)
    if not p.all():
        with pytest.raises(ValueError, match="forbids"):
            fg.exact.gradient(model, rows)


def update(model, unit, beta):
    p, states = slow_probabilities(model, beta), all_states(model)
    matrix = np.delete(states[:, None] == states, unit, axis=2).all(axis=2) * p
    return matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)


def assert_matrix(model, sampler, beta, held, expected):
    """Compare the rows of allowed states, with the units `held` as in the last of those."""
    states, allowed = all_states(model), slow_probabilities(model, 0) > 0
    init, clamp = states[allowed][-1], np.isin(np.arange(model.n_units), held)
    kept = (states == init)[:, clamp].all(axis=1)
    matrix = dense(fg.exact.transition_matrix(model, sampler, beta, init=init, clamp=clamp))
    np.testing.assert_allclose(matrix[allowed[kept]], expected[kept & allowed][:, kept], atol=1e-14)
    np.testing.assert_allclose(matrix.sum(axis=1), 1)


@pytest.mark.parametrize("held", [[], [1]])
@pytest.mark.parametrize("name", ["dense", "sparse", "over hidden"])
def test_scans_are_mixtures_and_products_of_updates(name, held):
    model, n = MODELS[name], MODELS[name].n_units
    same, q = np.eye(np.prod(radices(model))), softmax(np.arange(n))
    updates = [same if i in held else update(model, i, 0.8) for i in range(n)]
    in_turn, mixture = reduce(np.matmul, updates), np.tensordot(q, updates, 1)
    assert_matrix(model, fg.RandomScan(q), 0.8, held, mixture)
    assert_matrix(model, fg.SystematicScan(), 0.8, held, in_turn)
    cycle = fg.Cycle(fg.SystematicScan(), fg.RandomScan(q))
    assert_matrix(model, cycle, 0.8, held, in_turn @ np.linalg.matrix_power(mixture, n))
    if name == "over hidden":
        layers = reduce(np.matmul, updates[3:] + updates[:3])
        assert_matrix(model, fg.BlockGibbs(), 0.8, held, layers)


def test_tempering_converges_to_independent_rungs():
    model, ladder = random_potts([3, 2], forbidden=[1]), [0, 0.4, 1]
    chain = fg.exact.MarkovChain(fg.exact.transition_matrix(model, fg.Tempering(ladder), 2))
    rungs = [slow_probabilities(model, 2 * fraction) for fraction in ladder]
    np.testing.assert_allclose(chain.stationary(), reduce(np.kron, rungs[::-1]), rtol=1e-9)


def slow_cluster_matrices(model, beta, held):
    """Sum over every set of open bonds."""
    n, q, states = model.n_units, model.n_states[0], all_states(model)
    graph, fields = dense(model.couplings)[::q, ::q], beta * model.field.reshape(n, q)
    ends = np.array(np.nonzero(np.triu(graph)))
    sweep, step = np.zeros((2, len(states), len(states)))
    for is_open in itertools.product([False, True], repeat=ends.shape[1]):
        bonds = sparse.coo_array((np.ones(sum(is_open)), ends[:, list(is_open)]), shape=(n, n))
        labels = connected_components(bonds, directed=False)[1]
        clusters = [np.flatnonzero(labels == label) for label in set(labels)]
        for a in np.flatnonzero(np.isfinite(model.energy(states))):
            state = states[a]
            opens = -np.expm1(-beta * graph[*ends]) * np.equal(*state[ends])
            if not (chance := np.where(is_open, opens, 1 - opens).prod()):
                continue
            row = np.full(len(states), chance)
            for units in clusters:
                old, summed, pinned = state[units[0]], fields[units].sum(axis=0), {*units} & {*held}
                drawn = np.eye(q)[old] if pinned else softmax(summed)
                row *= drawn[states[:, units[0]]] * (np.ptp(states[:, units], axis=1) == 0)
                for new in set(range(q)) - {old}:
                    accept = 0 if pinned else min(1, np.exp(summed[new] - summed[old]))
                    b = index_of(model, np.where(labels == labels[units[0]], new, state))
                    step[a, [b, a]] += (
                        np.array([accept, 1 - accept]) * chance * len(units) / n / (q - 1)
                    )
            sweep[a] += row
    return sweep, step


@pytest.mark.parametrize(("forbidden", "held"), [([], []), ([0, 4, 5, 11], []), ([1], [2])])
def test_cluster_moves_are_sums_over_bonds(forbidden, held):
    model = standard_potts(4, 3, forbidden=forbidden)
    sweep, step = slow_cluster_matrices(model, 0.8, held)
    assert_matrix(model, fg.SwendsenWang(), 0.8, held, sweep)
    assert_matrix(model, fg.Wolff(2), 0.8, held, step @ step)


@pytest.mark.parametrize(
    "sampler", [fg.RandomScan(), fg.SystematicScan(), fg.SwendsenWang(), fg.Wolff()], ids=repr
)
def test_two_states_move_as_spins_do(sampler):
    model = standard_potts(6, 2)
    ours, twins = (
        dense(fg.exact.transition_matrix(m, sampler, 1.3)) for m in (model, model.to_ising())
    )
    np.testing.assert_allclose(ours, twins, rtol=1e-10)


@pytest.mark.parametrize(
    ("function", "model", "message"),
    [
        (fg.exact.probabilities, fg.Potts.lattice(17, 3), "67,108,864 states.*129,140,163"),
        (fg.exact.transition_matrix, fg.Potts.lattice(8, 3), "4,096 states, got 8 .* 6,561"),
        (fg.exact.marginals, fg.Potts.lattice((12, 12), 5), r"about 2\*\*334.*has width"),
        (fg.exact.log_partition, random_potts([21] * 53), "has width 232"),
        (fg.exact.log_partition, random_categorical_rbm([21] * 7, 27), "27 hidden units"),
    ],
)
def test_large_models_are_refused(function, model, message):
    with pytest.raises(ValueError, match=message):
        function(model)
