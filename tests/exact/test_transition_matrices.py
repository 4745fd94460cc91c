"""Transition matrices, against products of single updates built from energies alone."""

from functools import reduce

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._chains.engines.graphs import colour_classes
from tests.small_models import KINDS, all_states, random_model


def update(model, unit, beta):
    energy = model.energy(all_states(model))
    matrix = np.zeros((len(energy), len(energy)))
    for a in range(len(energy)):
        off, on = a & ~(1 << unit), a | 1 << unit
        matrix[a, on] = expit(beta * (energy[off] - energy[on]))
        matrix[a, off] = 1 - matrix[a, on]
    return matrix


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("held", [[], [1, 3]])
def test_scans_are_mixtures_and_products_of_updates(kind, held):
    model, beta, q = random_model(kind, 5), 0.8, np.array([0.1, 0.2, 0.3, 0.15, 0.25])
    updates = [np.eye(32) if i in held else update(model, i, beta) for i in range(5)]
    states, clamp = all_states(model), np.isin(np.arange(5), held)
    init = states[0b00110]
    kept = np.flatnonzero((states == init)[:, clamp].all(axis=1))
    in_classes = [updates[i] for i in np.concatenate(colour_classes(model))]
    for sampler, expected in [
        (fg.RandomScan(), np.mean(updates, axis=0)),
        (fg.RandomScan(q), np.tensordot(q, updates, 1)),
        (fg.SystematicScan(), reduce(np.matmul, updates)),
        (fg.BlockGibbs(), reduce(np.matmul, in_classes)),
    ]:
        matrix = fg.exact.transition_matrix(model, sampler, beta, init=init, clamp=clamp)
        np.testing.assert_allclose(dense(matrix), expected[kept][:, kept], atol=1e-14)


def test_a_clamp_may_leave_out_the_hidden_units_as_in_sample():
    rbm, init, clamp = fg.RBM([[1.0], [-2.0]]), [1, 0], [True, False]
    np.testing.assert_array_equal(
        fg.exact.transition_matrix(rbm, init=init, clamp=clamp),
        fg.exact.transition_matrix(rbm, init=init, clamp=[*clamp, False]),
    )


def test_a_block_sweep_draws_h_from_the_old_v():
    rbm = random_model("rbm", 4)
    states = all_states(rbm)
    v, h = states[:, :2], states[:, 2:]
    up, down = rbm.hidden_probabilities(v)[:, None], rbm.visible_probabilities(h)
    expected = np.where(h, up, 1 - up).prod(axis=2) * np.where(v, down, 1 - down).prod(axis=1)
    np.testing.assert_allclose(fg.exact.transition_matrix(rbm, fg.BlockGibbs()), expected)


@pytest.mark.parametrize("inner", [fg.RandomScan([0.3, 0.7]), fg.SystematicScan()], ids=repr)
def test_tempering_converges_to_independent_rungs(inner):
    model, ladder = random_model("dense ising", 2, scale=2.0), [0, 0.3, 0.6, 1]
    chain = fg.exact.MarkovChain(fg.exact.transition_matrix(model, fg.Tempering(ladder, inner), 2))
    rungs = [fg.exact.probabilities(model, 2 * fraction) for fraction in ladder]
    np.testing.assert_allclose(chain.stationary(), reduce(np.kron, rungs[::-1]), rtol=1e-9)


def test_the_gap_of_a_random_scan_on_free_spins_is_one_over_their_number():
    matrix = fg.exact.transition_matrix(fg.Ising.lattice(10, 0.0, 0.4), fg.RandomScan())
    assert fg.exact.MarkovChain(matrix).spectral_gap == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("n_units", "sampler", "message"),
    [
        (21, fg.RandomScan(), "20 binary units.*got 21 free"),
        (13, fg.SystematicScan(), "12 binary units.*got 13 free"),
        (5, fg.Tempering(n_replicas=3), "3 replicas of 5 free units.*; shorten"),
    ],
)
def test_large_matrices_are_refused(n_units, sampler, message):
    with pytest.raises(ValueError, match=message):
        fg.exact.transition_matrix(fg.Ising.lattice(n_units), sampler)
