"""Paths of distributions f_t, from independent units at t = 0 to the model at t = 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fastgibbs._chains import Ensemble, packed_energy, resume, start_gibbs
from fastgibbs._chains.engines.rbm import RBMEngine
from fastgibbs._chains.ensemble import warn_if_imprecise
from fastgibbs._checks import derive_seed
from fastgibbs._diagnostics.modes import independent_units
from fastgibbs._models import RBM, Model, low_value, pack, unpack_bits
from fastgibbs._models.scales import graded_fractions


class Path(ABC):
    """A path, and how runs move along it. `count` hears of each step, for a progress bar."""

    log_z0: float
    """The log of the sum of f_0."""

    def __init__(self, threads: int | None, count: Callable[[int], object]) -> None:
        self.threads, self.count = threads, count

    @abstractmethod
    def begin(self, n_runs: int, seed: int) -> Ensemble:
        """Return runs at independent draws from f_0."""

    @abstractmethod
    def fractions(self, positions: np.ndarray) -> np.ndarray:
        """Map positions in [0, 1] to values of t: a first guess at a good schedule."""

    @abstractmethod
    def follow(self, runs: Ensemble, fractions: np.ndarray) -> np.ndarray:
        """Take runs from each t to the next, and return what that adds to their log-weights.

        A step multiplies a run's weight by ``f_next(x) / f_t(x)``, then sweeps under f_next.
        """


class TemperaturePath(Path):
    """``f_t = exp(-t beta E)``, for any model.

    Energies cost more than a sweep. So where steps are tiny, `stride` of them are taken as one,
    with as many sweeps after it.
    """

    def __init__(
        self,
        model: Model,
        beta: float,
        threads: int | None,
        count: Callable[[int], object],
        stride: int = 1,
    ) -> None:
        super().__init__(threads, count)
        self.model, self.beta, self._stride = model, beta, stride
        self.log_z0 = model.n_units * np.log(2)
        if not model._coding.is_binary:
            self.log_z0 = _independent(model, np.zeros(model._n_bits))[1]

    def begin(self, n_runs: int, seed: int) -> Ensemble:
        return resume(start_gibbs(self.model, n_runs, beta=self.beta, seed=seed), self.threads)

    def fractions(self, positions: np.ndarray) -> np.ndarray:
        return graded_fractions(self.model, self.beta, positions)

    def follow(self, runs: Ensemble, fractions: np.ndarray) -> np.ndarray:
        log_weights, betas = np.zeros(runs.n_chains), self.beta * fractions
        for a in range(0, len(betas) - 1, self._stride):
            b = min(a + self._stride, len(betas) - 1)
            log_weights -= (betas[b] - betas[a]) * runs.engine.energies()
            runs.engine.set_betas(betas[b])
            runs.advance(b - a)
            self.count(b - a)
        return log_weights


class BasePath(Path):
    """For an RBM: from independent visible units with the log-odds `base`, h summed out."""

    def __init__(
        self,
        rbm: RBM,
        beta: float,
        base: np.ndarray,
        threads: int | None,
        count: Callable[[int], object],
    ) -> None:
        super().__init__(threads, count)
        self._beta = beta
        self._base = base = base.astype(np.float32).astype(np.float64)
        self._rest = RBM(beta * rbm.weights, beta * rbm.visible_bias - base, beta * rbm.hidden_bias)
        self.log_z0 = float(np.logaddexp(0, base).sum() + rbm.n_hidden * np.log(2))

    def begin(self, n_runs: int, seed: int) -> Ensemble:
        runs = resume(start_gibbs(self._rest, n_runs, beta=0.0, seed=seed), self.threads)
        assert isinstance(runs.engine, RBMEngine)
        warn_if_imprecise(runs.engine.field_error, self._beta)  # the weights hold beta already
        runs.engine.chains.weights.tables.visible.base[: len(self._base)] = self._base
        runs.advance(1)
        return runs

    def fractions(self, positions: np.ndarray) -> np.ndarray:
        return positions

    def follow(self, runs: Ensemble, fractions: np.ndarray) -> np.ndarray:
        engine, n_units = runs.engine, self._rest.n_units
        assert isinstance(engine, RBMEngine)
        log_weights, at_once = np.zeros(runs.n_chains), runs.sweeps_per_slice
        for first in range(0, len(fractions) - 1, at_once):
            part = fractions[first : first + at_once + 1]
            engine.chains.anneal(runs.steps_done // n_units, part, log_weights)
            runs.steps_done += (len(part) - 1) * n_units
            self.count(len(part) - 1)
        return log_weights


class ModePath(Path):
    """For any model: from independent units with the log-odds `base`, which describe one mode.

    A categorical unit has a log weight for each state. Every f_t is a model of its own, and costs a
    new engine. So steps are few, of `n_sweeps` each; few are enough, because the start is already
    near the end.
    """

    def __init__(
        self,
        model: Model,
        beta: float,
        base: np.ndarray,
        threads: int | None,
        n_sweeps: int,
        count: Callable[[int], object] = int,
    ) -> None:
        super().__init__(threads, count)
        self._model, self._beta, self._base, self._n_sweeps = model, beta, base, n_sweeps
        self._on, self.log_z0 = _independent(model, base)

    def begin(self, n_runs: int, seed: int) -> Ensemble:
        runs = resume(start_gibbs(self._model, n_runs, beta=self._beta, seed=seed), self.threads)
        rng, coding = np.random.default_rng(derive_seed(seed, "base")), self._model._coding
        runs.set_packed(np.array([pack(coding.draw(self._on, rng)) for _ in range(n_runs)]))
        return runs

    def fractions(self, positions: np.ndarray) -> np.ndarray:
        return 1 - (1 - positions) ** 2  # the mode's outskirts open up only near the end

    def follow(self, runs: Ensemble, fractions: np.ndarray) -> np.ndarray:
        log_weights = np.zeros(runs.n_chains)
        for before, after in pairwise(fractions):
            packed = runs.packed()
            log_f0 = np.einsum("ri,i->r", unpack_bits(self._model, packed), self._base)
            log_f1 = -self._beta * packed_energy(self._model, packed, self.threads)
            log_weights += (after - before) * (log_f1 - log_f0)
            runs.set_model(self._at(after))
            runs.advance(self._n_sweeps)
            self.count(self._n_sweeps)
        return log_weights

    def _at(self, t: float) -> Model:
        model: Any = self._model
        binary = self._mixed(model._over_bits, t)
        return binary if model._coding.is_binary else model._of(binary, model._coding)

    def _mixed(self, model: Any, t: float) -> Model:
        pull = (1 - t) * self._base / (self._beta * (1 - low_value(model)))
        if isinstance(model, RBM):
            on_v, on_h = np.split(pull, [model.n_visible])
            return RBM(
                t * model.weights, t * model.visible_bias + on_v, t * model.hidden_bias + on_h
            )
        matrix, bias, _ = model._pairwise()
        return type(model)(t * matrix, t * bias + pull)


def _independent(model: Model, base: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the probabilities of the bits, and log Z, of independent units."""
    if model._coding.is_binary:
        return independent_units(base)[0], float(np.logaddexp(0, base).sum())
    on, of_units = model._coding.softmax(base)
    return on, float(of_units.sum())
