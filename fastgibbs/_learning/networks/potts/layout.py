"""Where the fields and the blocks of couplings stand in one flat vector."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._kernels.learning import blocks as kernels
from fastgibbs._models import BoltzmannMachine, Coding, Potts
from fastgibbs._models.arrays import freeze


class BlockLayout:
    """A field for each bit, and then a row-major block for each edge. It serves as a `Layout`.

    No array here has a number for each parameter until `is_edge`, `i` or `j` is read.
    """

    def __init__(self, coding: Coding, allowed: np.ndarray, threads: int | None) -> None:
        self.coding, self.n_bits, self._threads = coding, coding.n_bits, threads
        self.first, self.second = map(np.ascontiguousarray, np.nonzero(np.triu(allowed, 1)))
        self.sizes = coding.n_states[self.first] * coding.n_states[self.second]
        self.offsets = self.n_bits + np.append(0, self.sizes.cumsum())
        self.size = int(self.offsets[-1])
        self.blocks = kernels.Blocks(coding.starts, self.first, self.second, self.offsets)

    @cached_property
    def is_edge(self) -> np.ndarray:
        return np.arange(self.size) >= self.n_bits

    @cached_property
    def _bits(self) -> tuple[np.ndarray, np.ndarray]:
        edge, fields = np.repeat(np.arange(len(self.sizes)), self.sizes), np.arange(self.n_bits)
        within = np.arange(self.n_bits, self.size) - self.offsets[edge]
        a, b = np.divmod(within, self.coding.n_states[self.second[edge]])
        i, j = self.coding.starts[self.first[edge]] + a, self.coding.starts[self.second[edge]] + b
        return np.append(fields, i), np.append(fields, j)

    @property
    def i(self) -> np.ndarray:
        """The first of the two bits that each parameter multiplies."""
        return self._bits[0]

    @property
    def j(self) -> np.ndarray:
        """The second; that of a field is the first."""
        return self._bits[1]

    def fill(self, for_units: np.ndarray, for_edges: np.ndarray, dtype: Any) -> np.ndarray:
        """Return a vector that repeats a value for each unit, and one for each edge."""
        values = np.append(for_units, for_edges).astype(dtype)
        return np.repeat(values, np.append(self.coding.n_states, self.sizes))

    def _on_blocks(self, kernel: Any, *arguments: Any, extra_ns: float = 0.0) -> None:
        n_edges = len(self.sizes)
        cost = self.size / max(1, n_edges) + extra_ns
        kernel(self.blocks, *arguments, items=n_edges, item_ns=cost, threads=self._threads)

    def sums(self, codes: np.ndarray, counts: np.ndarray, dtype: Any) -> np.ndarray:
        """Return the total count of the (unit, row) codes that show each state, and each pair."""
        sums = np.empty(self.size, dtype)
        columns = zip(codes, self.coding.n_states, strict=True)
        sums[: self.n_bits] = np.concatenate([np.bincount(c, counts, q) for c, q in columns])
        self._on_blocks(kernels.count_pairs, codes, counts, sums, extra_ns=len(counts))
        return sums

    def scores(self, theta: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return minus the energy of each row of (unit, row) codes."""
        scores = theta[self.coding.starts[:-1, None] + codes].sum(axis=0, dtype=np.float64)
        kernels.add_scores(
            self.blocks, codes, theta, scores,
            items=len(scores), item_ns=len(self.sizes) + 1, threads=self._threads,
        )  # fmt: skip
        return scores

    def add_outer(self, theta: np.ndarray, u: np.ndarray, v: np.ndarray) -> None:
        """Add ``u v' + v u'`` to the blocks."""
        self._on_blocks(kernels.add_outer, u.astype(theta.dtype), v.astype(theta.dtype), theta)

    def product(self, theta: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return ``J v``."""
        result = np.zeros(self.n_bits)
        kernels.add_product(self.blocks, theta, v, result)
        return result

    def centre_fields(self, theta: np.ndarray) -> None:
        """Give each unit's fields a sum of 0."""
        fields, coding = theta[: self.n_bits], self.coding
        fields -= coding.spread(np.add.reduceat(fields, coding.starts[:-1]) / coding.n_states)

    def centre_blocks(self, theta: np.ndarray) -> None:
        """Give each row and column of each block a sum of 0."""
        self._on_blocks(kernels.to_zero_sum, theta)

    def zero_sum_basis(self) -> sparse.csr_array:
        """Return orthonormal columns that span the parameters with such sums."""
        from scipy.linalg import helmert

        bases = [helmert(q).T for q in self.coding.n_states]
        pairs = [np.kron(bases[i], bases[j]) for i, j in zip(self.first, self.second, strict=True)]
        return sparse.csr_array(sparse.block_diag([*bases, *pairs]))

    def split(
        self, values: np.ndarray, out: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the float64 matrix of couplings, and the fields."""
        matrix = np.zeros((self.n_bits, self.n_bits)) if out is None else out
        self._on_blocks(kernels.write_matrix, values, matrix)
        return matrix, values[: self.n_bits].astype(np.float64)

    def model(self, values: np.ndarray) -> Potts:
        """Return the model with these parameters."""
        matrix, field = self.split(values)
        return Potts._of(BoltzmannMachine._of(freeze(matrix), field, 0.0), self.coding)
