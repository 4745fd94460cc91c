"""Which kernel serves a model and a sampler. The choice never depends on threads or on history."""

import numpy as np

from fastgibbs._chains.engine import Engine
from fastgibbs._chains.graphs import graph_of
from fastgibbs._chains.rbm_engine import RBMEngine, rbm_packed_energy
from fastgibbs._chains.scan_engine import ScanEngine
from fastgibbs._chains.scan_engines import SCAN_ENGINES
from fastgibbs._kernels.base.groups import to_groups
from fastgibbs._kernels.sites.energy import graph_energies
from fastgibbs._models import RBM, Model
from fastgibbs._samplers import BlockGibbs, Sampler

_USUAL_FLIPS = 0.3  # the share of updates that are taken to change their unit
_FROZEN_NS = 7.0  # the most that an update may take when none does; cached fields always pass


def _runs_in_layers(model: Model, sampler: Sampler) -> bool:
    return isinstance(model, RBM) and isinstance(sampler, BlockGibbs)


def _scan_engines(model: Model, sampler: Sampler) -> dict[str, type[ScanEngine]]:
    """Return the single-site engines that are right for a model, whatever their speed."""
    _, stats = graph_of(model)
    return {kind.name: kind for kind in SCAN_ENGINES if kind.suits(model.n_units, stats, sampler)}


def kernel_names(model: Model, sampler: Sampler) -> list[str]:
    """Name every kernel that a model of this kind could take, at any size."""
    return (
        [RBMEngine.name] if _runs_in_layers(model, sampler) else list(_scan_engines(model, sampler))
    )


def choose_engine(
    model: Model, sampler: Sampler, total: int, kernel: str | None = None
) -> type[Engine]:
    """Return the fastest engine for a run of `total` chains, or the one named `kernel`."""
    if _runs_in_layers(model, sampler):
        return RBMEngine
    kinds, (_, stats) = _scan_engines(model, sampler), graph_of(model)

    def update_ns(kind: type[ScanEngine], flips: float) -> float:
        n_groups, size = -(-total // kind.group_size), min(total, kind.group_size)
        return n_groups * kind.step_ns(model.n_units, stats, size, flips) / total

    if kernel is not None:
        return kinds[kernel]
    # Beta may change in mid-run, so the choice must also serve chains that hardly move.
    never_slow = (kind for kind in kinds.values() if update_ns(kind, 0.0) <= _FROZEN_NS)
    return min(never_slow, key=lambda kind: update_ns(kind, _USUAL_FLIPS))


def _pairwise_energy(model: Model, packed: np.ndarray, threads: int | None) -> np.ndarray:
    graph, _ = graph_of(model)
    energies = graph_energies(graph, to_groups(packed, 64), len(packed), threads)
    return energies + getattr(model, "offset", 0.0)


def packed_energy(model: Model, packed: np.ndarray, threads: int | None = None) -> np.ndarray:
    """Return the float64 energies of (..., byte) packed states."""
    rows = packed.reshape(-1, packed.shape[-1])
    energies = np.empty(len(rows))
    at_once = 64 * max(4, 2**16 // model.n_units)
    for start in range(0, len(rows), at_once):
        block = slice(start, start + at_once)
        if isinstance(model, RBM):
            energies[block] = rbm_packed_energy(model, rows[block], threads)
        else:
            energies[block] = _pairwise_energy(model, rows[block], threads)
    return energies.reshape(packed.shape[:-1])
