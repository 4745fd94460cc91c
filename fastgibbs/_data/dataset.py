"""Training rows, as the kernels take them."""

import copy
from typing import Any

import numpy as np

from fastgibbs._kernels.base.bits import from_words, n_words, to_words
from fastgibbs._kernels.base.rng import make_key
from fastgibbs._kernels.learning.bernoulli import draw_bits
from fastgibbs._models import Coding, Model, data_blocks, low_value, n_visible
from fastgibbs._models.data import check_row_weights
from fastgibbs._models.units import Bits

_BLOCK_VALUES = 2**22
_FULL_BATCH = 100


class Dataset:
    """Checked rows of data: one bit a value, or float32 if some are probabilities.

    With a `coding`, codes are held one-hot. `width` counts bits, `mean` is the share of the rows in
    which each bit is on, and `count` is the number of observations that the rows stand for.
    """

    weights: np.ndarray | None = None
    labels: list[list[Any]] | None = None  # what each column's codes stand for

    def __init__(
        self, data: Any, name: str, low: int, width: int | None, coding: Coding | None = None
    ) -> None:
        blocks = data_blocks(
            data, low=low, width=width, probabilities=True, coding=coding, name=name
        )
        shape = data.shape if hasattr(data, "shape") else np.shape(data)
        self.n_rows, self.n_columns = int(shape[0]), int(shape[1])
        self.coding, self._low = coding or Bits(self.n_columns), low
        self.width = self.coding.bits_in(self.n_columns)
        self.rows = np.empty((self.n_rows, n_words(self.width)), np.uint64)
        total, done = np.zeros(self.width), 0
        for block in blocks:
            if block.dtype != bool and self.is_binary:
                self._widen(done)
            if self.is_binary:
                self.rows[done : done + len(block)] = to_words(
                    self.coding.check_allowed(block, name)
                )
                counts = np.min_scalar_type(len(block))  # narrow sums are faster
                total += block.view(np.uint8).sum(axis=0, dtype=counts)
            else:
                self.rows[done : done + len(block), : self.width] = block
                total += block.sum(axis=0, dtype=np.float64)
            done += len(block)
        self.count: float = self.n_rows
        self.mean = total / self.n_rows

    @classmethod
    def of(cls, model: Model, data: Any, name: str) -> "Dataset":
        """Return rows that give the model's visible units in its own values."""
        return cls(data, name, low_value(model), n_visible(model), model._coding)

    def alike(self, data: Any, name: str) -> "Dataset":
        """Return other rows, which must have the same columns and values."""
        return Dataset(data, name, self._low, self.n_columns, self.coding)

    @property
    def is_binary(self) -> bool:
        return self.rows.dtype == np.uint64

    @property
    def base_rates(self) -> np.ndarray:
        """`mean`, kept away from 0 and 1 by one imagined row of each value."""
        coding = self.coding
        n_values = 2 if coding.is_binary else coding.spread(coding.n_states)
        return (self.mean * self.count + 1) / (self.count + n_values)

    @property
    def epoch_size(self) -> int:
        """The rows that an epoch draws. A few heavy rows still fill a batch."""
        return max(self.n_rows, min(_FULL_BATCH, round(self.count)))

    def weighted(self, row_weights: Any) -> "Dataset":
        """Return the rows that have a weight, each standing for so many observations."""
        if row_weights is None:
            return self
        whole = copy.copy(self)
        whole.weights = check_row_weights(row_weights, self.n_rows)
        if not whole.weights.any():
            raise ValueError("row_weights are all 0; some row needs a weight")
        return whole.subset(np.flatnonzero(whole.weights))

    def pick(self, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the rows at some of an epoch's `epoch_size` places.

        This is systematic resampling: a row gets its share of the places on average, and always to
        within one. So a plain mean over a batch is an unbiased estimate of the weighted mean.
        """
        if self.weights is None:
            return places
        points = (places + rng.random()) * (self.count / self.epoch_size)
        return np.searchsorted(np.cumsum(self.weights)[:-1], points, side="right")

    def subset(self, indices: np.ndarray) -> "Dataset":
        """Return some of the rows."""
        part, total = copy.copy(self), np.zeros(self.width)
        part.rows, part.n_rows, part.count = self.rows[indices], len(indices), len(indices)
        if self.weights is not None:
            part.weights = self.weights[indices]
            part.count = float(part.weights.sum())
        for some in np.array_split(indices, 1 + len(indices) * self.width // _BLOCK_VALUES):
            block = self.rows[some]
            values = self.as_bits(block) if self.is_binary else block[:, : self.width]
            if self.weights is None:
                total += values.sum(axis=0, dtype=np.float64)
            else:
                total += np.einsum("r,ri->i", self.weights[some], values)
        part.mean = total / part.count
        return part

    def of_words(self, words: np.ndarray) -> "Dataset":
        """Return drawn rows as rows of their own, which count once each."""
        drawn = copy.copy(self)
        drawn.rows, drawn.weights = words, None
        return drawn.subset(np.arange(len(words)))

    def _widen(self, n_done: int) -> None:
        words, self.rows = self.rows, np.zeros((self.n_rows, -(-self.width // 16) * 16), np.float32)
        self.rows[:n_done, : self.width] = from_words(words[:n_done], self.width)

    def draw(self, order: np.ndarray, seed: int, epoch: int, threads: int | None) -> np.ndarray:
        """Return the rows listed in `order` as words, with new bits for each epoch."""
        if self.is_binary:
            return self.rows.take(order, axis=0)
        words = np.empty((len(order), n_words(self.width)), np.uint64)
        draw_bits(
            self.rows, order, make_key(seed).words, epoch, words,
            items=len(order), item_ns=100 + self.width / 2, threads=threads,
        )  # fmt: skip
        return words

    def as_bits(self, words: np.ndarray) -> np.ndarray:
        """Return drawn rows as (row, unit) bools."""
        return from_words(words, self.width)

    def draw_once(self, seed: int) -> np.ndarray:
        """Return all rows as words, in their own order."""
        return self.draw(np.arange(self.n_rows), seed, 0, 1)
