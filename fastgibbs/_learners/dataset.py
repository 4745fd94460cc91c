"""Training rows, as the kernels take them."""

import copy
from typing import Any

import numpy as np

from fastgibbs._kernels.base.bits import from_words, n_words, to_words
from fastgibbs._kernels.base.rng import make_key
from fastgibbs._kernels.learning.bernoulli import draw_bits
from fastgibbs._models import data_blocks

_BLOCK_VALUES = 2**22


class Dataset:
    """Checked rows of data: one bit a value, or float32 if some are probabilities.

    `mean` is the share of the rows in which each unit is on.
    """

    def __init__(self, data: Any, name: str, low: int, width: int | None) -> None:
        blocks = data_blocks(data, low=low, width=width, probabilities=True, name=name)
        shape = data.shape if hasattr(data, "shape") else np.shape(data)
        self.n_rows, self.width = int(shape[0]), int(shape[1])
        self.rows = np.empty((self.n_rows, n_words(self.width)), np.uint64)
        total, done = np.zeros(self.width), 0
        for block in blocks:
            if block.dtype != bool and self.is_binary:
                self._widen(done)
            if self.is_binary:
                self.rows[done : done + len(block)] = to_words(block)
                counts = np.min_scalar_type(len(block))  # narrow sums are faster
                total += block.view(np.uint8).sum(axis=0, dtype=counts)
            else:
                self.rows[done : done + len(block), : self.width] = block
                total += block.sum(axis=0, dtype=np.float64)
            done += len(block)
        self.mean = total / self.n_rows

    @property
    def is_binary(self) -> bool:
        return self.rows.dtype == np.uint64

    @property
    def base_rates(self) -> np.ndarray:
        """`mean`, kept away from 0 and 1 by one imagined row of each."""
        return (self.mean * self.n_rows + 1) / (self.n_rows + 2)

    def subset(self, indices: np.ndarray) -> "Dataset":
        """Return some of the rows."""
        part, total = copy.copy(self), np.zeros(self.width)
        part.rows, part.n_rows = self.rows[indices], len(indices)
        for block in np.array_split(part.rows, 1 + len(indices) * self.width // _BLOCK_VALUES):
            values = self.as_bits(block) if self.is_binary else block[:, : self.width]
            total += values.sum(axis=0, dtype=np.float64)
        part.mean = total / part.n_rows
        return part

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
