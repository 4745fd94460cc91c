"""A categorical RBM's visible units as the kernel draws them: in tiles of 16, one to a lane.

Units are sorted by their number of states, so that those of a tile are alike. A tile's columns are
(state, unit), with no room for the units that the last tile lacks. A strip is 32 of these columns,
whose weights from all hidden units are contiguous.

A strip's fields are sums of the rows whose hidden units are on. For many chains, the 16 sums of
every four rows are tabulated, 32 rows at a time to stay in L1, and four units take one addition.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import ONE, aligned_zeros
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    convert,
    lane_numbers,
    load,
    lowest_one,
    opaque,
    pointer,
    prefetch_l2,
    row_at,
    splat,
    stack,
    store,
    transpose_16x4,
    view_at,
)
from fastgibbs._kernels.rbm.block_sums import tabulate
from fastgibbs._kernels.rbm.tables import BIAS


class Tiles(NamedTuple):
    """The weights and biases that lead into each column, and where units and bits lie."""

    weights: np.ndarray  # (strip, hidden unit, 32) float32, padded to a multiple of 4 units
    bias: np.ndarray  # (strip, 32) float32; -inf for forbidden states and padding
    bits: np.ndarray  # (strip, 32) int32: the bit that a column stands for; -1 for those
    depths: np.ndarray  # (tile,) int64: the most states of any of its units
    firsts: np.ndarray  # (lane,) int32: the bit of its unit's state 0
    lanes: np.ndarray  # (bit,) int32
    n_units: int


def make_tiles(n_states: np.ndarray, allowed: np.ndarray, n_hidden: int) -> Tiles:
    """Lay units out, given a mask of their allowed bits. `fill_tiles` brings the parameters."""
    order = np.argsort(-n_states, kind="stable")
    starts = np.cumsum(n_states) - n_states
    depths = n_states[order[::16]]
    lanes = np.repeat(np.argsort(order), n_states)
    widths = np.bincount(np.arange(len(order)) >> 4)
    strips = np.concatenate([[0], np.cumsum((depths * widths + 31) // 32)])
    states = np.arange(len(lanes)) - np.repeat(starts, n_states)
    columns = 32 * strips[lanes >> 4] + widths[lanes >> 4] * states + (lanes & 15)
    bits = np.full((strips[-1], 32), -1, np.int32)
    kept = np.flatnonzero(allowed[: len(lanes)])
    bias = aligned_zeros(bits.shape, np.float32)
    bits.flat[columns[kept]] = kept
    bias[:] = -np.inf
    weights = aligned_zeros((len(bits), 4 * -(-n_hidden // 4), 32), np.float32)
    firsts = np.pad(starts[order], (0, -len(order) % 16)).astype(np.int32)
    return Tiles(weights, bias, bits, depths, firsts, lanes.astype(np.int32), len(order))


@Pinned
def fill_tiles(weights: np.ndarray, units: np.ndarray, tiles: Tiles, start: int, stop: int) -> None:
    """Fill some strips from `Tables.weights` and the visible layer's `units`."""
    rows = stack(np.float32, 2048)
    n_hidden = tiles.weights.shape[1]
    while start < stop:
        bits = pointer(tiles.bits, (start, 0))
        bias = pointer(tiles.bias, (start, 0))
        j = 0
        while j < n_hidden:
            k = 32 if j & 63 else 0
            while k < 32:
                if bits[k] < 0:
                    store(rows, 64 * k, splat(0.0, np.float32, 64))
                else:
                    store(rows, 64 * k, load(weights, (j >> 6, bits[k], 0), 64))
                    bias[k] = pointer(units, (BIAS, bits[k]))[0]
                k = opaque(k + 1)
            out = pointer(tiles.weights, (start, j, 0))
            transpose_16x4(pointer(rows, j & 63), 64, out, 32)
            transpose_16x4(pointer(rows, 1024 + (j & 63)), 64, pointer(out, 16), 32)
            j = opaque(j + 4)
        start += 1


@helper
def list_entries(hidden: Pointer, n_words: int, n_chains: int, entries: Pointer) -> None:
    """Write where in the tables each four bits point, as (half word, chain, 8) uint16."""
    halves = view_at(hidden, 0, np.uint32)
    groups = lane_numbers(np.uint32, 8)
    half = 0
    while half < 2 * n_words:
        c = 0
        while c < n_chains:
            fours = splat(halves[2 * n_words * c + half], np.uint32, 8) >> (groups << 2) & 15
            store(
                entries, 8 * (half * n_chains + c), convert((groups << 9) + (fours << 5), np.uint16)
            )
            c = opaque(c + 1)
        half += 1


@helper
def sum_by_tables(
    rows: Pointer,
    n_rows: int,
    bias: Pointer,
    entries: Pointer,
    n_chains: int,
    fields: Pointer,
    step: int,
) -> None:
    """Write a strip's fields for each chain, `step` apart."""
    table = stack(np.float32, 4096)
    source = bias
    source_step = 0
    while n_rows > 0:
        n_groups = min(n_rows >> 2, 8)
        old = source
        out = fields
        c = 0
        tabulate(rows, 32, n_groups, table)
        rows = pointer(rows, 128 * n_groups)
        while c < n_chains:
            prefetch_l2(rows, 16 * (c & 63))
            if n_groups == 8:  # two sums, so that additions need not wait for each other
                total = _four_entries(table, entries, 0) + _four_entries(table, entries, 4)
            else:
                total = _entry(table, entries, 0)
                group = 1
                while group < n_groups:
                    total = total + _entry(table, entries, group)
                    group = opaque(group + 1)
            store(out, 0, total + load(old, 0, 32))
            old, out = pointer(old, source_step), pointer(out, step)
            entries = pointer(entries, 8)
            c = opaque(c + 1)
        source = fields
        source_step = step
        n_rows = n_rows - 32


@inline
def _entry(table: Pointer, entries: Pointer, group: int) -> Vector:
    return load(row_at(table, entries[group]), 0, 32)


@inline
def _four_entries(table: Pointer, entries: Pointer, first: int) -> Vector:
    total = _entry(table, entries, first) + _entry(table, entries, first + 1)
    return total + _entry(table, entries, first + 2) + _entry(table, entries, first + 3)


@helper
def sum_by_rows(
    rows: Pointer,
    bias: Pointer,
    hidden: Pointer,
    n_words: int,
    n_chains: int,
    fields: Pointer,
    step: int,
) -> None:
    """Like `sum_by_tables`, from (chain, word) states. It rounds differently."""
    c = 0
    while c < n_chains:
        whole = load(bias, 0, 32)
        w = 0
        while w < n_words:
            total = splat(0.0, np.float32, 32)
            word = hidden[n_words * c + w]
            while word:
                total += load(row_at(rows, 2048 * w + 32 * lowest_one(word)), 0, 32)
                word &= word - ONE
            whole = whole + total
            w = w + 1
        store(fields, step * c, whole)
        c += 1
