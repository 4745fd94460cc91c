"""Problems for the tests, and their answers by enumeration."""

import numpy as np
from scipy import sparse

import fastgibbs as fg


def glass(n, kind=fg.Ising, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    upper = scale * np.triu(rng.normal(size=(n, n)), 1)
    return kind(upper + upper.T, scale * rng.normal(size=n), offset=3 * scale)


def torus(side, seed=0):
    """Return a spin glass on a torus, with couplings of -1 and +1."""
    upper = sparse.triu(fg.Ising.lattice((side, side)).couplings, format="csr")
    upper.data = np.random.default_rng(seed).choice([-1.0, 1.0], upper.nnz)
    return fg.Ising(upper + upper.T)


def all_states(model):
    bits = (np.arange(2**model.n_units)[:, None] >> np.arange(model.n_units) & 1).astype(np.int8)
    return 2 * bits - 1 if isinstance(model, fg.Ising) else bits


def violation(constraint, states):
    sums = states @ constraint.A.T
    return np.maximum(np.maximum(sums - constraint.ub, constraint.lb - sums), 0).sum(axis=-1)


def optimum(model, constraint):
    """Return the least violation, and the least energy with it."""
    states = all_states(model)
    violations = violation(constraint, states)
    return violations.min(), model.energy(states[violations == violations.min()]).min()
