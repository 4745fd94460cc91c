"""The factorized posterior of a deep Boltzmann machine's hidden layers. Nothing is checked here."""

import numpy as np

from fastgibbs._chains.engines.rbm_chains import RBMWeights
from fastgibbs._kernels.base.bits import aligned_zeros
from fastgibbs._kernels.learning.layer_means import MAX_ROWS, Side, solve_rows, transpose_panels


class LayerMeans:
    """Mean field on an RBM's weights, given the first `n_given` of its visible units.

    After `solve`, the attributes `even` and `odd` hold the rows' means and fields.
    """

    max_rows = MAX_ROWS

    def __init__(self, rbm: RBMWeights, n_given: int) -> None:
        weights, visible, hidden = rbm.tables
        self._n_given = n_given
        self._threads = rbm.threads
        turned = aligned_zeros((len(visible.bias) // 64, len(hidden.bias), 64), np.float32)
        self.even = _make_side(turned, visible.bias, n_given, rbm.n_visible)
        self.odd = _make_side(weights, hidden.bias, 0, rbm.n_hidden)
        self._n_free_panels = len(turned) - self.even.first_panel

    def refresh(self) -> None:
        """Take the present weights, which a learner changes in place."""
        transpose_panels(
            self.odd.weights, self.even,
            items=self._n_free_panels, item_ns=30 * len(self.odd.bias), threads=self._threads,
        )  # fmt: skip

    def solve(self, rows: np.ndarray, guess: np.ndarray, tolerance: float, n_sweeps: int) -> None:
        """Run at most `max_rows` rows, from a guess at the even side's means, padded like it."""
        self.even.means[: len(rows), : self._n_given] = rows
        row_ns = 100 + min(n_sweeps, 30) * self._n_free_panels * len(self.odd.bias)
        solve_rows(
            self.even, self.odd, guess * self.even.is_free, tolerance, n_sweeps,
            items=len(rows), item_ns=row_ns, threads=self._threads,
        )  # fmt: skip


def _make_side(weights: np.ndarray, bias: np.ndarray, n_given: int, n_units: int) -> Side:
    is_free = aligned_zeros(bias.shape, np.float32)
    n_panels = len(weights)
    is_free[n_given:n_units] = 1
    means, counted, changes = aligned_zeros((3, MAX_ROWS, len(bias)), np.float32)
    fields = aligned_zeros((n_panels, MAX_ROWS, 64), np.float32)
    moved = np.zeros((n_panels, MAX_ROWS), np.uint64)
    return Side(weights, bias, is_free, n_given // 64, means, counted, changes, fields, moved)
