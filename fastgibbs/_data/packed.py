"""A table's rows as the kernels take them."""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._checks import check_memory
from fastgibbs._data.table import Table
from fastgibbs._kernels.base.bits import from_words, n_words
from fastgibbs._models.data import as_bits, check_row_weights, checked_blocks
from fastgibbs._models.units.coding import pack

_FLOATS_A_VECTOR = 16


class PackedRows(NamedTuple):
    """Checked rows. All bits of a missing cell are set in `missing`, and clear in `on`."""

    on: np.ndarray  # (row, word) uint64; or (row, padded bit) float32, if there are probabilities
    missing: np.ndarray | None  # (row, word) uint64; None unless missing cells were allowed
    weights: np.ndarray | None  # (row,): how many observations each row stands for, if given


def pack_rows(
    table: Table, row_weights: Any = None, *, probabilities: bool = False, missing: bool = False
) -> PackedRows:
    """Check and pack a table, which may have `probabilities` or `missing` cells if allowed."""
    coding = table._coding
    shape = (len(table), n_words(coding.n_bits))
    n_bytes = 8 * shape[0] * shape[1] * (1 + missing)
    check_memory(n_bytes, f"a table of {len(table):,} rows", "use fewer rows")
    weights = None if row_weights is None else check_row_weights(row_weights, len(table))
    on = np.zeros(shape, np.uint64)
    absent = np.zeros(shape, np.uint64) if missing else None
    done = 0
    for inputs, holes in checked_blocks(table, coding, probabilities, missing):
        rows = slice(done, done + len(inputs))
        is_wide = on.dtype != np.uint64 and holes is None
        block = inputs if is_wide else as_bits(inputs, probabilities)
        if holes is not None and absent is not None:
            hole_bits = coding.spread(holes)
            block[hole_bits] = False
            _store_bits(absent[rows], hole_bits)
        if block.dtype != bool and on.dtype == np.uint64:
            on = _as_floats(on, done, coding.n_bits)
        if on.dtype == np.uint64:
            _store_bits(on[rows], coding.check_allowed(block, table._name))
        else:
            on[rows, : coding.n_bits] = block
        done += len(block)
    return PackedRows(on, absent, weights)


def _store_bits(words: np.ndarray, bits: np.ndarray) -> None:
    packed = pack(bits)
    words.view(np.uint8)[:, : packed.shape[1]] = packed


def _as_floats(words: np.ndarray, n_done: int, n_bits: int) -> np.ndarray:
    """Return room for all rows as probabilities, with the rows that are packed so far."""
    padded = -(-n_bits // _FLOATS_A_VECTOR) * _FLOATS_A_VECTOR
    rows = np.zeros((len(words), padded), np.float32)
    rows[:n_done, :n_bits] = from_words(words[:n_done], n_bits)
    return rows
