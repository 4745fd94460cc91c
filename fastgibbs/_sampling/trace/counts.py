"""Running means of units and of coupled pairs.

They are kept as whole counts of set bits, so they do not depend on how a run was cut.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fastgibbs._kernels.base.groups import as_words
from fastgibbs._kernels.learning.pair_counts import Pairs, add_pair_counts
from fastgibbs._models import Model, PairwiseModel, check_pairwise, matrix_of


@dataclass(frozen=True)
class Counts:
    """Of `n_states` states, how many had each unit on, and each pair, if pairs are counted.

    The first axis is the rung of a tempering ladder; it has length 1 where only one is kept.
    """

    n_states: int
    units: np.ndarray
    pairs: np.ndarray | None

    @staticmethod
    def zero(model: Model, n_rungs: int, pairs: bool) -> "Counts":
        units = np.zeros((n_rungs, model._n_bits), np.int64)
        return Counts(0, units, np.zeros((n_rungs, model._n_terms), np.int64) if pairs else None)

    def matches(self, model: Model) -> bool:
        """Say whether the arrays have the type and the shapes that this model needs."""
        return all(
            array is None or (array.dtype, array.shape) == (np.int64, (len(self.units), width))
            for array, width in ((self.units, model._n_bits), (self.pairs, model._n_terms))
        )

    def plus(self, model: Model, packed: np.ndarray, threads: int | None) -> "Counts":
        """Return new counts that include (chain, draw, byte) or (chain, draw, rung, byte) draws."""
        rows = packed.reshape(-1, len(self.units), packed.shape[-1])
        units = self.units.copy()
        pairs = None if self.pairs is None else self.pairs.copy()
        for rung in range(len(units)):
            planes = _bit_planes(rows[:, rung])[: model._n_bits]
            units[rung] += np.bitwise_count(planes).sum(axis=1, dtype=np.int64)
            if pairs is not None:
                graph = _pairs(check_pairwise(model, "pair_means"))
                heads = len(graph.first)
                cost = 1.0 + planes.shape[1] * pairs.shape[1] / heads
                add_pair_counts(
                    planes, graph, pairs[rung], items=heads, item_ns=cost, threads=threads
                )
        return Counts(self.n_states + len(rows), units, pairs)

    def unit_means(self, model: Model, rung: int) -> np.ndarray:
        on = self.units[rung]
        return (on + model._coding.low * (self.n_states - on)) / self.n_states

    def pair_means(self, model: PairwiseModel, rung: int) -> Any:
        """Return the mean products, in the shape and the form of the model's matrix."""
        assert self.pairs is not None
        matrix = matrix_of(model)
        on = self.units[rung]
        products = self.pairs[rung]
        sparse = scipy.sparse.issparse(matrix)
        if model._coding.low:  # s t = (2 x - 1) (2 y - 1)
            if sparse:
                either = np.repeat(on, np.diff(matrix.indptr)) + on[matrix.indices]
            else:
                either = np.add.outer(on, on).ravel()
            products = 4 * products - 2 * either + self.n_states
        means = products / self.n_states
        if sparse:
            return scipy.sparse.csr_array(
                (means, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True
            )
        return means.reshape(matrix.shape)


def _pairs(model: PairwiseModel) -> Pairs:
    matrix = matrix_of(model)
    if scipy.sparse.issparse(matrix):
        offsets = matrix.indptr.astype(np.int64)
        return Pairs(offsets, offsets[:-1], matrix.indices.astype(np.int64))
    n_rows, n_columns = matrix.shape
    partners = np.arange(n_columns) + model._first_column_bit
    return Pairs(np.arange(n_rows + 1) * n_columns, np.zeros(n_rows, np.int64), partners)


def _bit_planes(rows: np.ndarray) -> np.ndarray:
    """Turn (state, byte) into (unit, word), with one bit for each state."""
    columns = np.ascontiguousarray(rows.T)
    planes = np.stack([np.packbits(columns & (1 << bit), axis=1) for bit in range(8)], axis=1)
    return as_words(planes.reshape(-1, planes.shape[-1]))
