"""Chains as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fastgibbs._chains.contracts.engine import Engine, EngineFactory, Setup
from fastgibbs._chains.contracts.sampler import Sampler
from fastgibbs._models import RBM, Model


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that it takes to go on with the chains ``first : first + n_chains`` of a run.

    Random streams are counter-based, so `seed` and `steps_done` are the whole random state. Every
    array has the chain as its first axis: "packed" holds the states, and "clamp", if there is one,
    the packed mask of clamped units. An array named like a bias of the model gives each chain its
    own, and the model's is then zero. A sampler may add more.
    """

    model: Model
    sampler: Sampler
    beta: float
    seed: int
    steps_done: int
    arrays: dict[str, np.ndarray]
    first: int
    total: int

    @property
    def n_chains(self) -> int:
        return len(self.arrays["packed"])

    @property
    def sweeps_done(self) -> int:
        return self.steps_done // self.model.n_units

    @property
    def chain_biases(self) -> dict[str, np.ndarray]:
        return {name: self.arrays[name] for name in RBM._chain_biases if name in self.arrays}

    def factory(self, kernel: str | None = None) -> EngineFactory:
        """Return the fastest engine, or the one named. Threads and history have no say."""
        factories = self.sampler._engines(self.model, self.total)
        return min((f for f in factories if kernel in (None, f.name)), key=lambda f: f.cost)

    def engine(self, threads: int | None, kernel: str | None = None) -> Engine:
        """Return an engine that holds these chains."""
        setup = Setup(self.model, self.n_chains, self.seed, threads, self.first)
        engine = self.factory(kernel).build(setup)
        engine.restore(self.arrays)
        if "clamp" in self.arrays:
            engine.hold(self.arrays["clamp"])
        if biases := self.chain_biases:
            engine.set_chain_biases(biases)
        engine.set_betas(self.beta)
        return engine

    def split(self, n_pieces: int) -> list[Snapshot]:
        """Cut the chains, between groups, into at most `n_pieces` that run to the same bits."""
        size = self.factory().group_size
        n_groups = -(-self.n_chains // size)
        n_pieces = min(n_pieces, n_groups)
        cuts = [size * (n_groups * k // n_pieces) for k in range(n_pieces + 1)]
        return [
            replace(self, first=self.first + a, arrays={k: v[a:b] for k, v in self.arrays.items()})
            for a, b in pairwise(cuts)
        ]

    @staticmethod
    def join(pieces: Sequence[Snapshot]) -> Snapshot:
        """Undo `split`."""
        names = pieces[0].arrays
        arrays = {name: np.concatenate([piece.arrays[name] for piece in pieces]) for name in names}
        return replace(pieces[0], arrays=arrays)
