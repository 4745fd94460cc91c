"""The problems of `benchmarks.minimizing`: public ones, and generated ones with constraints."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, linear_sum_assignment

import fastgibbs as fg
from benchmarks.data import data_path

BEST_CUTS = {
    "G1": 11624, "G6": 2178, "G11": 564, "G18": 992, "G22": 13359, "G27": 3341, "G35": 7687,
    "G43": 6660, "G56": 4017, "G63": 27047, "G70": 9591, "G72": 7008, "G81": 14060,
}  # fmt: skip
BEST_QUBOS = {"bqp250-1": -45607, "bqp500-1": -116586}
BEST_PROFITS = {"jeu_100_25_1": 18558, "jeu_200_50_1": 372097, "jeu_300_25_1": 29140}

# The penalties at which a solver without constraints is tried.
PENALTIES = {
    "selection": [10, 30, 60, 100, 300],
    "assignment": [15, 30, 60, 100, 300],
    "bisection": [0.01, 0.03, 0.1, 0.3, 1],
}


@dataclass
class Instance:
    """A model, its constraints, and the lowest energy that is known."""

    model: fg.Ising | fg.BoltzmannMachine
    best_known: float | None = None
    constraints: list[LinearConstraint] = field(default_factory=list)


def max_cut(name: str) -> Instance:
    return Instance(fg.read_model(data_path(f"maxcut/{name}.txt")), -BEST_CUTS[name])


def qubo(name: str) -> Instance:
    return Instance(fg.read_model(data_path(f"qubo/{name}.sparse")), BEST_QUBOS[name])


def knapsack(name: str) -> Instance:
    """Read a quadratic knapsack in the form of Billionnet and Soutif."""
    words = data_path(f"knapsack/{name}.txt").read_text().split()
    n = int(words[1])
    numbers = np.array(words[2 : 4 + n * (n + 3) // 2], float)
    profits = np.diag(numbers[:n])
    profits[np.triu_indices(n, 1)] = numbers[n : -n - 2]
    limit = LinearConstraint(numbers[-n:], ub=numbers[-n - 1])
    return Instance(fg.BoltzmannMachine.from_qubo(-profits), -BEST_PROFITS[name], [limit])


def selection(n: int = 200, k: int = 20, seed: int = 0) -> Instance:
    """Choose k of n items for the highest sum of pair scores, drawn from -10 to 10."""
    scores = np.triu(np.random.default_rng(seed).integers(-10, 11, (n, n)), 1)
    return Instance(
        fg.BoltzmannMachine.from_qubo(-scores), None, [LinearConstraint(np.ones(n), k, k)]
    )


def one_to_one(n: int) -> LinearConstraint:
    """Return the constraint that n * n units are a permutation matrix."""
    each, every = sparse.eye_array(n), np.ones((1, n))
    return LinearConstraint(
        sparse.vstack([sparse.kron(each, every), sparse.kron(every, each)]), 1, 1
    )


def assignment(n: int = 20, seed: int = 0) -> Instance:
    """Give n jobs to n workers, at costs from 1 to 99."""
    costs = np.random.default_rng(seed).integers(1, 100, (n, n))
    model = fg.BoltzmannMachine.from_qubo(sparse.diags_array(costs.ravel().astype(float)))
    return Instance(model, float(costs[linear_sum_assignment(costs)].sum()), [one_to_one(n)])


def bisection(n: int = 500, degree: int = 6, seed: int = 0) -> Instance:
    """Cut a random graph into equal halves across the fewest edges."""
    edges = sparse.csr_array(
        np.triu(np.random.default_rng(seed).random((n, n)) < degree / n, 1) / 2
    )
    model = fg.Ising(edges + edges.T, offset=edges.sum())
    return Instance(model, None, [LinearConstraint(np.ones(n), 0, 0)])


def with_penalty(instance: Instance, penalty: float) -> Instance:
    """Turn equalities into ``penalty * |Ax - b|^2``, as a solver without constraints needs."""
    (constraint,), model = instance.constraints, instance.model.to_boltzmann()
    A, b = sparse.csr_array(constraint.A).toarray(), constraint.lb
    if isinstance(instance.model, fg.Ising):  # s = 2x - 1, in units of one flip
        b = (b + A.sum(axis=1)) / 2
    objective = -sparse.csr_array(model.weights).toarray() / 2 - np.diag(model.bias)
    Q = objective + penalty * (A.T @ A - 2 * np.diag(b @ A))
    return Instance(
        fg.BoltzmannMachine.from_qubo(Q, model.offset + penalty * b @ b), instance.best_known
    )


INSTANCES: dict[str, Callable[[], Instance]] = {
    **{name: functools.partial(max_cut, name) for name in BEST_CUTS},
    **{name: functools.partial(qubo, name) for name in BEST_QUBOS},
    **{name: functools.partial(knapsack, name) for name in BEST_PROFITS},
    "selection": selection,
    "assignment": assignment,
    "bisection": bisection,
}
