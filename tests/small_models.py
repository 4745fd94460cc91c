"""Seeded random models of every kind, small enough to enumerate."""

import numpy as np
from scipy import sparse

import fastgibbs as fg

KINDS = ["rbm", "dense boltzmann", "sparse boltzmann", "dense ising", "sparse ising"]


def symmetric(n_units, rng, density=1.0):
    shape = (n_units, n_units)
    upper = np.triu(rng.normal(size=shape) * (rng.random(shape) < density), 1)
    return upper + upper.T


def random_model(kind, n_units, seed=0, scale=0.7):
    rng = np.random.default_rng(seed)
    linear = scale * rng.normal(size=n_units)
    if kind == "rbm":
        n_visible = n_units - n_units // 2
        weights = scale * rng.normal(size=(n_visible, n_units // 2))
        return fg.RBM(weights, linear[:n_visible], linear[n_visible:])
    if kind.startswith("sparse"):
        matrix = sparse.csr_array(scale * symmetric(n_units, rng, density=0.5))
    else:
        matrix = scale * symmetric(n_units, rng)
    if kind.endswith("ising"):
        return fg.Ising(matrix / 2, linear / 2, offset=0.3)
    return fg.BoltzmannMachine(matrix, linear, n_hidden=n_units // 3, offset=-0.4)


def all_states(model):
    """Every state in the model's own values, in the order of enumeration."""
    bits = (np.arange(2**model.n_units)[:, None] >> np.arange(model.n_units)) & 1
    return (2 * bits - 1 if isinstance(model, fg.Ising) else bits).astype(np.int8)
