"""Groups of up to 64 chains, a word for each site: bit c of a word belongs to the group's chain c.

Sites are padded with zero words to a multiple of 64. Bits past the last chain mean nothing.
"""

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros, n_words
from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    concatenate,
    interleave,
    load,
    pointer,
    stack,
    store,
    to_bits,
)

_ALL = np.uint64(2**64 - 1)


def lane_table(off: float, on: float, dtype: type) -> np.ndarray:
    """Return the table with which `spread` turns bits into the numbers `off` and `on`."""
    table = aligned_zeros((256 * 8,), dtype)
    table[:] = np.where(np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little"), on, off)
    return table


@inline
def spread16(table: Pointer, octets: Pointer, k: int) -> Vector:
    """Return a lane for each of the 16 bits from byte `octets[k]` on."""
    return concatenate(load(table, 8 * octets[k], 8), load(table, 8 * octets[k + 1], 8))


@inline
def spread32(table: Pointer, octets: Pointer, k: int) -> Vector:
    """Return a lane for each of the 32 bits from byte `octets[k]` on."""
    return concatenate(spread16(table, octets, k), spread16(table, octets, k + 2))


@helper
def transpose(block: Pointer) -> None:
    """Transpose 64 x 64 bits in place.

    Each round exchanges the top bit of the row number with one bit of the column number, and the
    interleaving rotates the next bit of the row number to the top.
    """
    mask = _ALL >> 32
    shift = 32
    while shift:
        upper, lower = load(block, 0, 32), load(block, 32, 32)
        moved = (upper >> shift ^ lower) & mask
        store(block, 0, interleave(upper ^ moved << shift, lower ^ moved))
        shift >>= 1
        mask ^= mask << shift


@helper
def write_rows(words: Pointer, n_chains: int, rows: Pointer, stride: int, width: int) -> None:
    """Write a group's chains as rows of `width` words, `stride` words apart."""
    block = stack(np.uint64, 64)
    for w in range(width):
        if n_chains == 1:
            rows[w] = to_bits(load(words, 64 * w, 64) & 1 > 0)
            continue
        store(block, 0, load(words, 64 * w, 64))
        transpose(block)
        for chain in range(n_chains):
            rows[chain * stride + w] = block[chain]


@kernel
def _fill_groups(rows: np.ndarray, size: int, words: np.ndarray) -> None:
    for group in range(len(words)):
        for w in range(rows.shape[1]):
            block = pointer(words, (group, 64 * w))
            for chain in range(min(size, len(rows) - group * size)):
                block[chain] = rows[group * size + chain, w]
            transpose(block)


def as_words(packed: np.ndarray) -> np.ndarray:
    """Pad (..., byte) packed states with zeros to (..., word) uint64."""
    rows = np.zeros((*packed.shape[:-1], n_words(8 * packed.shape[-1])), np.uint64)
    rows.view(np.uint8)[..., : packed.shape[-1]] = packed
    return rows


def empty_groups(n_chains: int, n_sites: int, size: int) -> np.ndarray:
    """Return (group, site) zeros. A group of over 64 has a plane of sites for each 64."""
    return aligned_zeros((-(-n_chains // size), n_words(size) * 64 * n_words(n_sites)), np.uint64)


def to_groups(packed: np.ndarray, size: int) -> np.ndarray:
    """Turn (chain, byte) packed states into (group, site) words, with `size` chains a group."""
    rows = as_words(packed)
    words = empty_groups(len(packed), 8 * packed.shape[1], size)
    _fill_groups(rows, min(size, 64), words.reshape(-1, 64 * rows.shape[1]))
    return words
