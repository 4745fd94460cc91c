"""The search problem of binary units, and the smaller problems within one."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from fastgibbs._kernels.search import population as kernels
from fastgibbs._kernels.search.population import REPLICAS, Penalties
from fastgibbs._minimization.context import RunContext
from fastgibbs._minimization.objective import SpinObjective
from fastgibbs._minimization.population import Population, exponential_quantiles
from fastgibbs._minimization.problem import Candidate
from fastgibbs._minimization.walks import tabu_search, try_all_states


class SpinProblem(SpinObjective):
    """The `SearchProblem` of an objective on spins."""

    def population(self, context: RunContext, temperature: float, rate: float) -> SpinPopulation:
        return SpinPopulation(self, context, temperature, rate)

    def improve(self, start: Candidate, n_moves: int, context: RunContext) -> Candidate:
        return tabu_search(self, start, n_moves, context)

    def try_all(self, context: RunContext) -> Candidate:
        return try_all_states(self, context)

    def shared_blocks(self, parents: list[np.ndarray]) -> SpinBlocks:
        """Join coupled units whose product is the same in all of up to 8 parents.

        Every parent is then a state of the blocks, and so is every way to take each region from the
        parent that does best there (Houdayer and Martin 1999). Constraints couple units too, so
        under them the units on which all parents agree are held.
        """
        patterns = np.zeros(self.n_units, np.uint8)
        for k, parent in enumerate(parents):
            patterns |= (parent != parents[0]).view(np.uint8) << k
        labels = alike_components(self.couplings, patterns)
        if self.n_rows:
            free = patterns > 0
            labels[free] = np.unique(labels[free], return_inverse=True)[1]
            labels[~free] = -1
        return SpinBlocks(self, parents[0], labels)


class SpinPopulation(Population):
    """A word for each spin, and penalties that stand for the constraints."""

    def __init__(
        self, problem: SpinProblem, context: RunContext, temperature: float, rate: float
    ) -> None:
        super().__init__(problem.n_units, problem.sweep_ns, context)
        self._quantum = problem.quantum
        n_rows = problem.n_rows
        self._words = context.rng.bit_generator.random_raw(problem.n_units)
        self._penalties = Penalties(
            np.empty((n_rows, REPLICAS), np.float32),
            np.full(n_rows, temperature / self._quantum),
            np.zeros(n_rows),
            np.zeros(n_rows),
            rate,
        )
        # A unit in k rows adds 1 / k to the size of each. A smaller row is allowed less violation.
        counts = np.diff(problem.limits.by_unit.starts)
        rows = problem.limits.by_unit.columns
        self._row_sizes = np.bincount(rows, np.repeat(1 / np.maximum(counts, 1), counts), n_rows)
        self._arguments = problem.layout, problem.limits, self._penalties, self._words

    def _sweep(self, temperature: float, n_sweeps: int, violation: float, seed: int) -> int:
        np.minimum(violation * self._row_sizes, 1.0, out=self._penalties.allowed)
        return kernels.sweep(
            *self._arguments, exponential_quantiles(), temperature / self._quantum, n_sweeps, seed
        )

    def energies(self) -> np.ndarray:
        out = np.empty(REPLICAS)
        kernels.energies(*self._arguments, out)
        return out * self._quantum


class SpinBlocks:
    """The `Subspace` in which whole blocks of units are turned over, relative to one state.

    `labels` gives each unit's block, numbered from 0, or -1 for a unit that is held.
    """

    def __init__(self, whole: SpinProblem, spins: np.ndarray, labels: np.ndarray) -> None:
        free = labels >= 0
        self.n_blocks = int(labels.max()) + 1
        self._whole = whole
        self._held = np.where(free, 0, spins).astype(float)
        parts = spins[free].astype(float), labels[free], np.concatenate([[0], np.cumsum(free)])
        self._basis = sparse.csr_array(parts, shape=(len(spins), self.n_blocks))

    def restricted(self) -> SpinProblem:
        whole = self._whole
        gather = self._basis.T.tocsr()
        couplings = gather @ whole.couplings @ self._basis
        owners = np.repeat(np.arange(self.n_blocks), np.diff(couplings.indptr))
        couplings.data[couplings.indices == owners] = 0
        couplings.eliminate_zeros()
        field = gather @ (whole.field + whole.couplings @ self._held)
        constraints = whole.constraints.substitute(self._basis, self._held)
        return SpinProblem(couplings, field, constraints.simplified())

    def expand(self, block_spins: np.ndarray) -> np.ndarray:
        return (self._basis @ block_spins + self._held).astype(np.int8)


def alike_components(matrix: sparse.csr_array, patterns: np.ndarray) -> np.ndarray:
    """Label the connected parts of a symmetric CSR graph, cut wherever the patterns differ."""
    from scipy.sparse.csgraph import connected_components

    alike = np.repeat(patterns, np.diff(matrix.indptr)) == patterns[matrix.indices]
    bonds = sparse.csr_array(
        (alike.astype(float), matrix.indices, matrix.indptr), matrix.shape, copy=True
    )
    bonds.eliminate_zeros()
    return connected_components(bonds, connection="strong")[1]  # which needs no transpose
