"""The engine for block Gibbs on an RBM."""

from weakref import WeakKeyDictionary

import numpy as np

from fastgibbs._chains.engine import Engine
from fastgibbs._kernels.base.bits import n_words, split_words, to_packed
from fastgibbs._kernels.base.rng import RandomKey
from fastgibbs._kernels.rbm.energy import EnergyTables, rbm_energies, to_energy_tables
from fastgibbs._kernels.rbm.sweep import make_state, run_sweeps, sweep_ns
from fastgibbs._kernels.rbm.tables import largest_field, make_tables, refresh_coarse, with_residuals
from fastgibbs._models import RBM
from fastgibbs._samplers import Sampler

_ROUNDING = 5 * 2.0**-24  # of the weights and of the float32 operations on their sum
_LONG_RUN = 8192  # sweeps of a chain, from which on residuals repay their making


class RBMEngine(Engine):
    """Block Gibbs on rows of bits, with each chain's fields cached in integers."""

    name = "rbm"
    model: RBM

    def __init__(
        self, model: RBM, sampler: Sampler, n_chains: int, key: RandomKey, threads: int | None
    ) -> None:
        super().__init__(model, sampler, n_chains, key, threads)
        self.tables = make_tables(model.weights, model.visible_bias, model.hidden_bias)
        refresh_coarse(self.tables, threads)
        self.state = make_state(n_chains, model.n_visible, model.n_hidden)
        self.sweep_ns = sweep_ns(self.tables, n_chains)
        self.field_error = _ROUNDING * largest_field(self.tables)
        self._no_draws = np.empty((n_chains, 1, 0), np.uint64)
        self._sweeps_to_long_run = _LONG_RUN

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
        self._sweep(first_step, n_steps // self.model.n_units, self._no_draws)

    def record(self, first_step: int, n_draws: int, thin: int) -> np.ndarray:
        draws = np.empty((self.n_chains, n_draws, n_words(self.model.n_units)), np.uint64)
        self._sweep(first_step, thin, draws)
        return to_packed(draws, self.model.n_units)

    def energies(self) -> np.ndarray:
        return rbm_packed_energy(self.model, self.packed(), self.threads)

    def prepare(self, n_sweeps: int) -> None:
        """Count the sweeps that are about to run, and add the residuals once the run is long."""
        self._sweeps_to_long_run -= n_sweeps * self.n_chains
        if self._sweeps_to_long_run <= 0 and not len(self.tables.hidden.residuals):
            self.tables = with_residuals(self.tables)

    def _layers(self, packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return split_words(packed, self.model.n_visible, self.model.n_hidden)

    def _sweep(self, first_step: int, thin: int, draws: np.ndarray) -> None:
        self.prepare(thin * draws.shape[1])
        run_sweeps(
            self.tables,
            self.state,
            self.key,
            first_step // self.model.n_units,
            False,
            thin,
            draws,
            items=self.n_chains,
            item_ns=1 + thin * draws.shape[1] * self.sweep_ns / self.n_chains,
            threads=self.threads,
        )


_energy_tables: WeakKeyDictionary[RBM, EnergyTables] = WeakKeyDictionary()


def rbm_packed_energy(model: RBM, packed: np.ndarray, threads: int | None) -> np.ndarray:
    """Return the float64 energies of (row, byte) packed states."""
    if model not in _energy_tables:
        _energy_tables[model] = to_energy_tables(
            model.weights, model.visible_bias, model.hidden_bias
        )
    visible, hidden = split_words(packed, model.n_visible, model.n_hidden)
    energies = np.empty(len(packed))
    rbm_energies(
        _energy_tables[model],
        visible,
        hidden,
        energies,
        items=len(packed),
        item_ns=100 + 0.05 * model.weights.size,
        threads=threads,
    )
    return energies
