"""Sums of products of bits over (row, byte) packed rows."""

from collections.abc import Iterator

import numpy as np

from fastgibbs._kernels.base.groups import to_groups
from fastgibbs._kernels.learning.pair_counts import Pairs, add_pair_counts

BLOCK_ENTRIES = 2**20


def unpacked(packed: np.ndarray, n_bits: int) -> np.ndarray:
    """Return (..., bit) uint8 zeros and ones."""
    return np.unpackbits(packed, axis=-1, count=n_bits, bitorder="little")


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows of `width` numbers into blocks of a few megabytes."""
    step = max(1, BLOCK_ENTRIES // width)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def planes_of(packed: np.ndarray, n_bits: int) -> np.ndarray:
    """Return (bit, word) uint64, with a bit for each row."""
    return np.ascontiguousarray(to_groups(np.ascontiguousarray(packed), 64)[:, :n_bits].T)


def plane_products(planes: np.ndarray, threads: int | None) -> np.ndarray:
    """Return the symmetric matrix that counts the bits which two planes share."""
    n = len(planes)
    # The upper triangle, row by row, with the diagonal.
    pairs = Pairs(np.append(0, np.arange(n, 0, -1).cumsum()), np.arange(n), np.arange(n))
    counts = np.zeros(pairs.offsets[-1], np.int64)
    step = max(64, 2**16 // n)  # the words of all planes that stay in the second cache
    for start in range(0, planes.shape[1], step):
        part = np.ascontiguousarray(planes[:, start : start + step])
        add_pair_counts(part, pairs, counts, items=n, item_ns=part.size / 8 + n, threads=threads)
    matrix = np.zeros((n, n))
    upper = ~np.tri(n, k=-1, dtype=bool)
    matrix[upper] = counts
    matrix.T[upper] = counts
    return matrix


def pair_sums(
    packed: np.ndarray, n_bits: int, counts: np.ndarray | None, threads: int | None
) -> np.ndarray:
    """Return the sum of ``count * x x'`` over the rows."""
    sums = np.zeros((n_bits, n_bits))
    if not len(packed):
        return sums
    if counts is None or (counts == counts[0]).all():
        products = plane_products(planes_of(packed, n_bits), threads)
        return products if counts is None else counts[0] * products
    for block in blocks(len(packed), n_bits):
        x = unpacked(packed[block], n_bits) * np.sqrt(counts[block, None])
        sums += x.T @ x
    return sums


def bit_sums(packed: np.ndarray, n_bits: int, counts: np.ndarray) -> np.ndarray:
    """Return the sum of ``count * x`` over the rows."""
    of_bytes = np.array([np.bincount(column, counts, 256) for column in packed.T])
    bits_of_byte = unpacked(np.arange(256, dtype=np.uint8)[:, None], 8).astype(float)
    return np.einsum("kv,vb->kb", of_bytes, bits_of_byte).ravel()[:n_bits]


def spread_evenly(counts: np.ndarray, n: int) -> np.ndarray:
    """Return `n` indices in which each row appears in proportion to its count."""
    ends = np.cumsum(counts, dtype=np.float64)
    return np.searchsorted(ends, (np.arange(n) + 0.5) * (ends[-1] / n))
