"""Half the sum, over rows and categorical units, of each unit's log-probability given the rest."""

import numpy as np

from fastgibbs._kernels.learning.potts_conditionals import Rows, add_conditionals
from fastgibbs._learning.networks.counting import distinct
from fastgibbs._learning.networks.potts.layout import BlockLayout
from fastgibbs._learning.networks.potts.table import CodeTable
from fastgibbs._learning.networks.stochastic import StochasticFit

_CELLS_AT_ONCE = 2**23  # a unit takes well under a second over these
_COMPLETIONS = 2**13  # a deep family has fewer copies of each row, and averages more steps


class PottsPseudolikelihood:
    """The objective of a table without missing cells."""

    def __init__(self, table: CodeTable, threads: int | None) -> None:
        rows, counts = distinct(table.on, table.counts)
        starts, step = table.coding.starts, _CELLS_AT_ONCE // table.n_units
        common = np.array([part.argmax() for part in np.split(table.means, starts[1:-1])])
        self._parts, self._threads = [], threads
        for k in range(0, len(rows), step):
            codes = np.ascontiguousarray(table.codes[:, rows[k : k + step]])
            differs = common != codes.T
            ends = np.append(0, differs.sum(axis=1).cumsum())
            bits = (codes.T + starts[:-1].astype(np.uint16))[differs]
            part = Rows(codes, counts[k : k + step] / 2, ends, bits, starts[:-1] + common)
            self._parts.append(part)

    def __call__(self, layout: BlockLayout, theta: np.ndarray) -> tuple[float, np.ndarray]:
        n, starts = layout.coding.n_units, layout.coding.starts
        offsets, values = np.full((n, n), -1), np.zeros(n)
        offsets[layout.first, layout.second] = layout.offsets[:-1]
        offsets[layout.second, layout.first] = layout.offsets[:-1]
        gradient, other = np.zeros_like(theta), np.zeros_like(theta)
        for rows in self._parts:
            cost = (len(rows.bits) + 10 * len(rows.counts)) * (2 + layout.n_bits / n / 4)
            add_conditionals(
                rows, starts, offsets, theta, values, (gradient, other),
                items=n, item_ns=cost + 6 * layout.size / n, threads=self._threads,
            )  # fmt: skip
        gradient += other
        return values.sum(), gradient


class PottsCompletion(StochasticFit):
    """Stochastic EM for the pseudolikelihood of categorical units."""

    pseudolikelihood = PottsPseudolikelihood

    def n_copies(self) -> int:
        n_rows = int(self.problem.table.incomplete.sum())
        return max(2, min(super().n_copies(), _COMPLETIONS // max(n_rows, 1)))
