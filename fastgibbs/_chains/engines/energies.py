"""The float64 energies of packed states."""

from weakref import WeakKeyDictionary

import numpy as np

from fastgibbs._chains.engines.graphs import graph_of
from fastgibbs._kernels.base.bits import split_words
from fastgibbs._kernels.base.groups import as_words, to_groups
from fastgibbs._kernels.rbm.energy import EnergyTables, rbm_energies, to_energy_tables
from fastgibbs._kernels.sites.energy import graph_energies, one_hot_energies
from fastgibbs._models import RBM, Model

_tables: WeakKeyDictionary[RBM, EnergyTables] = WeakKeyDictionary()


def packed_energy(model: Model, packed: np.ndarray, threads: int | None = None) -> np.ndarray:
    """Return the energies of (..., byte) packed states."""
    rows = packed.reshape(-1, packed.shape[-1])
    energies = np.empty(len(rows))
    at_once, binary = 64 * max(4, 2**16 // model.n_units), model._over_bits
    for start in range(0, len(rows), at_once):
        some, out = rows[start : start + at_once], energies[start : start + at_once]
        if isinstance(binary, RBM):
            _layered_energy(binary, some, out, threads)
            continue
        graph = graph_of(model)[0]
        if graph.dense and model._n_bits > 3 * model.n_units:
            _one_hot_energy(model, some, out, threads)
        else:
            out[:] = graph_energies(graph, to_groups(some, 64), len(some), threads)
        out += model._pairwise()[2]
    return energies.reshape(packed.shape[:-1])


def _one_hot_energy(model: Model, packed: np.ndarray, out: np.ndarray, threads: int | None) -> None:
    ones = np.empty((len(packed), model.n_units + 8), np.uint32)
    one_hot_energies(
        graph_of(model)[0], as_words(packed), ones, out,
        items=-(-len(packed) // 64), item_ns=64 * (10 + model.n_units**2), threads=threads,
    )  # fmt: skip


def _layered_energy(model: RBM, packed: np.ndarray, out: np.ndarray, threads: int | None) -> None:
    if model not in _tables:
        _tables[model] = to_energy_tables(model.weights, model.visible_bias, model.hidden_bias)
    rbm_energies(
        _tables[model], *split_words(packed, model.n_visible, model.n_hidden), out,
        items=len(packed), item_ns=100 + 0.05 * model.weights.size, threads=threads,
    )  # fmt: skip
