"""Population annealing, on temperatures that follow from measured acceptance."""

import functools
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.search import population as kernels
from fastgibbs._kernels.search.population import N_VARIATES, REPLICAS, Penalties
from fastgibbs._minimization.effort import SLICE_NS, Effort
from fastgibbs._minimization.problem import Problem

_LEVELS = 48
_LEAST_SWEEPS = 4  # between two selections, which cost about as much as two
# At these points of a run, the square root of the uphill acceptance, relative to its highest.
_PROGRESS = 0.0, 0.02, 0.95, 1.0
_HOTTEST, _HOT, _COLD = 0.7, (0.36, 0.56), 0.04
_SELECTION = 0.1, 1.0  # 1 is the Boltzmann weight; less keeps more families alive
# The squared violation allowed for each unit, over the relative acceptance.
_TRIAL_VIOLATION, _VIOLATION = 0.3, (0.1, 2.0)


class Acceptance(NamedTuple):
    """How the uphill flips die out on cooling."""

    log_temperatures: np.ndarray  # ascending
    activity: np.ndarray  # ascending from 0 to 1: the square root of the relative acceptance


@functools.cache
def _variates() -> np.ndarray:
    """Return evenly spaced quantiles of the exponential distribution, shuffled."""
    quantiles = -np.log((np.arange(N_VARIATES) + 0.5) / N_VARIATES)
    return np.random.default_rng(0).permutation(quantiles).astype(np.float32)


class _Population:
    """64 replicas that start at random. Temperatures and energies are in the problem's units."""

    def __init__(self, problem: Problem, effort: Effort, temperature: float, rate: float) -> None:
        self._problem, self._effort, n_rows = problem, effort, problem.n_rows
        self._unit = 2 * problem.layout.quantum
        self._words = effort.rng.bit_generator.random_raw(problem.n_units)
        self._penalties = Penalties(
            np.empty((n_rows, REPLICAS), np.float32),
            np.full(n_rows, temperature / self._unit),
            np.zeros(n_rows),
            np.zeros(n_rows),
            rate,
        )
        # Each unit is shared out among its rows, so that many small rows are each held tighter.
        counts, rows = np.diff(problem.limits.by_unit.starts), problem.limits.by_unit.columns
        self._row_sizes = np.bincount(rows, np.repeat(1 / np.maximum(counts, 1), counts), n_rows)
        self._arguments = problem.layout, problem.limits, self._penalties, self._words

    def sweep(self, temperature: float, n_sweeps: int, violation: float) -> float:
        """Run sweeps that aim at a squared violation for each unit; return the uphill share."""
        np.minimum(violation * self._row_sizes, 1.0, out=self._penalties.allowed)
        at_once, uphill = max(1, int(SLICE_NS / self._problem.sweep_ns)), 0
        for done in range(0, n_sweeps, at_once):
            count, seed = min(at_once, n_sweeps - done), self._effort.kernel_seed()
            uphill += kernels.sweep(
                *self._arguments, _variates(), temperature / self._unit, count, seed
            )
        return uphill / (n_sweeps * REPLICAS * self._problem.n_units)

    def energies(self) -> np.ndarray:
        out = np.empty(REPLICAS)
        kernels.energies(*self._arguments, out)
        return out * self._unit

    def resample(self, beta: float) -> None:
        """Copy each replica in proportion to ``exp(-beta E)``, by systematic resampling."""
        energies = self.energies()
        shares = np.cumsum(np.exp(beta * (energies.min() - energies)))
        points = (np.arange(REPLICAS) + self._effort.rng.random()) * (shares[-1] / REPLICAS)
        kernels.copy_replicas(self._words, np.searchsorted(shares[:-1], points).astype(np.uint64))

    def lowest(self) -> np.ndarray:
        """Return the spins of the replica of least energy."""
        bits = self._words >> np.uint64(self.energies().argmin()) & np.uint64(1)
        return 2 * bits.astype(np.int8) - 1


def quench(problem: Problem, n_sweeps: int, effort: Effort) -> np.ndarray:
    """Go downhill from random states, and return the best spins."""
    population = _Population(problem, effort, 2 * problem.layout.quantum, rate=0.2)
    population.sweep(0.0, n_sweeps, 0.0)
    return population.lowest()


def measure_acceptance(problem: Problem, effort: Effort) -> Acceptance:
    """Cool quickly from where all flips are taken to where none goes uphill."""
    layout = problem.layout
    sizes = np.add.reduceat(np.append(np.abs(layout.weights), 0), layout.starts[:-1]) / 2
    temperature = 2 * layout.quantum * max(float((sizes + np.abs(layout.own)).max()), 1.0)
    population = _Population(problem, effort, temperature, rate=0.2)
    n_sweeps = int(np.clip(2e5 / problem.sweep_ns, 3 if problem.n_rows else 1, 8))
    rates: list[float] = []
    temperatures, share = [], 1.0
    while len(rates) < 64 and share > 1e-4:
        population.sweep(temperature, n_sweeps, _TRIAL_VIOLATION * share)
        rates.append(population.sweep(temperature, n_sweeps, _TRIAL_VIOLATION * share))
        temperatures.append(temperature)
        share = rates[-1] / (max(rates) or 1.0)
        temperature *= 0.7 if share < 0.5 else 0.5
    peak = int(np.argmax(rates))
    falling = np.minimum.accumulate([rates[peak]] * peak + rates[peak:])
    falling = np.maximum(falling - 2 * falling[-1], 0)  # a multiplier can keep tied units moving
    activity = np.sqrt(falling / (falling[0] or 1.0))
    return Acceptance(np.log(temperatures[::-1]), activity[::-1])


def anneal(problem: Problem, acceptance: Acceptance, n_sweeps: int, effort: Effort) -> np.ndarray:
    """Cool a population, with the settings drawn anew for each run, and return its best spins."""
    n_levels = min(_LEVELS, n_sweeps, 8 + n_sweeps // 64)
    knots = _HOTTEST, effort.between(*_HOT), _COLD, 0.0
    activity = np.interp((np.arange(n_levels) + 0.5) / n_levels, _PROGRESS, knots)
    temperatures = np.exp(np.interp(activity, acceptance.activity, acceptance.log_temperatures))
    selection = effort.between(*_SELECTION)
    violations = effort.between(*_VIOLATION) * activity**2
    rate = min(max(10 / n_sweeps, 0.005), 0.2)
    population = _Population(problem, effort, temperatures[0], rate)
    counts = np.diff(np.arange(n_levels + 1) * n_sweeps // n_levels).tolist()
    for level in range(n_levels - 1):
        population.sweep(temperatures[level], counts[level], violations[level])
        if counts[level] >= _LEAST_SWEEPS:
            population.resample(selection * (1 / temperatures[level + 1] - 1 / temperatures[level]))
    population.sweep(0.0, counts[-1], 0.0)
    return population.lowest()
