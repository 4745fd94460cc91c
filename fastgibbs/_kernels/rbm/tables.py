"""An RBM's weights as the kernels hold them.

Units come in panels of 64, one word of state. The float32 weights have the shape
(hidden panel, visible unit, 64), so that one panel's weights are contiguous and stay in cache
while all chains pass over them. Each layer also has a coarse copy of the weights that lead into
it: integers, scaled for each unit so that any four of them add up within 16 bits. The coarse
weights into units k and k + 32 of a panel share one int32, as `SHIFT + low + 65536 * high`.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_empty, aligned_zeros, n_words

SHIFT = 8192  # keeps the lower half positive, so that it never borrows from the upper one
RESIDUAL_STEPS = 250  # in a quantum
QUANTUM, BIAS, BASE = range(3)
LARGEST = 1e30  # of any parameter, so that float32 holds their sums
_NO_RESIDUALS = np.empty((0, 0), np.int8)


class Layer(NamedTuple):
    """What it takes to draw one layer given the other. Its field is `base + beta (W x + bias)`."""

    n_units: int
    coarse: np.ndarray  # (panel, unit of the other layer, 32) int32; the last row has weight 0
    units: np.ndarray  # (3, unit) float32: the rows `QUANTUM`, `BIAS` and `BASE`
    residuals: np.ndarray  # (unit, unit of the other layer) int8; empty until `with_residuals`

    @property
    def quantum(self) -> np.ndarray:
        """The weight that 1 in `coarse` stands for."""
        return self.units[QUANTUM]

    @property
    def bias(self) -> np.ndarray:
        return self.units[BIAS]

    @property
    def base(self) -> np.ndarray:
        """The field at beta 0, which only AIS sets."""
        return self.units[BASE]


class Tables(NamedTuple):
    """An RBM for the kernels. All axes of units are padded with zeros to whole panels."""

    weights: np.ndarray  # (hidden panel, visible unit, 64) float32
    visible: Layer
    hidden: Layer


def to_panels(matrix: np.ndarray) -> np.ndarray:
    """Lay a (visible, hidden) matrix out like `Tables.weights`."""
    n_visible, n_hidden = matrix.shape
    panels = aligned_zeros((n_words(n_hidden), 64 * n_words(n_visible), 64), np.float32)
    with np.errstate(over="ignore"):
        for p, panel in enumerate(panels):
            columns = matrix[:, 64 * p : 64 * p + 64]
            panel[:n_visible, : columns.shape[1]] = columns
    return panels


def from_panels(panels: np.ndarray, n_visible: int, n_hidden: int) -> np.ndarray:
    """Undo `to_panels`."""
    return panels[:, :n_visible].transpose(1, 0, 2).reshape(n_visible, -1)[:, :n_hidden]


def weight_sums(tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of the magnitudes of each visible unit's weights, and of each hidden one's."""
    weights, visible, hidden = tables
    of_visible = np.zeros(weights.shape[1])
    of_hidden = np.empty((len(weights), 64))
    for panel, total in zip(weights, of_hidden, strict=True):
        sizes = np.abs(panel)
        of_visible += np.einsum("ij->i", sizes)
        total[:] = np.einsum("ij->j", sizes)
    return of_visible[: visible.n_units], of_hidden.ravel()[: hidden.n_units]


def make_layer(n_units: int, n_sources: int) -> Layer:
    """Return a layer without biases, whose coarse weights are yet to be made."""
    coarse = aligned_empty((n_words(n_units), 64 * n_words(n_sources) + 1, 32), np.int32)
    coarse[:, -1] = SHIFT
    return Layer(n_units, coarse, aligned_zeros((3, 64 * len(coarse)), np.float32), _NO_RESIDUALS)


def with_residuals(tables: Tables) -> Tables:
    """Add what rounding took from each weight, in a byte, with each unit's bytes side by side.

    They settle nearly all close calls from an eighth of the cache lines that the weights would
    take. That pays in a long run on fixed weights, and changes no decision.
    """

    def refined(layer: Layer, weights: np.ndarray) -> Layer:
        residuals = aligned_zeros((len(layer.quantum), layer.coarse.shape[1] - 1), np.int8)
        for panel, pairs in enumerate(layer.coarse[:, :-1]):
            units = slice(64 * panel, 64 * panel + 64)
            coarse = np.hstack([(pairs & 0xFFFF) - SHIFT, pairs >> 16]).T
            exact = weights[units] / layer.quantum[units, None].astype(np.float64)
            residuals[units] = np.rint(RESIDUAL_STEPS * (exact - coarse))
        return layer._replace(residuals=residuals)

    weights, visible, hidden = tables
    matrix = from_panels(weights, len(visible.bias), len(hidden.bias))
    return Tables(weights, refined(visible, matrix), refined(hidden, matrix.T))
