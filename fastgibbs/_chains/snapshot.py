"""Chains as plain data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fastgibbs._chains.selection import choose_engine
from fastgibbs._models import Model
from fastgibbs._samplers import Sampler, replicated


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that it takes to go on with the chains ``first : first + n_chains`` of a run.

    Random streams are counter-based, so `seed` and `steps_done` are the whole random state. Every
    array has the chain as its first axis: "packed" holds the states, and "clamp", if there is one,
    the packed mask of clamped units. Tempering adds its own.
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
    def group_size(self) -> int:
        """The number of chains that must stay together."""
        sampler, n_replicas = replicated(self.sampler)
        size = choose_engine(self.model, sampler, self.total * n_replicas).group_size
        return size // math.gcd(size, n_replicas)

    def split(self, n_pieces: int) -> list[Snapshot]:
        """Cut the chains, between groups, into at most `n_pieces` that run to the same bits."""
        size = self.group_size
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
