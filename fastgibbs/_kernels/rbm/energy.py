"""The energies of an RBM's packed states, in float64."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros, list_ones
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import from_bits, lane_sum, load, pointer, select, splat, store

_GROUP = 256  # states that pass over a panel together
_WIDTH = 16  # hidden units in a panel


class EnergyTables(NamedTuple):
    """An RBM's parameters in float64. One more visible unit, with no weights, pads lists."""

    weights: np.ndarray  # (panel, visible unit, _WIDTH)
    visible_bias: np.ndarray
    hidden_bias: np.ndarray  # padded to whole panels


def to_energy_tables(
    weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray
) -> EnergyTables:
    """Lay an RBM's parameters out for `rbm_energies`."""
    panels = aligned_zeros((-(-len(hidden_bias) // _WIDTH), len(weights) + 1, _WIDTH), np.float64)
    for p, panel in enumerate(panels):
        columns = weights[:, _WIDTH * p : _WIDTH * (p + 1)]
        panel[:-1, : columns.shape[1]] = columns
    return EnergyTables(
        panels, np.append(visible_bias, 0.0), np.append(hidden_bias, [0.0] * _WIDTH)
    )


@Parallel
def rbm_energies(
    tables: EnergyTables, v: np.ndarray, h: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Write `-v'Wh - b'v - c'h` for rows of visible and hidden words."""
    size = min(_GROUP, stop - start)
    n_visible = len(tables.visible_bias) - 1
    lists = np.empty(size * (n_visible + 4) + 8, np.int32)
    starts = np.empty(size, np.int64)
    for a in range(start, stop, _GROUP):
        b = min(a + _GROUP, stop)
        on = pointer(lists, 0)
        n = 0
        for row in range(a, b):
            starts[row - a] = first = n
            for w in range(v.shape[1]):
                n = list_ones(v[row, w], 64 * w, on, n)
            store(on, n, splat(n_visible, np.int32, 4))
            n += first - n & 3
            energy = 0.0
            for k in range(first, n):
                energy -= pointer(tables.visible_bias, on[k])[0]
                on[k] *= _WIDTH
            out[row] = energy
            on[n] = -1
            n = n + 1
        for panel in range(len(tables.weights)):
            weights = pointer(tables.weights, (panel, 0, 0))
            unit = _WIDTH * panel
            for row in range(a, b):
                fields = load(tables.hidden_bias, unit, _WIDTH)
                k = starts[row - a]
                while on[k] >= 0:
                    two = load(weights, on[k], _WIDTH) + load(weights, on[k + 1], _WIDTH)
                    fields += (
                        two + load(weights, on[k + 2], _WIDTH) + load(weights, on[k + 3], _WIDTH)
                    )
                    k += 4
                is_on = from_bits(h[row, unit >> 6] >> (unit & 63), _WIDTH)
                out[row] -= lane_sum(select(is_on, fields, 0.0))
