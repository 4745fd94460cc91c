"""Searches by single flips: tabu search from a given state, and the walk through all states."""

import math

import numpy as np

from fastgibbs._kernels.search.layout import as_sparse
from fastgibbs._kernels.search.tabu import Memory, make_moves
from fastgibbs._kernels.search.walk import LANES, N_VIOLATED, VIOLATION, Walk, follow_gray_code
from fastgibbs._minimization.context import SLICE_NS, RunContext
from fastgibbs._minimization.objective import SpinObjective
from fastgibbs._minimization.problem import Candidate


class _Walker:
    """A walk that begins at a candidate."""

    def __init__(self, problem: SpinObjective, start: Candidate) -> None:
        self._problem = problem
        self._start = start
        n = problem.n_units
        spins, fields, best = np.zeros((3, math.ceil(n / LANES) * LANES))
        spins[:n] = best[:n] = start.spins
        fields[:n] = problem.couplings @ spins[:n] + problem.field
        score = np.array([start.energy, start.violation, 0.0])
        self.walk = Walk(spins, fields, np.zeros(problem.n_rows), score, best, score.copy())
        self._couplings = as_sparse(problem.couplings)

    def arguments(self) -> tuple[object, ...]:
        """Sum the rows afresh, so that rounding cannot build up; return what kernels take first."""
        problem = self._problem
        walk = self.walk
        if problem.n_rows:
            spins = walk.spins[: problem.n_units]
            walk.sums[:] = problem.constraints.matrix @ spins / problem.limits.scale
            violations = problem.constraints.violations(spins)
            walk.score[VIOLATION] = violations.sum()
            walk.score[N_VIOLATED] = np.count_nonzero(violations)
        return self._couplings, problem.limits, walk

    def best(self) -> Candidate:
        found = self._problem.judge(self.walk.best_spins[: self._problem.n_units].astype(np.int8))
        return found if found.rank < self._start.rank else self._start


def tabu_search(
    problem: SpinObjective, start: Candidate, n_moves: int, context: RunContext
) -> Candidate:
    """Return the best state on a walk from `start`, with settings drawn anew for each stretch."""
    walker = _Walker(problem, start)
    n = problem.n_units
    typical = np.abs(walker.walk.fields[:n]).mean() or 1.0
    laxest = min(0.03 * max(problem.n_rows, 1), 1.0)  # many lax rows would never all be met at once
    weight = typical * (3.0 if start.violation else context.log_uniform(laxest, 3.0))
    weights = np.full(problem.n_rows, weight)
    multipliers = np.zeros(problem.n_rows)
    at_once = int(max(1, min(SLICE_NS / problem.move_ns, max(200, n_moves / 8))))
    for done in range(0, n_moves, at_once):
        penalties = np.full(len(walker.walk.spins), np.inf)
        penalties[:n] = 1e-12 * typical * context.rng.random(n)  # breaks ties
        parts = np.zeros(len(problem.limits.by_row.values))
        memory = Memory(np.zeros(len(penalties)), penalties, parts, weights, multipliers)
        tenure = int(context.log_uniform(min(4, 1 + n / 4), 1 + min(n / 2, 20 + n / 10)))
        count = min(at_once, n_moves - done)
        urgency = context.log_uniform(laxest, 1.0)
        make_moves(*walker.arguments(), memory, count, tenure, urgency, context.kernel_seed())
    return walker.best()


def try_all_states(problem: SpinObjective, context: RunContext) -> Candidate:
    """Return the best state there is."""
    walker = _Walker(problem, problem.judge(np.ones(problem.n_units, np.int8)))
    n_states = 2**problem.n_units
    at_once = max(1, int(SLICE_NS / problem.move_ns))
    for start in range(1, n_states, at_once):
        context.raise_if_over()
        follow_gray_code(*walker.arguments(), start, min(start + at_once, n_states))
    return walker.best()
