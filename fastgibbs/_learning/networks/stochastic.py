"""Fits whose steps depend on sampled rows: of the model, of missing cells, or of both.

Steps run in windows that double in length. A fit has settled when the mean parameters of two
windows differ by a small part of a standard error, and the last mean is its result.
"""

from functools import partial
from typing import Any

import numpy as np

from fastgibbs._chains import packed_energy
from fastgibbs._checks import derive_seed
from fastgibbs._learning.networks.counting import pair_sums, unpacked
from fastgibbs._learning.networks.problem import LOOSE, Objective, Problem, maximize
from fastgibbs._learning.networks.pseudolikelihood import Pseudolikelihood
from fastgibbs._learning.networks.simulation import (
    GIBBS_THEN_TEMPERING,
    Completer,
    Options,
    free_chains,
)

_SETTLED = 0.05  # the mean square of that difference; the result's own is about a third of it
_N_WINDOWS = 7
_N_COPIES = 8
_N_CHAINS = 4096
_ROWS_PER_ROW = 16  # drawn from the model in each step
_DENSER = 3  # only the slowest few directions gain from draws that are fully independent
_MAX_ROWS, _MAX_DRAWN_CELLS = 2**21, 2**29
_MAX_CURVATURE_CELLS = 2**24


class StochasticFit:
    """Stochastic EM for the pseudolikelihood, and the loop that it shares with the likelihood."""

    pseudolikelihood: Any = Pseudolikelihood
    n_checks = _N_WINDOWS  # a fit gives up after failing so many

    def __init__(self, problem: Problem, seed: int, options: Options = GIBBS_THEN_TEMPERING):
        self.problem = problem
        self.completer = Completer(
            problem.table, self.n_copies(), options, derive_seed(seed, "cells"), problem.threads
        )
        self.chains = list(self.completer.chains)
        self.n_determined: float = problem.layout.size  # the parameters that the data bear on

    def n_copies(self) -> int:
        """Return how many completions of each incomplete row a step takes."""
        return _N_COPIES

    def step(self, theta: np.ndarray) -> tuple[np.ndarray, Objective]:
        """Return better parameters, and the objective that they climbed."""
        layout = self.problem.layout
        rows = self.completer.table(layout.model(theta))
        objective = partial(self.pseudolikelihood(rows, self.problem.threads), layout)
        return maximize(self.problem, objective, theta, LOOSE, 50)[0], objective

    def first_window(self) -> int:
        """Return its number of steps. In one, EM covers about the share of the way that is seen."""
        return int(np.clip(1 / (self.problem.seen() + 1e-9), 2, 16))

    def run(self, theta: np.ndarray, n_windows: int = _N_WINDOWS) -> tuple[np.ndarray, list[str]]:
        """Return the fit, and the reasons to doubt it."""
        layout, length = self.problem.layout, self.first_window()
        if self.problem.table.total > 2 * _MAX_ROWS:  # no window could draw enough rows
            n_windows = min(n_windows, 3)
        mean, distance, unmixed, n_failed = theta, np.inf, 0, 0
        doubts: list[str] | None = None
        for window in range(n_windows):
            unmixed += not self._tune(theta)
            before, mean, at_zero = mean, np.zeros_like(theta), np.zeros(layout.size, np.uint16)
            for _ in range(n_steps := length << max(0, window - 1)):
                theta, objective = self.step(theta)
                mean += theta / n_steps
                at_zero += theta == 0
            if self.problem.lasso.any():  # its zeros stay exact, and the fields make up for them
                mean -= self.problem.uncentred(mean * (at_zero >= n_steps / 2))
            change = (objective(before)[1] - objective(mean)[1]) * (mean - before)
            distance, doubts = change.sum() / self.n_determined, None
            del before, change
            if window and unmixed > 3:
                break
            if window and distance < _SETTLED:
                doubts, n_failed = self.doubts(mean), n_failed + 1
                if not doubts or n_failed == self.n_checks:
                    break
        mixed = all(chains.mixed for chains in self.chains) & self._tune(mean)
        if not mixed:
            return mean, [
                "the model's chains remember their start even under tempering, so it may have "
                "phases whose weights are wrong"
            ]
        if doubts is not None:
            return mean, doubts
        moving = f"its parameters still move by {distance**0.5:.2g} standard errors"
        return mean, self.doubts(mean) or [moving]

    def doubts(self, theta: np.ndarray) -> list[str]:
        """Return what speaks against parameters that have stopped moving."""
        return []

    def _tune(self, theta: np.ndarray) -> bool:
        for chains in self.chains:
            chains.tune(self.problem.layout.model(theta))
        return all(chains.mixed for chains in self.chains)


