"""The penalized fit of a Potts model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastgibbs._learning.networks.potts.layout import BlockLayout
from fastgibbs._learning.networks.potts.table import CodeTable
from fastgibbs._learning.networks.problem import Problem


@dataclass(frozen=True, eq=False)
class PottsProblem(Problem):
    """Vectors have the type of `ridge`. Blocks keep sums of 0, unless a lasso picks the gauge."""

    table: CodeTable
    layout: BlockLayout  # type: ignore[assignment]

    @property
    def dtype(self) -> Any:
        return self.ridge.dtype

    @cached_property
    def has_lasso(self) -> bool:
        return bool(self.lasso[-1])

    def seen(self) -> float:
        seen = self.table.seen
        return float(seen[self.layout.first, self.layout.second].min(initial=seen.diagonal().min()))

    def independent(self) -> np.ndarray:
        theta = np.zeros(self.layout.size, self.dtype)
        theta[: self.layout.n_bits] = np.log(self.table.means)
        self.layout.centre_fields(theta)
        return theta

    def expected(self) -> np.ndarray:
        """Return the count of each state and each pair of states, if units were independent."""
        counts, means = np.zeros(self.layout.size, self.dtype), self.table.means
        counts[: self.layout.n_bits] = self.table.total * means
        self.layout.add_outer(counts, self.table.total / 2 * means, means)
        return counts

    def noise(self) -> np.ndarray:
        return np.sqrt(self.expected())

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        layout, result = self.layout, gradient.copy()
        layout.centre_fields(result)
        layout.add_outer(result, -result[: layout.n_bits], self.table.means)
        if not self.has_lasso:
            layout.centre_blocks(result)
        return result

    def uncentred(self, step: np.ndarray) -> np.ndarray:
        layout, result = self.layout, step.copy()
        if not self.has_lasso:
            layout.centre_blocks(result)
        result[: layout.n_bits] -= layout.product(result, self.table.means)
        layout.centre_fields(result)
        return result
