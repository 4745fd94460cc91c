"""The engine for a sweep that a user wrote."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fastgibbs._chains.contracts import Engine, Setup
from fastgibbs._chains.engines.energies import packed_energy
from fastgibbs._checks import derive_seed
from fastgibbs._models import Model, pack, unpack, unpack_bits, unpack_mask
from fastgibbs._models.states import returned_bits

_KEPT_WEIGHTS = 2**24  # in the models of free units


class FunctionEngine(Engine):
    """Calls `sweep` for each block of chains, with a generator named by the block and the sweep.

    Chains of a block that differ in beta or in their clamps get separate calls, in a fixed order.
    """

    is_compiled = False

    def __init__(self, sweep: Callable[..., Any], name: str, block: int, setup: Setup) -> None:
        super().__init__(setup)
        self._sweep = sweep
        self._name = name
        self._block = block
        self._seed = derive_seed(setup.seed, "sweeps")
        self._first = setup.first
        self._betas = np.ones(self.n_chains)
        self._held = np.zeros((self.n_chains, -(-self.model._n_bits // 8)), np.uint8)
        self._given = lru_cache(1 + _KEPT_WEIGHTS // (64 + self.model._n_terms))(self._given_anew)

    def load(self, packed: np.ndarray) -> None:
        self._packed = packed.copy()

    def packed(self) -> np.ndarray:
        return self._packed.copy()

    def hold(self, mask: np.ndarray | None) -> None:
        self._held[:] = 0 if mask is None else mask

    def set_betas(self, betas: float | np.ndarray) -> None:
        self._betas[:] = betas

    def energies(self) -> np.ndarray:
        return packed_energy(self.model, self._packed, self.threads)

    def run(self, first_step: int, n_steps: int) -> None:
        n_units = self.model.n_units
        for sweep in range(first_step // n_units, (first_step + n_steps) // n_units):
            began = time.perf_counter_ns()
            for first in range(0, self.n_chains, self._block):
                name = np.random.SeedSequence(self._seed, spawn_key=(sweep, self._first + first))
                rng = np.random.default_rng(name)
                for chains in self._alike(slice(first, first + self._block)):
                    self._move(first + chains, rng)
            self.sweep_ns = 1 + time.perf_counter_ns() - began  # it sizes slices, never bits

    def _alike(self, block: slice) -> list[np.ndarray]:
        held = self._held[block]
        betas = self._betas[block, None].view(np.uint8)
        targets = np.hstack([betas, held, held & self._packed[block]])
        if (targets == targets[0]).all():
            return [np.arange(len(targets))]
        labels = np.unique(targets.view(f"V{targets.shape[1]}")[:, 0], return_inverse=True)[1]
        return [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]

    def _given_anew(self, held: bytes, values: bytes) -> Model:
        mask = unpack_mask(self.model, np.frombuffer(held, np.uint8))
        state = unpack(self.model, np.frombuffer(values, np.uint8))
        return self.model._given(~mask, state) if any(held) else self.model

    def _move(self, chains: np.ndarray, rng: np.random.Generator) -> None:
        held = self._held[chains[0]]
        packed = self._packed[chains]
        if not (free := ~unpack_mask(self.model, held)).any():
            return
        model = self._given(held.tobytes(), (held & self._packed[chains[0]]).tobytes())
        states = unpack(self.model, packed).compress(free, 1)
        bits = unpack_bits(self.model, packed)
        result = self._sweep(model, states, float(self._betas[chains[0]]), rng)
        new = returned_bits(model, result, len(chains), f"{self._name}.sweep")
        bits[:, self.model._coding.spread(free)] = new
        self._packed[chains] = pack(bits)
