"""Tabu search from a given state."""

import numpy as np

from fastgibbs._kernels.search.layout import as_sparse
from fastgibbs._kernels.search.tabu import LANES, Walk, walk_on
from fastgibbs._minimization.effort import SLICE_NS, Effort
from fastgibbs._minimization.problem import Candidate, Problem


def tabu_search(problem: Problem, start: Candidate, n_moves: int, effort: Effort) -> Candidate:
    """Return the best state on a walk from `start`, whose tenure is drawn anew for each stretch."""
    n, limits, couplings = problem.n_units, problem.limits, as_sparse(problem.couplings)
    spins, fields, penalties, free_at, best = np.zeros((5, n + -n % LANES))
    spins[:n] = best[:n] = start.spins
    fields[:n] = problem.couplings @ spins[:n] + problem.field
    typical = np.abs(fields[:n]).mean() or 1.0
    parts, sums = np.zeros(len(limits.by_row.values)), np.zeros(problem.n_rows)
    weight = typical * (3.0 if start.violation else effort.between(0.02, 3.0))
    weights, multipliers = np.full(problem.n_rows, weight), np.zeros(problem.n_rows)
    scores = np.array([start.energy, start.violation, start.energy])
    walk = Walk(spins, fields, penalties, free_at, parts, sums, weights, multipliers, best, scores)
    at_once = int(max(1, min(SLICE_NS / problem.move_ns, max(200, n_moves / 8))))
    for done in range(0, n_moves, at_once):
        # Starting these afresh keeps rounding errors from building up. The noise breaks ties.
        penalties[:n], penalties[n:] = 1e-12 * typical * effort.rng.random(n), np.inf
        parts[:], free_at[:] = 0.0, 0.0
        if problem.n_rows:
            sums[:] = problem.constraints.matrix @ spins[:n] / limits.scale
        tenure = int(effort.between(min(4, 1 + n / 4), 1 + min(n / 2, 20 + n / 10)))
        count, urgency = min(at_once, n_moves - done), effort.between(0.05, 1.0)
        walk_on(couplings, limits, walk, count, tenure, urgency, effort.kernel_seed())
    found = problem.judge(best[:n].astype(np.int8))
    return found if found.rank < start.rank else start
