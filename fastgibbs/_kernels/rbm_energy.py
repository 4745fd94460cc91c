"""The energies of an RBM's packed states, in float64."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.bits import aligned_zeros, list_ones, n_words
from fastgibbs._kernels.threads import Parallel
from fastgibbs._kernels.vectors import from_bits, lane_sum, load, pointer, select

_GROUP = 256  # states that pass over a panel together


class EnergyTables(NamedTuple):
    """An RBM's parameters in float64, in panels of 32 hidden units."""

    weights: np.ndarray  # (panel, visible unit, 32)
    visible_bias: np.ndarray
    hidden_bias: np.ndarray  # padded to whole panels


def to_energy_tables(
    weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray
) -> EnergyTables:
    """Lay an RBM's parameters out for `rbm_energies`."""
    panels = aligned_zeros((n_words(2 * len(hidden_bias)), len(weights), 32), np.float64)
    for p, panel in enumerate(panels):
        columns = weights[:, 32 * p : 32 * p + 32]
        panel[:, : columns.shape[1]] = columns
    return EnergyTables(panels, visible_bias.copy(), np.pad(hidden_bias, (0, 31)))


@Parallel
def rbm_energies(
    tables: EnergyTables, v: np.ndarray, h: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Write `-v'Wh - b'v - c'h` for rows of visible and hidden words."""
    size = min(_GROUP, stop - start)
    lists, ends = (
        np.empty(size * len(tables.visible_bias) + 8, np.int32),
        np.zeros(size + 1, np.int64),
    )
    for a in range(start, stop, _GROUP):
        b, on = min(a + _GROUP, stop), pointer(lists, 0)
        for row in range(a, b):
            n = ends[row - a]
            for w in range(v.shape[1]):
                n = list_ones(v[row, w], 64 * w, on, n)
            ends[row - a + 1] = n
            energy = 0.0
            for k in range(ends[row - a], n):
                energy -= pointer(tables.visible_bias, on[k])[0]
            out[row] = energy
        for panel in range(len(tables.weights)):
            weights = pointer(tables.weights, (panel, 0, 0))
            for row in range(a, b):
                fields = load(tables.hidden_bias, 32 * panel, 32)
                for k in range(ends[row - a], ends[row - a + 1]):
                    fields += load(weights, 32 * on[k], 32)
                is_on = from_bits(h[row, panel >> 1] >> 32 * (panel & 1), 32)
                out[row] -= lane_sum(select(is_on, fields, 0.0))
