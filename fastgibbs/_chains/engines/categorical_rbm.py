"""Block Gibbs on a categorical RBM: its own kernel, behind the chains of the binary one."""

from collections.abc import Iterator
from functools import singledispatch
from typing import Any

import numpy as np

from fastgibbs._chains.contracts import Setup
from fastgibbs._chains.engines.rbm import RBMEngine
from fastgibbs._chains.engines.rbm_chains import NO_DRAWS, RBMChains, RBMWeights
from fastgibbs._kernels.base.rng import RandomKey
from fastgibbs._kernels.rbm.categorical_sweep import run_categorical_sweeps
from fastgibbs._kernels.rbm.tables import weight_sums
from fastgibbs._kernels.rbm.tiles import Tiles, fill_tiles, make_tiles
from fastgibbs._models import RBM, Categories, Coding

_FEWEST_CHAINS = 12  # that repay the making of tables


class CategoricalWeights(RBMWeights):
    """The parameters over the one-hot bits, and a copy in tiles in place of the coarse weights."""

    def __init__(self, coding: Coding, threads: int | None) -> None:
        super().__init__(coding.n_bits - coding.n_binary, coding.n_binary, threads)
        self.coding = coding
        self._tiles = make_tiles(coding.n_states, coding.allowed, self.n_hidden)

    def tiles(self) -> Tiles:
        """Return the tiles, for sweeps that are about to run."""
        if self.is_stale:
            weights, visible, _ = self.tables
            fill_tiles(
                weights, visible.units, self._tiles,
                items=len(self._tiles.weights), item_ns=800 * len(weights), threads=self.threads,
            )  # fmt: skip
            self.is_stale = False
        return self._tiles

    def float_error(self, with_hidden: bool = True) -> float:
        """Bound the rounding of a log-odds, for a visible unit a gap between two fields."""
        starts = self.coding.starts[: len(self.coding.n_states)]
        largest = np.maximum.reduceat(np.abs(self.tables.weights), starts, axis=1)
        sums = weight_sums(self.tables)[0], largest.sum(axis=1).ravel()[: self.n_hidden]
        visible, hidden = (
            float((abs(b) + s).max()) for b, s in zip(self.biases, sums, strict=True)
        )
        n_roundings = 68 + max(2 * len(self.tables.weights), len(starts) // 16)
        return n_roundings * 2.0**-24 * max(2 * visible, hidden * with_hidden)

    def chains(self, n_chains: int, key: RandomKey) -> "CategoricalChains":
        return CategoricalChains(self, n_chains, key)


def new_weights(over_bits: RBM, coding: Coding, threads: int | None) -> RBMWeights:
    """Return a copy of the parameters of an RBM with any kind of visible unit."""
    weights = _empty_weights(coding, over_bits, threads)
    weights.load(over_bits)
    return weights


@singledispatch
def _empty_weights(coding: Coding, over_bits: RBM, threads: int | None) -> RBMWeights:
    return RBMWeights(over_bits.n_visible, over_bits.n_hidden, threads)


@_empty_weights.register
def _empty_tiles(coding: Categories, over_bits: RBM, threads: int | None) -> RBMWeights:
    return CategoricalWeights(coding, threads)


class CategoricalChains(RBMChains):
    """Chains whose visible states are one-hot. They cannot `anneal`."""

    weights: CategoricalWeights
    uses_tables: bool | None = None  # the two ways round differently; by default, the quicker

    @property
    def sweep_ns(self) -> float:
        tiles = self.weights._tiles
        n_weights = tiles.weights.size
        return 0.2 * n_weights + self.n_running * (200 + tiles.bias.size + 0.015 * n_weights)

    def run(
        self, first_sweep: int, thin: int, draws: np.ndarray = NO_DRAWS, is_halfway: bool = False
    ) -> None:
        n, weights = self.n_running, self.weights
        uses_tables = n >= _FEWEST_CHAINS if self.uses_tables is None else self.uses_tables
        run_categorical_sweeps(
            weights.tables, weights.tiles(), uses_tables, self.state,
            self.key, first_sweep, is_halfway, thin, draws,
            items=n, item_ns=1 + thin * draws.shape[1] * self.sweep_ns / n, threads=weights.threads,
        )  # fmt: skip

    def draw(self, is_hidden: bool, sweep: int) -> None:
        if is_hidden:
            super().draw(is_hidden, sweep)
        else:
            self.sweep_cached(sweep, 1, is_halfway=True)


class CategoricalRBMEngine(RBMEngine):
    """Block Gibbs on rows of one-hot bits. `total` counts the chains of the whole run."""

    _weights: CategoricalWeights
    chains: CategoricalChains

    def __init__(self, setup: Setup, total: int) -> None:
        super().__init__(setup)
        self.chains.uses_tables = total >= _FEWEST_CHAINS

    def _new_weights(self) -> CategoricalWeights:
        return CategoricalWeights(self.model._coding, self.threads)

    def set_model(self, model: Any) -> bool:
        old = self._weights.coding
        new = model._coding
        if not (np.array_equal(old.sizes, new.sizes) and np.array_equal(old.allowed, new.allowed)):
            return False
        largest = self._weights.load(model._over_bits)
        self.model = model
        self._field_error = -1.0
        n_terms = 2 + 2 * model.n_units
        self._rough_error = (70 + n_terms / 32) * 2.0**-24 * n_terms * largest
        return True

    def set_parameters(self, given: dict[str, Any]) -> bool:
        return False  # `set_model` costs no more

    @property
    def rough_field_error(self) -> float:
        return self._rough_error

    @property
    def field_error(self) -> float:  # type: ignore[override]
        if self._field_error < 0:
            self._field_error = self._weights.float_error()
        return self._field_error

    def code_paths(self) -> Iterator[None]:
        for _ in range(2):
            yield
            self.chains.uses_tables = not self.chains.uses_tables