class SampledLikelihood(StochasticFit):
    """Newton's method, with the model's moments and their covariance taken from sampled rows."""

    def __init__(self, problem: Problem, seed: int, options: Options = GIBBS_THEN_TEMPERING):
        super().__init__(problem, seed, options)
        table, seed = problem.table, derive_seed(seed, "rows")
        self._free = free_chains(table, _N_CHAINS, options, seed, problem.threads)
        self.chains.append(self._free)
        self._n_rows = max(_ROWS_PER_ROW * max(table.total, problem.layout.size), 8 * _N_CHAINS)

    def draw(self, theta: np.ndarray, n_rows: float) -> np.ndarray:
        """Return about so many (row, byte) states of the model."""
        n_units = self.problem.layout.n_units
        n_draws = int(min(n_rows, _MAX_ROWS, _MAX_DRAWN_CELLS / n_units) / _N_CHAINS)
        draws = self._free.draw(self.problem.layout.model(theta), n_draws + 1, _DENSER)
        return draws.reshape(-1, draws.shape[-1])

    def _gradient(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the data's statistics less the model's, and the rows that gave the latter."""
        table, layout, threads = self.problem.table, self.problem.layout, self.problem.threads
        rows = self.draw(theta, self._n_rows)
        expected = pair_sums(rows, layout.n_units, None, threads) * (table.total / len(rows))
        return layout.flat(self.completer.sums(layout.model(theta), threads) - expected), rows

    def step(self, theta: np.ndarray) -> tuple[np.ndarray, Objective]:
        problem, layout, total = self.problem, self.problem.layout, self.problem.table.total
        gradient, rows = self._gradient(theta)
        n_first = min(max(8 * layout.size, _N_CHAINS), _MAX_CURVATURE_CELLS // layout.n_units)
        first, others = np.split(rows, [min(n_first, len(rows) // 2)])
        x = unpacked(first, layout.n_units).astype(np.float32)
        # Where few rows show a product, its curvature is unknown. This keeps its step below 1.
        damping = total / len(x) + layout.is_edge * np.abs(problem.centred(gradient))

        def quadratic(point: np.ndarray) -> tuple[float, np.ndarray]:
            step = point - theta
            triangle = np.triu(layout.square(step)).astype(np.float32)
            change = np.einsum("ri,ri->r", x @ triangle, x)
            change -= change.mean()
            bend = layout.flat(x.T @ (x * change[:, None])) * (total / len(x)) + damping * step
            return (step * (gradient - bend / 2)).sum(), gradient - bend

        goal = maximize(problem, quadratic, theta, 2 * LOOSE, 25)[0]
        # Rows that did not shape the step choose its length. They cannot speak for a model whose
        # log-probabilities differ from theirs by much more than 1.
        step = goal - theta
        variance = packed_energy(layout.model(step), others[: 2**15], problem.threads).var()
        gain = (step * gradient).sum()
        slope = (
            gain - (problem.ridge * theta * step + problem.lasso * (abs(goal) - abs(theta))).sum()
        )
        bend = total * variance + (problem.ridge * step**2).sum()
        shorten = max(1, bend / slope, variance**0.5, gain / total / 2) if slope > 0 else np.inf
        return np.where((goal == 0) & (shorten < 2), 0.0, theta + step / shorten), quadratic

    def doubts(self, theta: np.ndarray) -> list[str]:
        problem, total = self.problem, self.problem.table.total
        gradient, rows = self._gradient(theta)
        excess = np.maximum(np.abs(gradient - problem.ridge * theta) - problem.lasso, 0)
        means = problem.layout.flat(pair_sums(rows, problem.layout.n_units, None, 1)) / len(rows)
        worst = (excess / np.sqrt(total * means * (1 - means) + 1)).max()
        own_noise = total / len(rows) + bool(self.completer.chains) / _N_COPIES
        if worst <= 0.5 + 5 * own_noise**0.5:
            return []
        return [f"a moment of the model is {worst:.2g} standard errors from the data's"]
