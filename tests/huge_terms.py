"""Small models with huge terms beside ordinary ones, and their sums in exact fractions."""

import itertools
from fractions import Fraction

import numpy as np
from scipy import sparse

import fastgibbs as fg

# The biases and the couplings that are planted, by their bits. Each case suits every kind of unit.
CASES = {
    "never": ({0: -1e20}, {}),
    "always": ({2: 1e20}, {}),
    "the least float": ({4: np.finfo(float).min}, {}),
    "a mere 1e12": ({0: -1e12, 5: 1e12}, {}),
    "tiers": ({0: -1e30, 2: -1e20, 4: -3e19}, {}),
    "unrelated biases": ({0: -np.pi * 1e20, 2: -np.e * 1e20, 5: -(2**0.5) * 1e20}, {}),
    "repelling": ({}, {(2, 4): -1e20}),
    "attracting": ({}, {(2, 4): 1e20}),
    "unrelated couplings": ({}, {(0, 2): -np.pi * 1e20, (2, 4): -np.e * 1e20}),
    "contradicting": ({2: -1e20}, {(2, 4): 1e20}),
    "a penalty": ({2: -1e20, 4: -1e20}, {(2, 4): 2e20}),
}
KINDS = "bits", "spins", "codes"


def planted(kind, case, n_bits=6, seed=0):
    """Return a model on a forest. Two bits in a row make a categorical unit."""
    rng = np.random.default_rng(seed)
    upper = np.diag(rng.normal(size=n_bits - 2), 2)
    bias = rng.normal(size=n_bits)
    biases, couplings = CASES[case]
    bias[list(biases)] = list(biases.values())
    for pair, value in couplings.items():
        upper[pair] = value
    if kind == "codes":
        return fg.Potts(sparse.csr_array(upper + upper.T), bias, n_states=2)
    return (fg.Ising if kind == "spins" else fg.BoltzmannMachine)(upper + upper.T, bias)


def values_of(model, states):
    """Return what the terms multiply: the states themselves, or their one-hot coding."""
    if not isinstance(model, fg.Potts):
        return np.asarray(states)
    return np.eye(model.n_states[0], dtype=int)[states].reshape(len(states), -1)


def exact_energies(model, states):
    matrix, bias, offset = model._pairwise()
    upper = sparse.triu(sparse.coo_array(matrix))
    terms = [Fraction(term) for term in (*upper.data, *bias)]
    values = values_of(model, states)
    counts = np.hstack([values[:, upper.row] * values[:, upper.col], values]).tolist()
    return [Fraction(offset) - sum(map(Fraction.__mul__, terms, row)) for row in counts]


def states_of(model):
    """List the states, with unit 0 as the fastest digit."""
    own = (-1, 1) if isinstance(model, fg.Ising) else (0, 1)
    own = range(model.n_states[0]) if isinstance(model, fg.Potts) else own
    return np.array(list(itertools.product(own, repeat=model.n_units)))[:, ::-1]


def truth(model, states=None):
    """Return log Z, each state's log-probability and each bit's probability."""
    states = states_of(model) if states is None else states
    energies = exact_energies(model, states)
    least = min(energies)
    logs = np.array([float(max(least - energy, -(10**308))) for energy in energies])
    total = np.logaddexp.reduce(logs)
    return total - float(least), logs - total, np.exp(logs - total) @ (values_of(model, states) > 0)
