"""Small models and comparisons that the tests of runs share."""

import numpy as np
import scipy.sparse

import fastgibbs as fg


def small_rbm(n_visible=9, n_hidden=4, seed=0):
    rng = np.random.default_rng(seed)
    shapes = [(n_visible, n_hidden), n_visible, n_hidden]
    return fg.RBM(*(rng.normal(0, 0.7, shape) for shape in shapes))


def small_models():
    """One model for each layout of the pair means."""
    rng = np.random.default_rng(1)
    upper = np.triu(rng.normal(0, 0.5, (10, 10)) * (rng.random((10, 10)) < 0.5), 1)
    matrix, vector = upper + upper.T, rng.normal(0, 0.3, 10)
    return {
        "rbm": small_rbm(),
        "dense spins": fg.Ising(matrix, vector, offset=2.0),
        "sparse spins": fg.Ising(scipy.sparse.csr_array(matrix), vector),
        "sparse bits": fg.BoltzmannMachine(scipy.sparse.csr_array(matrix), vector),
    }


RECORDED = {"observables": {"head": lambda s: s[:, :2], "same": lambda s: s[:, 0] == s[:, 1]}}
EVERYTHING = RECORDED | {"pair_means": True}


def assert_same_trace(trace, expected, means=True):
    """Compare every recorded bit."""
    assert trace.n_draws == expected.n_draws
    assert (trace.seed, trace.sampler) == (expected.seed, expected.sampler)
    for name in ("packed", "energy", "magnetization"):
        np.testing.assert_array_equal(getattr(trace, name), getattr(expected, name), strict=True)
    assert list(trace.observables) == list(expected.observables)
    for name, values in expected.observables.items():
        np.testing.assert_array_equal(trace.observables[name], values, strict=True)
    if means:
        np.testing.assert_array_equal(trace.unit_means, expected.unit_means)
        assert abs(trace.pair_means - expected.pair_means).max() == 0
