"""An RBM while it is being trained: float32 parameters that the kernels change in place."""

import numpy as np

from fastgibbs._kernels.learning.rbm_batch import MAX_ROWS, make_batch
from fastgibbs._kernels.learning.rbm_step import (
    NO_CHAINS,
    Step,
    ascend_panels,
    ascend_visible,
    make_optimizer,
)
from fastgibbs._kernels.rbm.fresh import LayerUpdate
from fastgibbs._kernels.rbm.tables import (
    Tables,
    from_panels,
    make_tables,
    refresh_coarse,
    to_panels,
)
from fastgibbs._models import RBM, RBMGradient

_TRACKING = 0.01  # the hidden offsets are a moving average over about 100 updates


class RBMLearner:
    """The compiled steps of training. Nothing is checked here.

    An update is any number of calls of `add`, for rows of data and of samples, then one `ascend`.
    Visible states are (row, word) uint64, as `to_words` makes them.
    """

    def __init__(self, model: RBM, threads: int | None, momentum: float = 0.0) -> None:
        self.n_visible, self.n_hidden = model.n_visible, model.n_hidden
        self.threads, self._momentum = threads, float(momentum)
        self.tables = make_tables(model.weights, model.visible_bias, model.hidden_bias)
        self._batch = make_batch(self.n_visible)
        self._optimizer = make_optimizer(self.tables)
        self._tracking = 0.0
        self._coarse_is_stale = True
        self._n_rows, self._chains = 0, NO_CHAINS  # in the batch
        self._has_real_rows = False  # in any update so far
        self._has_spilled = False  # whether earlier rows of this update are in the velocity

    def center(self, visible_mean: np.ndarray) -> None:
        """Take centered steps from now on, around the data's mean."""
        from scipy.special import expit

        weights, _, hidden = self.tables
        mean = self._optimizer.visible_offset
        mean[: self.n_visible] = visible_mean
        fields = np.einsum("i,pij->pj", mean, weights).ravel() + hidden.bias
        self._optimizer.hidden_offset[: self.n_hidden] = expit(fields)[: self.n_hidden]
        self._tracking = _TRACKING

    def coarse_tables(self) -> Tables:
        """Return `tables`, with its coarse weights up to date."""
        if self._coarse_is_stale:
            refresh_coarse(self.tables, self.threads)
            self._coarse_is_stale = False
        return self.tables

    def add(self, rows: np.ndarray, share: float, chains: LayerUpdate = NO_CHAINS) -> None:
        """Add ``share * v s(v)'`` for each row: 1 / count for data, and -1 / count for samples.

        `rows` is (row, word) uint64, or (row, visible unit) float32. The last rows of an update may
        be those of `chains`, whose hidden units are then drawn, under the weights before the step.
        """
        batch, is_real, done = self._batch, rows.dtype != np.uint64, 0
        while done < len(rows):
            if self._n_rows == MAX_ROWS:
                self._apply(0.0, 0.0, 0.0, keeps_velocity=True)
                self._has_spilled = True
            n = min(len(rows) - done, MAX_ROWS - self._n_rows)
            place = slice(self._n_rows, self._n_rows + n)
            held = batch.values[:, : self.n_visible] if is_real else batch.words
            held[place] = rows[done : done + n]
            batch.is_real[place], batch.shares[place] = is_real, share
            self._has_real_rows |= is_real
            is_part = chains.n_chains > n
            self._chains = chains._replace(first=done, n_chains=n) if is_part else chains
            self._n_rows, done = self._n_rows + n, done + n

    def ascend(self, rate: float, l2: float = 0.0, l1: float = 0.0) -> None:
        """Step along the gradient of what was added, less ``l2 W^2 / 2 + l1 |W|``."""
        shrink = rate * l1 / (1 - self._momentum)  # as if it had gone through the velocity
        self._apply(rate, l2, shrink, keeps_velocity=self._has_spilled or self._momentum > 0)
        self._has_spilled, self._coarse_is_stale = False, True

    def take_gradient(self) -> RBMGradient:
        """Return the gradient of what was added, in place of a step. It needs no momentum."""
        self._apply(0.0, 0.0, 0.0, keeps_velocity=True)
        self._has_spilled = False
        return RBMGradient(*(x.astype(np.float64) for x in self._unpadded(*self._optimizer[:3])))

    def _apply(self, rate: float, l2: float, shrink: float, keeps_velocity: bool) -> None:
        momentum = 1.0 if self._has_spilled else self._momentum
        step = Step(float(rate), momentum, float(l2), float(shrink), self._tracking, keeps_velocity)
        tables, optimizer, n_rows = self.tables, self._optimizer, self._n_rows
        row_ns = 5 * n_rows if self._has_real_rows else n_rows
        ascend_panels(
            tables, optimizer, self._batch, n_rows, step, self._chains,
            items=len(tables.weights), item_ns=self.n_visible * (20 + row_ns), threads=self.threads,
        )  # fmt: skip
        ascend_visible(
            tables.visible.bias, optimizer.visible_velocity, optimizer.visible_parts, *step[:2]
        )
        self._n_rows, self._chains = 0, NO_CHAINS

    def _unpadded(
        self, weights: np.ndarray, visible: np.ndarray, hidden: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n_visible, n_hidden = self.n_visible, self.n_hidden
        return from_panels(weights, n_visible, n_hidden), visible[:n_visible], hidden[:n_hidden]

    def parameters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return W, b and c in float32. They may be views, which the next step changes."""
        weights, visible, hidden = self.tables
        return self._unpadded(weights, visible.bias, hidden.bias)

    def model(self) -> RBM:
        """Return the present parameters as a model."""
        return RBM(*self.parameters())

    def weight_rms(self) -> float:
        """Return the root mean square of the weights."""
        weights = self.tables.weights  # its padding is zero
        total = np.einsum("pij,pij->", weights, weights)
        return float(np.sqrt(total / (self.n_visible * self.n_hidden)))

    def optimizer_arrays(self) -> dict[str, np.ndarray]:
        """Return what a checkpoint needs beside `model`, free of the kernels' layout."""
        o = self._optimizer
        weights, visible, hidden = self._unpadded(*o[:3])
        return {
            "weights_velocity": weights * (self._momentum > 0),
            "visible_velocity": visible.copy(),
            "hidden_velocity": hidden.copy(),
            "hidden_offset": o.hidden_offset[: self.n_hidden].copy(),
        }

    def restore_optimizer(self, arrays: dict[str, np.ndarray]) -> None:
        """Take `optimizer_arrays` back. Call `center` first."""
        o = self._optimizer
        o.weights_velocity[:] = to_panels(arrays["weights_velocity"])
        o.visible_velocity[: self.n_visible] = arrays["visible_velocity"]
        o.hidden_velocity[: self.n_hidden] = arrays["hidden_velocity"]
        o.hidden_offset[: self.n_hidden] = arrays["hidden_offset"]
