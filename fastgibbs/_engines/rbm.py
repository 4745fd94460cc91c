"""The engine for block Gibbs on an RBM."""

from collections.abc import Iterator

import numpy as np

from fastgibbs._core import GibbsEngine, Setup
from fastgibbs._engines.energies import packed_energy
from fastgibbs._engines.rbm_chains import LONG_RUN, RBMChains, RBMWeights
from fastgibbs._kernels.base.bits import n_words, split_words, to_packed
from fastgibbs._kernels.rbm.tables import largest_field
from fastgibbs._models import RBM

_ROUNDING = 5 * 2.0**-24  # of the weights and of the float32 operations on their sum


class RBMEngine(GibbsEngine):
    """Block Gibbs on rows of bits, with each chain's fields cached in integers."""

    model: RBM

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.chains = RBMChains(RBMWeights(self.model, self.threads), self.n_chains, self.key)
        self.state, self.sweep_ns = self.chains.state, self.chains.sweep_ns
        self.field_error = _ROUNDING * largest_field(self.chains.weights.tables)

    def load(self, packed: np.ndarray) -> None:
        self.state.visible.bits[:], self.state.hidden.bits[:] = self._layers(packed)

    def packed(self) -> np.ndarray:
        return self.record(0, 1, 0)[:, 0]

    def hold(self, mask: np.ndarray | None) -> None:
        free = np.full((1, -(-self.model.n_units // 8)), 255, np.uint8) if mask is None else ~mask
        self.state.visible.free[:], self.state.hidden.free[:] = self._layers(free)

    def set_betas(self, betas: float | np.ndarray) -> None:
        self.state.betas[:] = betas

    def run(self, first_step: int, n_steps: int) -> None:
        self.chains.run(first_step // self.model.n_units, n_steps // self.model.n_units)

    def record(self, first_step: int, n_draws: int, thin: int) -> np.ndarray:
        draws = np.empty((self.n_chains, n_draws, n_words(self.model.n_units)), np.uint64)
        self.chains.run(first_step // self.model.n_units, thin, draws)
        return to_packed(draws, self.model.n_units)

    def energies(self) -> np.ndarray:
        return packed_energy(self.model, self.packed(), self.threads)

    def force(self, words: np.ndarray) -> None:
        super().force(words)
        self.chains.key = self.key

    def code_paths(self) -> Iterator[None]:
        yield
        self.chains.weights.coarse(LONG_RUN)  # a long run settles close calls from other tables
        yield

    def _layers(self, packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return split_words(packed, self.model.n_visible, self.model.n_hidden)
