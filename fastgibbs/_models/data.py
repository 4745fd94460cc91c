"""Checks of users' rows of states or data, a block at a time, so that nothing is copied whole."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.categories import codes_for, has_categories
from fastgibbs._models.units import Coding
from fastgibbs._models.units.binary import check_values

_BLOCK_ENTRIES = 2**18


def check_width(shape: tuple[int, ...], name: str, width: int) -> None:
    """Raise unless the last axis has one entry for each of `width` units."""
    if shape[-1:] != (width,):
        raise ValueError(
            f"{name} must have {width} values along its last axis, one for each unit, "
            f"got shape {shape}"
        )


def check_row_weights(row_weights: Any, n_rows: int) -> np.ndarray:
    """Return how many observations each row stands for; by default, one."""
    if row_weights is None:
        return np.ones(n_rows)
    counts = np.array(as_numbers(row_weights, "row_weights"), dtype=np.float64)
    if counts.shape != (n_rows,):
        raise ValueError(
            f"row_weights must have shape ({n_rows},), one for each row, got {counts.shape}"
        )
    if not (((counts >= 0) & (counts <= 1e15)).all() and counts.sum() <= 1e15):
        raise ValueError("row_weights must be finite and not negative, with a sum of at most 1e15")
    return counts


def as_table(data: Any, name: str, coding: Coding | None = None) -> Any:
    """Return something with a shape, whose rows can be sliced. Categories become codes."""
    if coding and not coding.is_binary:
        if has_categories(data):
            return codes_for(data, coding.n_states, name)
        width, n = tuple(getattr(data, "shape", ()))[-1:], len(coding.n_states)
        if width == (coding.bits_in(n),) and width[0] not in (n, coding.n_units):
            raise ValueError(
                f"{name} has {width[0]} columns, as many as n_states adds up to; if it is one-hot, "
                f"pass the {n} columns of its codes"
            )
    if sparse.issparse(data):
        return data.tocsr() if data.ndim == 2 else data.toarray()
    return data if len(getattr(data, "shape", ())) == 2 else as_numbers(data, name)


def _slices(table: Any, name: str, coding: Coding | None) -> Iterator[np.ndarray]:
    """Yield blocks of rows. If the coding has categorical units, they are checked and one-hot."""
    n_rows, width = table.shape
    step = max(1, _BLOCK_ENTRIES // (coding.bits_in(width) if coding else width))
    rows = getattr(table, "iloc", table)
    for start in range(0, max(n_rows, 1), step):
        block = rows[start : start + step]
        block = as_numbers(block.toarray() if sparse.issparse(block) else block, name)
        yield coding.to_bits(block, name) if coding and not coding.is_binary else block


def first_rows(table: Any) -> np.ndarray:
    """Return the first block of a table's rows."""
    return next(_slices(table, "data", None))


def data_blocks(
    data: Any,
    *,
    low: int = 0,
    width: int | None = None,
    probabilities: bool = False,
    coding: Coding | None = None,
    name: str = "data",
) -> Iterator[np.ndarray]:
    """Return the rows of a table as checked, C-ordered blocks of at most about 1 MB.

    A block is bool, true where a unit is on, or float32 if `probabilities` allows values between
    0 and 1 and the block has some. With a `coding`, codes become one-hot. The shape is checked at
    once, and values as they are read.
    """
    table = as_table(data, name, coding)
    shape = tuple(table.shape)
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, with a row for each example, got shape {shape}; "
            "use reshape(n_rows, -1)"
        )
    if 0 in shape:
        raise ValueError(f"{name} is empty, with shape {shape}; it needs a row and a column")
    if width is not None and shape[1] != width:
        raise ValueError(
            f"{name} must have {width} columns, one for each visible unit, got shape {shape}"
        )
    return (
        np.ascontiguousarray(block > 0)
        if check_values(block, name, low, probabilities)
        else np.array(block, dtype=np.float32, order="C")
        for block in _slices(table, name, coding)
    )


def map_rows(
    function: Callable[[np.ndarray], np.ndarray],
    data: Any,
    name: str,
    *,
    low: int = 0,
    width: int,
    probabilities: bool = False,
    coding: Coding | None = None,
) -> np.ndarray:
    """Apply a function of float64 (n, width) blocks to checked input of shape (..., width)."""
    table = as_table(data, name, coding)
    shape = tuple(table.shape)
    check_width(shape, name, width)
    if len(shape) != 2:
        table = table.reshape(-1, width)
    result, done = np.empty(0), 0
    for block in _slices(table, name, coding):
        check_values(block, name, low, probabilities)
        values = function(np.ascontiguousarray(block, dtype=np.float64))
        if not done:
            result = np.empty((table.shape[0], *values.shape[1:]))
        result[done : done + len(values)] = values
        done += len(values)
    return result.reshape(shape[:-1] + result.shape[1:])[()]
