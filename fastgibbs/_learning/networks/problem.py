"""A penalized fit, and the optimizer that every method shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from fastgibbs._learning.networks.layout import Layout
from fastgibbs._learning.networks.lbfgs import climb
from fastgibbs._learning.networks.table import Table

# From parameters to a log-likelihood, summed over the rows, and its gradient.
Objective: TypeAlias = Callable[[np.ndarray], tuple[Any, np.ndarray]]

# Gradients, in units of their own sampling noise.
TIGHT = 1e-5  # the aim
LOOSE = 0.05  # enough for one of many steps
_ACCEPTED = 1e-2  # where rounding stops the line search short of the aim


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximize a log-likelihood of `table` less ``sum(ridge * t**2 / 2 + lasso * abs(t))``."""

    table: Table
    layout: Layout
    ridge: np.ndarray
    lasso: np.ndarray
    threads: int | None
    tick: Callable[[], object]  # called after each step, for a progress bar

    def keep(self, chosen: np.ndarray) -> "Problem":
        """Return the problem in the parameters of a mask, with the others held at 0."""
        layout = self.layout.keep(chosen)
        return replace(self, layout=layout, ridge=self.ridge[chosen], lasso=self.lasso[chosen])

    def seen(self) -> float:
        """Return the least share of the rows in which the units of a parameter are seen."""
        return float(self.layout.flat(self.table.seen).min())

    def independent(self) -> np.ndarray:
        """Return the parameters of independent units."""
        means = self.table.means
        return np.pad(np.log(means / (1 - means)), (0, self.layout.size - len(means)))

    def noise(self) -> np.ndarray:
        """Return the spread of each centred statistic's sum, if units were independent."""
        variances = self.table.means * (1 - self.table.means)
        others = np.where(self.layout.is_edge, variances[self.layout.j], 1.0)
        return np.sqrt(self.table.total * variances[self.layout.i] * others)

    def scale(self) -> np.ndarray:
        """Return about the root of each centred parameter's curvature."""
        return np.sqrt(self.noise() ** 2 + self.ridge)

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        """Return the gradient in the parameters of ``(x - means)'W(x - means) / 2 + a'x``."""
        (n, i, j), means = self.layout, self.table.means
        result = gradient.copy()
        result[n:] -= means[j[n:]] * gradient[i[n:]] + means[i[n:]] * gradient[j[n:]]
        return result

    def uncentred(self, step: np.ndarray) -> np.ndarray:
        """Return a step in those parameters as one in the plain parameters."""
        (n, i, j), means = self.layout, self.table.means
        result = step.copy()
        for one, other in (i[n:], j[n:]), (j[n:], i[n:]):
            result[:n] -= np.bincount(one, step[n:] * means[other], n)
        return result


class Whitener:
    """A linear map to scaled parameters from others in which the curvature is more even."""

    def step(self, z: np.ndarray) -> np.ndarray:
        """Apply the map; this one does nothing."""
        return z

    def gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Apply its transpose."""
        return gradient


def maximize(
    problem: Problem,
    objective: Objective,
    start: np.ndarray,
    tolerance: float = TIGHT,
    max_steps: int = 5000,
    whitener: Whitener | None = None,
) -> tuple[np.ndarray, bool]:
    """Return the best parameters, and whether they were reached.

    L-BFGS-B runs on centred and scaled parameters. Under a lasso it gets only those that are not
    0 or that want to leave it, each bounded to one sign, until no other wants to. A `whitener`
    cannot be combined with that. A `start` of float32 marks a problem too large for SciPy's
    optimizer, which may have neither.
    """
    if start.dtype == np.float32:
        theta, steepest = climb(problem, objective, start, tolerance, max_steps)
        return theta, steepest <= max(tolerance, _ACCEPTED)
    from scipy import optimize

    scale, lasso = problem.scale(), problem.lasso
    whiten = whitener or Whitener()
    last: list[Any] = [None, None, None]

    def smooth(theta: np.ndarray) -> tuple[float, np.ndarray]:
        if not np.array_equal(theta, last[0]):
            value, gradient = objective(theta)
            shrink = problem.ridge * theta
            last[:] = theta, value - (shrink * theta).sum() / 2, problem.centred(gradient - shrink)
            problem.tick()
        return last[1], last[2]

    def moved(z: np.ndarray) -> np.ndarray:
        step = np.zeros(len(theta))
        step[free] = whiten.step(z) * length / scale[free]
        result = theta + problem.uncentred(step)
        result[np.flatnonzero(free)[(z == lower) | (z == upper)]] = 0.0
        return result

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = smooth(point := moved(z))
        slopes = whiten.gradient(((pull - gradient) / scale)[free])
        return ((pull * point).sum() - value) / length**2, slopes / length

    theta, n_steps = start, 0
    while True:
        slope = smooth(theta)[1]
        free = (theta != 0) | (np.abs(slope) > lasso) | (lasso == 0)
        pull = lasso * np.sign(np.where(theta != 0, theta, slope))
        slopes = np.abs(whiten.gradient(((slope - pull) / scale)[free]))
        if slopes.max() <= tolerance or n_steps >= max_steps:
            return theta, bool(slopes.max() <= max(tolerance, _ACCEPTED))
        # L-BFGS-B first tries a step of length 1. In this unit, that is half of Newton's guess.
        length = np.sqrt(np.square(slopes).sum()) / 2
        lower = np.where(pull > 0, -theta * scale / length, -np.inf)[free]
        upper = np.where(pull < 0, -theta * scale / length, np.inf)[free]
        result = optimize.minimize(
            loss,
            np.zeros(free.sum()),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(lower, upper) if lasso.any() else None,
            options={"gtol": tolerance / length, "ftol": 1e-16, "maxiter": max_steps - n_steps},
        )
        before, theta = theta, moved(result.x)
        stalled = np.abs((theta - before) * scale).max() <= _ACCEPTED
        n_steps = max_steps if stalled else n_steps + max(1, result.nit)
