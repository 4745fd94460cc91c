"""Which kernel serves a model and a sampler. The choice never depends on threads or on history."""

import numpy as np

from fastgibbs._chains.engine import Engine
from fastgibbs._chains.rbm_engine import RBMEngine, rbm_packed_energy
from fastgibbs._models import RBM, Model
from fastgibbs._samplers import BlockGibbs, Sampler


def _candidates(model: Model, sampler: Sampler) -> list[type[Engine]]:
    """Return the engines that are right for a model and a sampler, whatever their speed."""
    return [RBMEngine] if isinstance(model, RBM) and isinstance(sampler, BlockGibbs) else []


def kernel_names(model: Model, sampler: Sampler) -> list[str]:
    """Name every kernel that a model of this kind could take, at any size."""
    return [engine.name for engine in _candidates(model, sampler)]


def choose_engine(
    model: Model, sampler: Sampler, total: int, kernel: str | None = None
) -> type[Engine]:
    """Return the fastest engine for a run of `total` chains, or the one named `kernel`."""
    candidates = _candidates(model, sampler)
    if kernel is not None:
        return next(engine for engine in candidates if engine.name == kernel)
    return candidates[0]


def packed_energy(model: Model, packed: np.ndarray, threads: int | None = None) -> np.ndarray:
    """Return the float64 energies of (..., byte) packed states."""
    assert isinstance(model, RBM)
    rows = packed.reshape(-1, packed.shape[-1])
    energies = np.empty(len(rows))
    at_once = max(256, 2**22 // model.n_units)
    for start in range(0, len(rows), at_once):
        block = slice(start, start + at_once)
        energies[block] = rbm_packed_energy(model, rows[block], threads)
    return energies.reshape(packed.shape[:-1])
