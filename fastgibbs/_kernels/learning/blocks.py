"""Passes over the parameters of a Potts model, which lie in one vector of float32 or float64.

The vector holds a field for each bit of the one-hot coding, and then a block for each edge
(i, j) with i < j. A block is row-major, with a row for each state of i.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import helper, kernel
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import lowest_one, pointer, stack


class Blocks(NamedTuple):
    """Where the parameters lie. All arrays are int64."""

    starts: np.ndarray  # (unit + 1,): the first bit of each unit
    first: np.ndarray  # (edge,)
    second: np.ndarray  # (edge,)
    offsets: np.ndarray  # (edge + 1,): the first parameter of each block


@helper
def _block(blocks: Blocks, edge: int) -> tuple[int, int, int, int]:
    """Return the first bit and the number of states of each of an edge's two units."""
    starts = blocks.starts
    i = blocks.first[edge]
    j = blocks.second[edge]
    return starts[i], starts[i + 1] - starts[i], starts[j], starts[j + 1] - starts[j]


@kernel
def read_codes(
    words: np.ndarray, unit_of: np.ndarray, state_of: np.ndarray, codes: np.ndarray
) -> None:
    """Set `codes`, (unit, row), from (row, word) one-hot bits. A unit with no bit on is skipped."""
    for row in range(len(words)):
        for w in range(words.shape[1]):
            word = words[row, w]
            while word:
                bit = 64 * w + lowest_one(word)
                codes[unit_of[bit], row] = state_of[bit]
                word &= word - np.uint64(1)


@Parallel
def count_pairs(
    blocks: Blocks, codes: np.ndarray, counts: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    """Set each block of `sums` to the total count of the rows that show each pair of states."""
    cells = np.empty(256 * 256)
    for edge in range(start, stop):
        _, n_rows, _, n_columns = _block(blocks, edge)
        a, b = pointer(codes, (blocks.first[edge], 0)), pointer(codes, (blocks.second[edge], 0))
        cell = pointer(cells, 0)
        block = pointer(sums, blocks.offsets[edge])
        for k in range(n_rows * n_columns):
            cell[k] = 0.0
        for r in range(len(counts)):
            cell[a[r] * n_columns + b[r]] += counts[r]
        for k in range(n_rows * n_columns):
            block[k] = cell[k]


@Parallel
def add_scores(
    blocks: Blocks, codes: np.ndarray, theta: np.ndarray, scores: np.ndarray, start: int, stop: int
) -> None:
    """Add to `scores`, (row,), the couplings of the pairs of states that each row shows."""
    for edge in range(len(blocks.first)):
        n_columns = _block(blocks, edge)[3]
        block = pointer(theta, blocks.offsets[edge])
        a, b = pointer(codes, (blocks.first[edge], 0)), pointer(codes, (blocks.second[edge], 0))
        total = pointer(scores, 0)
        for r in range(start, stop):
            total[r] += block[a[r] * n_columns + b[r]]


@Parallel
def add_outer(
    blocks: Blocks, u: np.ndarray, v: np.ndarray, theta: np.ndarray, start: int, stop: int
) -> None:
    """Add ``u v' + v u'`` to the blocks, for two vectors over the bits."""
    for edge in range(start, stop):
        i, n_rows, j, n_columns = _block(blocks, edge)
        u_j, v_j = pointer(u, j), pointer(v, j)
        for a in range(n_rows):
            row = pointer(theta, blocks.offsets[edge] + a * n_columns)
            u_a = u[i + a]
            v_a = v[i + a]
            for b in range(n_columns):
                row[b] += u_a * v_j[b] + v_a * u_j[b]


@kernel
def add_product(blocks: Blocks, theta: np.ndarray, v: np.ndarray, result: np.ndarray) -> None:
    """Add ``J v`` to `result`, where J is the symmetric matrix of the blocks."""
    for edge in range(len(blocks.first)):
        i, n_rows, j, n_columns = _block(blocks, edge)
        v_j, result_j = pointer(v, j), pointer(result, j)
        for a in range(n_rows):
            row = pointer(theta, blocks.offsets[edge] + a * n_columns)
            v_a = v[i + a]
            total = 0.0
            for b in range(n_columns):
                total += row[b] * v_j[b]
                result_j[b] += row[b] * v_a
            result[i + a] += total


@Parallel
def to_zero_sum(blocks: Blocks, theta: np.ndarray, start: int, stop: int) -> None:
    """Subtract from each block the means of its rows, and then those of its columns."""
    sums = stack(np.float64, 256)
    for edge in range(start, stop):
        _, n_rows, _, n_columns = _block(blocks, edge)
        total = 0.0
        for b in range(n_columns):
            sums[b] = 0.0
            for a in range(n_rows):
                sums[b] += theta[np.uint64(blocks.offsets[edge] + a * n_columns + b)]
            total += sums[b]
        for b in range(n_columns):
            sums[b] = (sums[b] - total / n_columns) / n_rows
        for a in range(n_rows):
            row = pointer(theta, blocks.offsets[edge] + a * n_columns)
            mean = 0.0
            for b in range(n_columns):
                mean += row[b]
            mean /= n_columns
            for b in range(n_columns):
                row[b] -= mean + sums[b]


@Parallel
def write_matrix(
    blocks: Blocks, theta: np.ndarray, matrix: np.ndarray, start: int, stop: int
) -> None:
    """Copy the blocks to both triangles of a (bit, bit) matrix."""
    for edge in range(start, stop):
        i, n_rows, j, n_columns = _block(blocks, edge)
        block = pointer(theta, blocks.offsets[edge])
        for a in range(n_rows):
            row = pointer(matrix, (i + a, j))
            for b in range(n_columns):
                row[b] = block[a * n_columns + b]
        for b in range(n_columns):
            row = pointer(matrix, (j + b, i))
            for a in range(n_rows):
                row[a] = block[a * n_columns + b]
