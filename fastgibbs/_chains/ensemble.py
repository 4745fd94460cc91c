"""Running chains: an engine, and the count of its steps."""

import warnings

import numpy as np

from fastgibbs._chains.selection import choose_engine
from fastgibbs._chains.snapshot import Snapshot
from fastgibbs._kernels.base.rng import make_key
from fastgibbs._kernels.base.threads import SLICE_NS
from fastgibbs._models import Model
from fastgibbs._samplers import replicated


class PrecisionWarning(UserWarning):
    """Rounding could change a conditional probability by more than 0.001."""


def warn_if_imprecise(log_odds_error: float, beta: float) -> None:
    """Warn if a probability may be off by 1e-3; the slope of the sigmoid is at most 1/4.

    `log_odds_error` is that of a field times `beta`, which is the user's and is only named.
    """
    error = min(1.0, log_odds_error / 4)
    if error > 1e-3:
        warnings.warn(
            f"at beta {beta:g} this model's fields are so large that 32-bit rounding could change "
            f"a conditional probability by up to {error:.2g}; lower beta or scale the model down",
            PrecisionWarning,
            stacklevel=4,
        )


class Ensemble:
    """The unchecked workhorse behind `Chains` and the drivers."""

    def __init__(self, snapshot: Snapshot, threads: int | None, kernel: str | None) -> None:
        self.model, self.sampler, self.beta = snapshot.model, snapshot.sampler, snapshot.beta
        self.seed, self.steps_done = snapshot.seed, snapshot.steps_done
        self.first, self.n_chains, self.total = snapshot.first, snapshot.n_chains, snapshot.total
        self.clamp = snapshot.arrays.get("clamp")
        self.threads, self._kernel = threads, kernel
        self._scan, self._n_replicas = replicated(self.sampler)
        self._key = make_key(self.seed, self.first * self._n_replicas)
        self._start_engine(self.model, self._engine_states(snapshot))

    def _engine_states(self, snapshot: Snapshot) -> np.ndarray:
        return snapshot.arrays["packed"]

    def _start_engine(self, model: Model, packed: np.ndarray) -> None:
        kind = choose_engine(model, self._scan, self.total * self._n_replicas, self._kernel)
        engine = kind(model, self._scan, len(packed), self._key, self.threads)
        engine.load(packed)
        if self.clamp is not None:
            engine.hold(self.clamp.repeat(self._n_replicas, axis=0))
        engine.set_betas(self.beta)
        warn_if_imprecise(self.beta * engine.field_error, self.beta)
        self.model, self.engine = model, engine

    @property
    def sweeps_per_slice(self) -> int:
        """The sweeps that may run before Python must get a turn."""
        return max(1, int(SLICE_NS / self.engine.sweep_ns))

    def advance(self, n_sweeps: int) -> None:
        """Run whole sweeps."""
        self.step(n_sweeps * self.model.n_units)

    def step(self, n_steps: int) -> None:
        """Take steps, in slices."""
        end, at_once = self.steps_done + n_steps, self.sweeps_per_slice * self.model.n_units
        for first in range(self.steps_done, end, at_once):
            # Counted beforehand: Ctrl-C arrives after the kernel, and must not repeat its streams.
            self.steps_done = min(first + at_once, end)
            self.engine.run(first, self.steps_done - first)

    def record(self, n_draws: int, thin: int) -> np.ndarray:
        """Run, and return the states after every `thin` sweeps as (chain, draw, byte)."""
        draws = np.empty((self.n_chains, n_draws, -(-self.model.n_units // 8)), np.uint8)
        at_once = self.sweeps_per_slice // thin
        for index in range(0, n_draws, max(1, at_once)):
            if at_once:
                n, first = min(at_once, n_draws - index), self.steps_done
                self.steps_done += n * thin * self.model.n_units
                draws[:, index : index + n] = self.engine.record(first, n, thin)
            else:
                self.advance(thin)
                draws[:, index] = self.packed()
        return draws

    def packed(self) -> np.ndarray:
        """Return a copy of the states, (chain, byte)."""
        return self.engine.packed()

    def snapshot(self) -> Snapshot:
        """Return the chains as plain data."""
        arrays = {"packed": self.packed()} | ({} if self.clamp is None else {"clamp": self.clamp})
        return Snapshot(
            self.model, self.sampler, self.beta, self.seed, self.steps_done, arrays,
            self.first, self.total,
        )  # fmt: skip

    def set_model(self, model: Model) -> None:
        """Go on under another model of the same size."""
        self._start_engine(model, self.engine.packed())

    def set_beta(self, beta: float) -> None:
        """Go on at another inverse temperature."""
        warn_if_imprecise(beta * self.engine.field_error, beta)
        self.beta = beta
        self.engine.set_betas(beta)

    def set_packed(self, packed: np.ndarray) -> None:
        """Go on from other states."""
        self.engine.load(packed)

    def set_clamp(self, clamp: np.ndarray | None) -> None:
        """Hold the units of a packed mask at their present values."""
        self.clamp = clamp
        self.engine.hold(None if clamp is None else clamp.repeat(self._n_replicas, axis=0))
