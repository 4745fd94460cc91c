"""The sampled likelihood of binary units: Newton's method, from the pseudolikelihood's fit."""

from dataclasses import replace

import numpy as np

from fastgibbs._chains import packed_energy
from fastgibbs._checks import derive_seed
from fastgibbs._learning.networks.counting import pair_sums, unpacked
from fastgibbs._learning.networks.index import PairIndex
from fastgibbs._learning.networks.methods import rough_estimate
from fastgibbs._learning.networks.optimizer import LOOSE, maximize
from fastgibbs._learning.networks.problem import NetworkProblem, Objective, ignore
from fastgibbs._learning.networks.simulation import (
    GIBBS_THEN_TEMPERING,
    SamplerChoices,
    free_chains,
)
from fastgibbs._learning.networks.stochastic import MAX_DRAWN_ROWS, N_COPIES, StochasticFit

_N_CHAINS = 4096
_ROWS_PER_ROW = 16  # drawn from the model in each step
_DENSER = 3  # only the slowest few directions gain from draws that are fully independent
_MAX_DRAWN_CELLS = 2**29
_MAX_CURVATURE_CELLS = 2**24
_LENGTH_ROWS = 2**15  # that choose the length of a step


class NewtonLikelihood(StochasticFit[PairIndex]):
    """The model's moments and their covariance are taken from sampled rows."""

    def __init__(
        self,
        problem: NetworkProblem[PairIndex],
        seed: int,
        samplers: SamplerChoices = GIBBS_THEN_TEMPERING,
    ) -> None:
        super().__init__(problem, seed, samplers)
        rows = problem.rows
        self._seed = seed
        self._samplers = samplers
        self._free = free_chains(
            rows, _N_CHAINS, samplers, derive_seed(seed, "rows"), problem.threads
        )
        self.chains.append(self._free)
        self._n_rows = max(_ROWS_PER_ROW * max(rows.total, problem.index.size), 8 * _N_CHAINS)

    def fit(self, start: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Return the parameters, and the reasons to doubt them."""
        return self.run(self.rough_estimate(start))

    def rough_estimate(self, start: np.ndarray) -> np.ndarray:
        """Return parameters near the maximum of the pseudolikelihood."""
        return rough_estimate(self.problem, start, derive_seed(self._seed, "rough"), self._samplers)

    def draw(self, theta: np.ndarray, n_rows: float) -> np.ndarray:
        """Return about so many (row, byte) states of the model."""
        index = self.problem.index
        n_draws = int(min(n_rows, MAX_DRAWN_ROWS, _MAX_DRAWN_CELLS / index.n_units) / _N_CHAINS)
        draws = self._free.draw(index.model(theta), n_draws + 1, _DENSER)
        return draws.reshape(-1, draws.shape[-1])

    def step(self, theta: np.ndarray) -> tuple[np.ndarray, Objective]:
        problem = self.problem
        index = problem.index
        gradient, drawn = self._gradient(theta)
        # Some rows shape the step, and others choose its length.
        n_shaping = min(max(8 * index.size, _N_CHAINS), _MAX_CURVATURE_CELLS // index.n_units)
        shaping, others = np.split(drawn, [min(n_shaping, len(drawn) // 2)])
        quadratic = self._quadratic(theta, gradient, shaping)
        unreported = replace(problem, on_report=ignore)  # The goal may lie too far.
        goal = maximize(unreported, quadratic, theta, 2 * LOOSE, 25)[0]
        shorten = self._shortening(theta, goal, gradient, others[:_LENGTH_ROWS])
        moved = theta + (goal - theta) / shorten
        return np.where((goal == 0) & (shorten < 2), 0.0, moved), quadratic

    def doubts(self, theta: np.ndarray) -> list[str]:
        problem = self.problem
        total = problem.rows.total
        gradient, drawn = self._gradient(theta)
        excess = np.maximum(np.abs(gradient - problem.ridge * theta) - problem.lasso, 0)
        means = problem.index.flat(pair_sums(drawn, problem.index.n_units, None, 1)) / len(drawn)
        worst = (excess / np.sqrt(total * means * (1 - means) + 1)).max()
        own_noise = total / len(drawn) + bool(self.completer.chains) / N_COPIES
        if worst <= 0.5 + 5 * own_noise**0.5:
            return []
        return [f"a moment of the model is {worst:.2g} standard errors from the data's"]

    def _gradient(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the data's statistics less the model's, and the rows that gave the latter."""
        index = self.problem.index
        drawn = self.draw(theta, self._n_rows)
        difference = self.completer.sums_less(drawn, index.model(theta), self.problem.threads)
        return index.flat(difference), drawn

    def _quadratic(self, theta: np.ndarray, gradient: np.ndarray, drawn: np.ndarray) -> Objective:
        """Return the gain in log-likelihood near `theta`, with the curvature of the drawn rows."""
        index = self.problem.index
        x = unpacked(drawn, index.n_units).astype(np.float32)
        weight = self.problem.rows.total / len(x)
        # Where few rows show a product, its curvature is unknown. This keeps its step below 1.
        damping = weight + index.is_edge * np.abs(self.problem.centred(gradient))

        def quadratic(point: np.ndarray) -> tuple[float, np.ndarray]:
            step = point - theta
            triangle = np.triu(index.square(step)).astype(np.float32)
            change = np.einsum("ri,ri->r", x @ triangle, x)
            change -= change.mean()
            bend = index.flat(x.T @ (x * change[:, None])) * weight + damping * step
            return (step * (gradient - bend / 2)).sum(), gradient - bend

        return quadratic

    def _shortening(
        self, theta: np.ndarray, goal: np.ndarray, gradient: np.ndarray, drawn: np.ndarray
    ) -> float:
        """Return what to divide the step to `goal` by.

        The drawn rows cannot speak for a model whose log-probabilities differ from theirs by much
        more than 1.
        """
        problem = self.problem
        total = problem.rows.total
        step = goal - theta
        variance = packed_energy(problem.index.model(step), drawn, problem.threads).var()
        gain = (step * gradient).sum()
        penalty = (problem.ridge * theta * step + problem.lasso * (abs(goal) - abs(theta))).sum()
        if not gain > penalty:
            return np.inf
        bend = total * variance + (problem.ridge * step**2).sum()
        return max(1, bend / (gain - penalty), variance**0.5, gain / total / 2)
