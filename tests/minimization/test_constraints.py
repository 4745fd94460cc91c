import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import fastgibbs as fg
from benchmarks import search_problems
from tests.minimization.problems import all_states, glass, optimum, violation

pytestmark = pytest.mark.filterwarnings("error")


def random_problem(seed, largest, n=12):
    """Return a model, and an equality and two inequalities that some state meets."""
    rng = np.random.default_rng(seed)
    model = glass(n, (fg.Ising, fg.BoltzmannMachine)[seed % 2], seed=seed)
    A = rng.integers(-largest, largest + 1, (3, n))
    b = A @ rng.choice(all_states(model))
    return model, LinearConstraint(A, [b[0], b[1], -np.inf], [b[0], b[1] + largest, b[2]])


@pytest.mark.parametrize("seed", range(6))
def test_small_problems_match_enumeration(seed):
    model, constraint = random_problem(seed, 1000)
    best = fg.minimize(model, constraints=constraint, seed=seed)
    assert (best.violation, best.energy) == optimum(model, constraint)
    assert best.feasible


@pytest.mark.usefixtures("no_enumeration")
@pytest.mark.parametrize("seed", range(6))
def test_the_heuristics_match_enumeration(seed):
    model, constraint = random_problem(seed, 3)
    best = fg.minimize(model, constraints=[constraint], n_sweeps=2000, seed=seed)
    assert (violation(constraint, best.state), best.energy) == optimum(model, constraint)
    assert (np.diff([energy for *_, energy in best.history]) < 0).all()


def solves(instance, energy):
    options = {"constraints": instance.constraints, "n_sweeps": 30_000, "seed": 0}
    best = fg.minimize(instance.model, target=energy, **options)
    return best.energy == energy and not any(violation(c, best.state) for c in instance.constraints)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_best_assignment(seed):
    instance = search_problems.assignment(20, seed)
    assert solves(instance, instance.best_known)


@pytest.mark.parametrize("name", search_problems.BEST_PROFITS)
def test_it_finds_the_proven_optimum_of_a_quadratic_knapsack(data_dir, name):
    instance = search_problems.knapsack(name)
    assert solves(instance, instance.best_known)


def test_it_finds_the_set_cover_that_branch_and_bound_proves():
    rng = np.random.default_rng(0)
    costs = rng.integers(1, 100, 300).astype(float)
    covers = LinearConstraint(sparse.csr_array(rng.random((60, 300)) < 0.05).astype(float), lb=1)
    exact = milp(costs, constraints=covers, integrality=np.ones(300), bounds=Bounds(0, 1)).fun
    model = fg.BoltzmannMachine.from_qubo(sparse.diags_array(costs))
    assert solves(search_problems.Instance(model, None, [covers]), round(exact))


@pytest.mark.parametrize("penalty", [300, 1e6])
def test_a_users_own_penalty_works_at_any_size(penalty):
    instance = search_problems.assignment(10)
    assert solves(search_problems.with_penalty(instance, penalty), instance.best_known)


def test_it_finds_a_planted_bisection():
    halves = np.arange(200) % 2
    chance = np.where(halves[:, None] == halves, 0.15, 0.005)
    edges = np.triu(np.random.default_rng(0).random((200, 200)) < chance, 1)
    model = fg.Ising((edges + edges.T) / 2)
    even = LinearConstraint(np.ones(200), 0, 0)
    assert solves(search_problems.Instance(model, None, [even]), model.energy(2 * halves - 1))


def test_rounding_is_no_violation_but_one_in_a_billion_is():
    gain = fg.BoltzmannMachine.from_qubo(-np.eye(3))
    assert fg.minimize(gain, constraints=LinearConstraint([0.1] * 3, 0.3, 0.3)).energy == -3
    assert fg.minimize(gain, constraints=LinearConstraint([1e9] * 3, ub=3e9 - 1)).energy == -2


def test_contradictions_are_named_and_the_least_violation_returned():
    model = glass(30, fg.BoltzmannMachine)
    loose = LinearConstraint(np.ones(30), ub=30)
    both = LinearConstraint([np.ones(30), 3 * np.ones(30)], [10, 0], [30, 15])
    with pytest.warns(
        RuntimeWarning, match=r"breaks row 0 of constraints\[1\]. The constraints may"
    ):
        best = fg.minimize(model, constraints=[loose, both], n_sweeps=1000, target=1e9, seed=0)
    assert (best.feasible, best.violation, best.reached_target) == (False, 5, False)
    assert best.energy == model.energy(best.state)


@pytest.mark.parametrize("bound", [28, 1e300])
def test_a_row_that_the_clamps_put_out_of_reach_is_named(bound):
    rows = [LinearConstraint(np.zeros(30), 0, 1), LinearConstraint(np.ones(30), lb=bound)]
    options = {"init": np.zeros(30), "clamp": np.arange(30) < 3, "n_sweeps": 300, "seed": 0}
    with pytest.warns(
        RuntimeWarning, match=r"no values of the free units can meet constraints\[1\]"
    ):
        best = fg.minimize(glass(30, fg.BoltzmannMachine), constraints=rows, **options)
    assert best.violation == bound - 27
    assert not best.feasible


def test_a_long_row_stays_sparse():
    n = 50_000  # as a penalty, 20 GB
    costs = np.random.default_rng(0).random(n)
    model = fg.BoltzmannMachine.from_qubo(sparse.diags_array(costs))
    best = fg.minimize(
        model, constraints=LinearConstraint(np.ones(n), 5000, 5000), n_sweeps=120, seed=0
    )
    assert best.state.sum() == 5000
    assert best.energy < 1.05 * np.sort(costs)[:5000].sum()


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (
            LinearConstraint([1, 1], 0, 1),
            r"constraints\[0\].A must have one column for each of the 3",
        ),
        (LinearConstraint([1, np.nan, 1], 0, 1), r"constraints\[0\].A must be finite"),
        ([LinearConstraint(np.eye(3), [0, 2, 0], 1)], r"row 1 of constraints\[0\] cannot be met"),
        (LinearConstraint([1, 1, 1], np.nan, 1), "cannot be met"),
        ([LinearConstraint([1, 1, 1]), ([1, 1, 1], 0, 1)], r"constraints\[1\] must be a scipy"),
        ({"type": "eq"}, "must be a scipy.optimize.LinearConstraint"),
    ],
)
def test_bad_constraints_are_named(constraints, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fg.minimize(glass(3), constraints=constraints)
