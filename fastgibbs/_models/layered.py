"""The matrix of a deep Boltzmann machine: dense blocks between neighbouring layers.

The layers are read from the entries that are stored, so a model stays layered through files,
pickles and the constructor.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import Matrix, index_type, own_matrix, own_vector


def layered_parts(weights: Any, biases: Any) -> tuple[Matrix, np.ndarray, int]:
    """Check the arguments of `BoltzmannMachine.layered`. Return W, b and the hidden count."""
    if not isinstance(weights, Iterable) or getattr(weights, "ndim", 3) == 2:
        raise TypeError("weights must list one matrix for each two neighbouring layers: [W1, W2]")
    blocks = [own_matrix(w, f"weights[{k}]", "(lower, upper)") for k, w in enumerate(weights)]
    if not blocks:
        raise ValueError("weights is empty; list at least one matrix")
    for k, (lower, upper) in enumerate(pairwise(blocks)):
        if lower.shape[1] != len(upper):
            raise ValueError(
                f"weights[{k + 1}] must have {lower.shape[1]} rows, one for each column of "
                f"weights[{k}], got shape {upper.shape}"
            )
    sizes = [len(blocks[0]), *(block.shape[1] for block in blocks)]
    if not isinstance(biases, Iterable | None):
        raise TypeError(f"biases must list one vector for each layer, got {biases!r}")
    biases = [None] * len(sizes) if biases is None else list(biases)
    if len(biases) != len(sizes):
        raise ValueError(
            f"biases must list {len(sizes)} vectors, one for each layer from the visible one up, "
            f"got {len(biases)}"
        )
    vectors = [own_vector(biases[k], f"biases[{k}]", size) for k, size in enumerate(sizes)]
    entries = [
        np.hstack([below.T for below in blocks[max(k - 1, 0) : k]] + blocks[k : k + 1]).ravel()
        for k in range(len(sizes))
    ]
    matrix = sparse.csr_array((np.concatenate(entries), *_pattern(sizes)), shape=(sum(sizes),) * 2)
    return matrix, np.concatenate(vectors), sum(sizes[1:])


def units_of(sizes: Sequence[int]) -> list[np.ndarray]:
    """Return the numbers of each layer's units."""
    return np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])


def _neighbours(sizes: Sequence[int]) -> list[np.ndarray]:
    units = units_of(sizes)
    return [
        np.concatenate(units[max(k - 1, 0) : k] + units[k + 1 : k + 2]) for k in range(len(units))
    ]


def _pattern(sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the `indices` and `indptr` of a layered matrix."""
    rows = _neighbours(sizes)
    starts = np.cumsum([0, *np.repeat([len(row) for row in rows], sizes)])
    index = index_type(starts[-1])
    columns: list[np.ndarray] = [
        np.tile(row.astype(index), n) for row, n in zip(rows, sizes, strict=True)
    ]
    return np.concatenate(columns), starts.astype(index)


def find_layers(matrix: Matrix, n_visible: int, at_most: int) -> list[int] | None:
    """Return the sizes of the layers, if the matrix is layered and has `at_most` of them."""
    if not sparse.issparse(matrix) or n_visible == matrix.shape[0]:
        return None
    sizes = [0, n_visible]
    starts = matrix.indptr
    while (total := sum(sizes)) < matrix.shape[0] and len(sizes) <= at_most and sizes[-1] > 0:
        sizes.append(int(starts[total] - starts[total - 1]) - sizes[-2])
    sizes = sizes[1:]
    n_edges = sum(lower * upper for lower, upper in pairwise(sizes))
    if total != matrix.shape[0] or 2 * n_edges != matrix.nnz:
        return None
    return sizes if all(map(np.array_equal, _pattern(sizes), (matrix.indices, starts))) else None


def blocks_of(matrix: Matrix, sizes: Sequence[int]) -> list[np.ndarray]:
    """Return views of a layered matrix's (lower, upper) blocks."""
    rows = np.split(matrix.data, matrix.indptr[np.cumsum(sizes)[:-1]])
    return [rows[k].reshape(sizes[k], -1)[:, -sizes[k + 1] :] for k in range(len(sizes) - 1)]
