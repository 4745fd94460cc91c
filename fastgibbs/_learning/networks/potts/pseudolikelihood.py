"""Half the sum, over rows and categorical units, of each unit's log-probability given the rest."""

import numpy as np

from fastgibbs._kernels.learning.potts_conditionals import Rows, add_conditionals
from fastgibbs._learning.networks.index import BlockIndex
from fastgibbs._learning.networks.problem import Residuals
from fastgibbs._learning.networks.rows import CountedRows

_CELLS_AT_ONCE = 2**23  # a unit takes well under a second over these


class PottsPseudolikelihood:
    """The objective of rows without missing cells."""

    def __init__(self, rows: CountedRows, threads: int | None) -> None:
        first_bits = rows.coding.starts[:-1]
        commonest = np.array([means.argmax() for means in np.split(rows.means, first_bits[1:])])
        distinct = rows.distinct()
        self._threads = threads
        self._parts = []
        step = _CELLS_AT_ONCE // rows.coding.n_units
        for start in range(0, len(distinct), step):
            part = distinct.take(slice(start, start + step))
            differs = commonest != part.codes.T
            ends = np.append(0, differs.sum(axis=1).cumsum())
            bits = (part.codes.T + first_bits.astype(np.uint16))[differs]
            self._parts.append(
                Rows(part.codes, part.counts / 2, ends, bits, first_bits + commonest)
            )

    def __call__(self, index: BlockIndex, theta: np.ndarray) -> tuple[float, np.ndarray]:
        n = index.n_units
        offsets = np.full((n, n), -1)
        offsets[index.first, index.second] = index.offsets[:-1]
        offsets[index.second, index.first] = index.offsets[:-1]
        values = np.zeros(n)
        # Each of an edge's two units writes its share of the gradient to a vector of its own.
        gradient = np.zeros_like(theta)
        other = np.zeros_like(theta)
        for rows in self._parts:
            cost = (len(rows.bits) + 10 * len(rows.counts)) * (2 + index.n_bits / n / 4)
            add_conditionals(
                rows, index.coding.starts, offsets, theta, values, (gradient, other),
                items=n, item_ns=cost + 6 * index.size / n, threads=self._threads,
            )  # fmt: skip
        gradient += other
        return values.sum(), gradient


def softmax_residuals(index: BlockIndex, theta: np.ndarray) -> Residuals:
    """Return the part of the sandwich that each unit's own regression gives."""
    coding = index.coding
    couplings, field = index.split(theta)
    regressions = []  # each unit's parameters, with the unit's own bit and the other bit of each
    for unit in range(coding.n_units):
        is_first = coding.unit_of[index.i] == unit
        parameters = np.flatnonzero(is_first | (coding.unit_of[index.j] == unit))
        own = np.where(is_first, index.i, index.j)[parameters]
        regressions.append((parameters, own, index.i[parameters] + index.j[parameters] - own))

    def residuals(x: np.ndarray, counts: np.ndarray, slope: np.ndarray | None) -> np.ndarray:
        p = coding.softmax(x.T @ couplings + field)[0].T
        if slope is None:
            return (x - p) / 2
        for parameters, own, others in regressions:
            inputs = np.where((own == others)[:, None], 1.0, x[others]) * np.sqrt(counts / 2)
            design = inputs * p[own]
            curvature = (design @ inputs.T) * (own == own[:, None]) - design @ design.T
            slope[np.ix_(parameters, parameters)] += curvature
        return (x - p) / 2

    return residuals
