"""Hamiltonian Monte Carlo on an exact posterior, with all chains in step.

Each chain moves in coordinates that would make the posterior a standard normal if it were normal.
They come from the curvature at the chain's own mode, and are corrected once in the burn-in.
"""

from collections.abc import Callable

import numpy as np

from fastgibbs._learning.networks.linear import inverse_root
from fastgibbs._learning.networks.summed import SummedLikelihood
from fastgibbs._learning.posterior.prior import Prior

_ACCEPTANCE = 0.9
MAX_PRINCIPAL_AXES = 1024
_MAX_LEAPS = 128
_DIVERGENCE = 1000.0  # an error in the energy
_MAX_DIVERGENT = 0.02  # share of the draws


def whitening(information: np.ndarray, prior_scale: float) -> np.ndarray:
    """Return, as rows, axes along which the normal approximation is a standard normal.

    They are its principal axes, if those are quick to find.
    """
    shift = prior_scale**-2
    while len(information) > MAX_PRINCIPAL_AXES:
        try:
            return inverse_root(information, shift)
        except np.linalg.LinAlgError:  # Short of a mode, some curvatures may be negative.
            shift *= 4
    values, vectors = np.linalg.eigh(information)
    return (vectors / np.sqrt(np.maximum(values, 0) + prior_scale**-2)).T


class Hamiltonian:
    """Chains that start near one mode, or near one each."""

    approximate = False
    inner_sweeps = None

    def __init__(
        self, likelihood: SummedLikelihood, prior: Prior, modes: np.ndarray, seed: int
    ) -> None:
        self._likelihood = likelihood
        self._prior = prior
        self._rng = np.random.default_rng(seed)
        self._axes = np.array([whitening(likelihood.information(x), prior.scale) for x in modes])
        n_chains = prior.n_chains
        size = modes.shape[1]
        self._z = self._rng.standard_normal((n_chains, size)) / 2
        self._theta = modes + self._along(self._z)
        self._log_p, self._force = self._evaluate(self._theta)
        self._step = np.full(n_chains, size**-0.25)
        self._length = np.pi / 2
        self._n_draws = 0
        self._n_divergent = 0

    def _along(self, z: np.ndarray) -> np.ndarray:
        return (z[:, None] @ self._axes)[:, 0]

    def _evaluate(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = self._likelihood(theta)
        log_prior, pull = self._prior(theta)
        return value + log_prior, (self._axes @ (gradient + pull)[..., None])[..., 0]

    def _move(self, tick: Callable[[int], object]) -> np.ndarray:
        """Follow one trajectory in each chain, and return its errors in the energy."""
        rng = self._rng
        n_leaps = int(min(self._length * rng.uniform(0.6, 1.4) / self._step.mean(), _MAX_LEAPS)) + 1
        step = (self._step * rng.uniform(0.7, 1.1, len(self._step)))[:, None]
        momentum = rng.standard_normal(self._z.shape)
        energy = (momentum**2).sum(axis=1) / 2 - self._log_p
        theta = self._theta
        z = self._z
        force = self._force
        with np.errstate(all="ignore"):  # a trajectory that overflows is rejected
            for _ in range(n_leaps):
                momentum += step / 2 * force
                theta = theta + self._along(step * momentum)
                z = z + step * momentum
                log_p, force = self._evaluate(theta)
                momentum += step / 2 * force
                tick(0)
            error = (momentum**2).sum(axis=1) / 2 - log_p - energy
        error[~np.isfinite(error)] = np.inf
        taken = rng.exponential(size=len(error)) > error
        self._theta[taken] = theta[taken]
        self._z[taken] = z[taken]
        self._log_p[taken] = log_p[taken]
        self._force[taken] = force[taken]
        if self._prior.redraw_images(self._theta, rng):
            self._log_p, self._force = self._evaluate(self._theta)
        tick(1)
        return error

    def _tune_step(self, n_moves: int, tick: Callable[[int], object]) -> np.ndarray:
        """Adapt the step, and return the positions and forces as (2, chain, move, parameter)."""
        history = np.empty((2, len(self._z), n_moves, self._z.shape[1]))
        log_steps = []
        for move in range(n_moves):
            accepted = np.exp(-np.maximum(self._move(tick), 0))
            self._step *= np.exp((accepted - _ACCEPTANCE) / (1 + move / 2) ** 0.6)
            history[:, :, move] = self._z, self._force
            log_steps.append(np.log(self._step))
        if log_steps:
            # A chain that has not yet met the narrow parts learns of them from the others.
            settled = np.mean(log_steps[n_moves // 2 :], axis=0)
            self._step = np.exp(np.minimum(settled, settled.mean()))
        return history

    def burn_in(self, n_moves: int, tick: Callable[[int], object]) -> None:
        """Adapt the step, the axes and the length of a trajectory."""
        self._tune_step(n_moves // 6, tick)
        z, force = self._tune_step(n_moves // 2, tick)
        if (n := n_moves // 2) >= 10:
            # The covariance of the forces is the mean curvature. A few moves show it only roughly.
            trust = n / (n + 5 * z.shape[2])
            # The curvature is (1 - trust) * I, and more along the few directions of the forces.
            _, sizes, directions = np.linalg.svd(force, full_matrices=False)
            least = (1 - trust) ** 0.5
            roots = np.sqrt(least**2 + trust * sizes**2 / n)[..., None]
            along = (1 / roots - 1 / least) * (directions @ self._axes)
            self._axes = directions.mT @ along + self._axes / least
            z = z - z.mean(axis=1)[:, None]
            z = least * z + (z @ directions.mT) @ ((roots - least) * directions)
            # A trajectory should cross the widest direction. Chance alone widens one by this much.
            chance = n**0.5 + z.shape[2] ** 0.5
            widest = np.linalg.matrix_norm(z, ord=2) / chance
            self._length *= max(1.0, widest.max())
            self._log_p, self._force = self._evaluate(self._theta)
        self._tune_step(n_moves - n_moves // 6 - n, tick)

    def draw(self, tick: Callable[[int], object]) -> np.ndarray:
        """Return the next (chain, parameter) draw."""
        self._n_divergent += int((self._move(tick) > _DIVERGENCE).sum())
        self._n_draws += len(self._theta)
        return self._prior.actual(self._theta)

    def doubts(self) -> list[str]:
        """Return what speaks against the draws, beside their R-hat and ESS."""
        if self._n_divergent <= _MAX_DIVERGENT * self._n_draws:
            return []
        return [f"{self._n_divergent:,} of {self._n_draws:,} trajectories diverged"]
