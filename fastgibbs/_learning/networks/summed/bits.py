"""Sums over the missing cells of binary units, by a kernel that keeps no list of states."""

import numpy as np

from fastgibbs._kernels.learning.completions import Cases, sum_completions
from fastgibbs._learning.networks.counting import unpacked
from fastgibbs._learning.networks.index import PairIndex
from fastgibbs._learning.networks.rows import CountedRows
from fastgibbs._learning.networks.summed.completions import MAX_LOG2_TERMS, Completions
from fastgibbs._models.units.coding import count_bits


class BitCompletions(Completions[PairIndex]):
    """A term is a state. Threads share out the models."""

    def __init__(self, index: PairIndex, rows: CountedRows, threads: int | None) -> None:
        on = unpacked(rows.on, index.n_units)
        missing = unpacked(rows.missing, index.n_units)
        missing_then_on = np.argsort(2 - 2 * missing - on, axis=1, kind="stable").astype(np.int32)
        n_missing = count_bits(rows.missing)
        n_listed = n_missing + count_bits(rows.on)
        self._cases = Cases(missing_then_on, n_missing, n_listed, rows.counts)
        self._model_ns = float((2.0**n_missing + 2 * n_listed**2 + 100).sum())
        self._index = index
        self._threads = threads

    @staticmethod
    def n_terms(index: PairIndex, rows: CountedRows) -> float:
        return float(np.exp2(count_bits(rows.missing).clip(max=MAX_LOG2_TERMS)).sum())

    def sums(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        index = self._index
        models = index.square(thetas)
        logs = np.empty((len(models), len(self._cases.counts)))
        pairs = np.zeros(models.shape)
        sum_completions(
            models, self._cases, logs, pairs,
            items=len(models), item_ns=self._model_ns, threads=self._threads,
        )  # fmt: skip
        return logs, index.flat(pairs) + index.is_edge * index.flat(pairs.mT)
