"""The kernels and the crossover, each against a slow and obvious twin."""

import math

import numpy as np
import pytest
from scipy import sparse

from fastgibbs._kernels.search import population
from fastgibbs._minimization.binary import SpinProblem
from fastgibbs._minimization.constraints import no_constraints
from fastgibbs._minimization.context import RunContext
from fastgibbs._minimization.walks import try_all_states


def make_problem(n, sizes, seed=0):
    rng = np.random.default_rng(seed)
    scales = rng.choice(sizes, n)
    upper = np.triu(rng.integers(-3, 4, (n, n)) * (rng.random((n, n)) < 5 / n), 1)
    upper = upper * np.minimum(scales, scales[:, None])
    field = rng.integers(-2, 3, n) * scales
    return SpinProblem(
        sparse.csr_array(upper + upper.T, dtype=float), field * 1.0, no_constraints(n)
    )


def spins_of(words):
    return 2.0 * (words[:, None] >> np.arange(64, dtype=np.uint64) & np.uint64(1)) - 1


@pytest.mark.parametrize("sizes", [[1], [1, 20, 7000], [1, math.pi]])
def test_a_sweep_takes_the_flips_whose_cost_is_within_the_threshold(sizes):
    problem = make_problem(130, sizes)
    layout, J = problem.layout, problem.couplings.toarray()
    if len(sizes) == 3:
        assert 0 < layout.int8_end < layout.int16_end < 130
    words = np.random.default_rng(1).integers(0, 2**64, 130, np.uint64)
    spins, threshold, uphill = spins_of(words), 2.3 * max(sizes), 0
    for unit in layout.order:
        cost = spins[unit] * (J[unit] @ spins + problem.field[unit])
        uphill += np.count_nonzero((cost > 0) & (cost <= threshold))
        spins[unit] *= np.where(cost <= threshold, -1, 1)
    penalties = population.Penalties(np.empty((0, 64), np.float32), *np.empty((3, 0)), 0.1)
    arguments, ones = (
        (layout, problem.limits, penalties, words),
        np.ones(population.N_VARIATES, np.float32),
    )
    counted = population.sweep(*arguments, ones, threshold / layout.quantum, 1, 0)
    assert np.array_equal(spins_of(words), spins)
    assert counted == pytest.approx(uphill, rel=0.05)  # float32 cannot tell a zero cost exactly

    energies = np.empty(64)
    population.energies(*arguments, energies)
    expected = [problem.judge(replica).energy for replica in spins.T]
    assert 2 * layout.quantum * energies == pytest.approx(expected, abs=1e-4 * max(sizes))
    sources = np.random.default_rng(2).integers(0, 64, 64, np.uint64)
    population.copy_replicas(words, sources)
    assert np.array_equal(spins_of(words), spins[:, sources])


def test_blocks_keep_differences_of_energy_and_hold_every_parent():
    problem, rng = make_problem(40, [1, math.pi]), np.random.default_rng(0)
    first = rng.choice(np.array([-1, 1], np.int8), 40)
    parents = [first, *(np.where(rng.random(40) < 0.08, -first, first) for _ in range(2))]
    blocks = problem.shared_blocks(parents)
    smaller = blocks.restricted()
    assert 2 < smaller.n_units < 15
    choices = rng.choice(np.array([-1, 1], np.int8), (10, smaller.n_units))
    offsets = [problem.judge(blocks.expand(y)).energy - smaller.judge(y).energy for y in choices]
    assert np.ptp(offsets) < 1e-10
    child = blocks.expand(try_all_states(smaller, RunContext(0, lambda: math.inf)).spins)
    assert problem.judge(child).energy < min(problem.judge(parent).energy for parent in parents)
