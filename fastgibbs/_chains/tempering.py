"""Tempered chains: all replicas run as the chains of one engine, and swaps trade their betas.

Chain c owns the engine's chains ``c R : (c + 1) R``, for R replicas. A snapshot holds the last
rung's states as "packed", the others as "hotter", (chain, rung, byte), and all of `Exchange`.
"""

from dataclasses import replace

import numpy as np

from fastgibbs._chains.ensemble import Ensemble
from fastgibbs._chains.snapshot import Snapshot
from fastgibbs._checks import derive_seed
from fastgibbs._kernels.base.rng import make_key
from fastgibbs._kernels.base.threads import SLICE_NS
from fastgibbs._kernels.sites.swaps import Exchange, swap_rungs
from fastgibbs._samplers import Tempering

_PYTHON_NS = 50e3  # what a sweep costs beside its kernels


def tempering_arrays(packed: np.ndarray, n_replicas: int) -> dict[str, np.ndarray]:
    """Return tempering's own arrays for new chains, whose replicas all start at `packed`."""
    n_chains = len(packed)
    exchange = Exchange(
        slots=np.tile(np.arange(n_replicas, dtype=np.int64), (n_chains, 1)),
        headings=np.zeros((n_chains, n_replicas), np.int64),
        swaps=np.zeros((n_chains, n_replicas - 1), np.int64),
        round_trips=np.zeros(n_chains, np.int64),
    )
    return {"hotter": packed[:, None].repeat(n_replicas - 1, axis=1)} | exchange._asdict()


def replicas_of(snapshot: Snapshot) -> np.ndarray:
    """Return the states of all rungs, (chain, rung, byte)."""
    return np.concatenate([snapshot.arrays["hotter"], snapshot.arrays["packed"][:, None]], axis=1)


def with_replicas(snapshot: Snapshot, replicas: np.ndarray) -> Snapshot:
    """Return the snapshot with other (chain, rung, byte) states."""
    states = {"packed": replicas[:, -1].copy(), "hotter": replicas[:, :-1].copy()}
    return replace(snapshot, arrays=snapshot.arrays | states)


def swap_rates(snapshot: Snapshot) -> np.ndarray:
    """Return the share of swaps that each rung and the next have accepted so far."""
    return snapshot.arrays["swaps"].mean(axis=0) / max(1, snapshot.sweeps_done)


def round_trips(snapshot: Snapshot) -> np.ndarray:
    """Count, for each chain, its replicas' journeys from the hottest rung to the last and back."""
    return snapshot.arrays["round_trips"].copy()


class TemperedEnsemble(Ensemble):
    """Chains under `Tempering`. What it shows of a chain is the state on the last rung."""

    sampler: Tempering

    def __init__(self, snapshot: Snapshot, threads: int | None, kernel: str | None) -> None:
        self._exchange = Exchange(*(snapshot.arrays[name].copy() for name in Exchange._fields))
        self._swap_key = make_key(derive_seed(snapshot.seed, "swaps"), snapshot.first)
        self._firsts = self._exchange.slots.shape[1] * np.arange(snapshot.n_chains)[:, None]
        super().__init__(snapshot, threads, kernel)

    def _engine_states(self, snapshot: Snapshot) -> np.ndarray:
        return self._by_slot(replicas_of(snapshot))

    def _by_slot(self, by_rung: np.ndarray) -> np.ndarray:
        """Put the rows of a (chain, rung, ...) array in the order of the engine's chains."""
        rows = np.empty((self._exchange.slots.size, *by_rung.shape[2:]), by_rung.dtype)
        rows[self._firsts + self._exchange.slots] = by_rung
        return rows

    @property
    def sweeps_per_slice(self) -> int:
        return max(1, int(SLICE_NS / (2 * self.engine.sweep_ns + _PYTHON_NS)))

    def step(self, n_steps: int) -> None:
        n_units, betas = self.model.n_units, self.beta * self.sampler.ladder[None]
        for first in range(self.steps_done, self.steps_done + n_steps, n_units):
            self.engine.set_betas(self._by_slot(betas))
            self.steps_done = first + n_units  # beforehand, so that Ctrl-C repeats no stream
            self.engine.run(first, n_units)
            self.swap()

    def swap(self) -> None:
        """Make the swaps that end a sweep."""
        swap_rungs(
            self._exchange,
            self.beta * self.sampler.ladder,
            self.engine.energies().reshape(self.n_chains, -1),
            self._swap_key,
            self.steps_done // self.model.n_units,
        )

    def force_swaps(self, words: np.ndarray | None) -> None:
        """Make chain c accept the swaps more probable than ``words[c] / 2^32``; None undoes it."""
        forced = np.array([] if words is None else words, np.uint32)
        self._swap_key = self._swap_key._replace(forced=forced)

    def record(self, n_draws: int, thin: int) -> np.ndarray:
        """Return (chain, draw, byte) draws, or (chain, draw, rung, byte) under `keep_all`."""
        read = self.replicas if self.sampler.keep_all else self.packed
        draws = np.empty((self.n_chains, n_draws, *read().shape[1:]), np.uint8)
        for index in range(n_draws):
            self.advance(thin)
            draws[:, index] = read()
        return draws

    def packed(self) -> np.ndarray:
        return self.engine.packed()[self._firsts[:, 0] + self._exchange.slots[:, -1]]

    def replicas(self) -> np.ndarray:
        """Return a copy of the states of all rungs, (chain, rung, byte)."""
        return self.engine.packed()[self._firsts + self._exchange.slots]

    def snapshot(self) -> Snapshot:
        plain = super().snapshot()
        exchange = {name: array.copy() for name, array in self._exchange._asdict().items()}
        return with_replicas(replace(plain, arrays=plain.arrays | exchange), self.replicas())

    def set_replicas(self, replicas: np.ndarray) -> None:
        """Go on from other (chain, rung, byte) states."""
        self.engine.load(self._by_slot(replicas))

    def set_packed(self, packed: np.ndarray) -> None:
        self.set_replicas(packed[:, None])

    def set_clamp(self, clamp: np.ndarray | None) -> None:
        if clamp is not None:  # every rung must hold the values of the last, or swaps change them
            replicas, held = self.replicas(), clamp[:, None]
            self.set_replicas(replicas & ~held | replicas[:, -1:] & held)
        super().set_clamp(clamp)
