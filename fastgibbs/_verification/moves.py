"""Moves of running chains between numbered states, as the statistical tests count them."""

from dataclasses import replace

import numpy as np

from fastgibbs._chains import Ensemble, resume, start
from fastgibbs._chains.contracts import Sampler
from fastgibbs._models import from_bits, pack, unpack_bits
from fastgibbs.exact._enumeration.replicas import rung_states
from fastgibbs.exact._enumeration.space import Space

MAX_CHAINS = 2**14


def open_chains(
    space: Space, sampler: Sampler, kernel: str | None, n_chains: int, seed: int = 0
) -> Ensemble:
    """Return production chains on the named kernel, with the space's units clamped."""
    snapshot = start(
        space.model,
        n_chains,
        sampler=sampler,
        beta=space.beta,
        init=from_bits(space.model, space.whole_states(np.array(0))),
        clamp=space.held if space.held.any() else None,
        seed=seed,
    )
    if kernel is not None:  # some kernels are offered only to a run of many chains
        snapshot = replace(snapshot, total=MAX_CHAINS)
    return resume(snapshot, kernel=kernel)


class Mover:
    """Production chains. A number stands for the free units of all replicas of a chain."""

    def __init__(
        self, space: Space, sampler: Sampler, kernel: str | None, n: int, rng: np.random.Generator
    ) -> None:
        self._space = space
        self._n_rungs = len(sampler._fractions)
        self._chains = open_chains(space, sampler, kernel, n, int(rng.integers(2**63)))
        self._step = 1 if sampler._single_steps else space.model.n_units
        self._packed = pack(
            space.whole_states(rng.integers(space.n_states, size=(n, self._n_rungs)))
        )

    def __call__(self, starts: np.ndarray, chains: np.ndarray, n_steps: int) -> np.ndarray | None:
        """Return where some of the chains get to from `starts`; None if one left the space."""
        space = self._space
        engine = self._chains.engine
        rungs = rung_states(starts, space.n_states, self._n_rungs)
        self._packed[chains] = pack(space.whole_states(rungs))
        engine.load_replicas(self._packed)
        self._chains.step(n_steps * self._step)
        ends = space.index(unpack_bits(space.model, engine.replicas()[chains]))
        return None if ends is None else ends @ space.n_states ** np.arange(self._n_rungs)
