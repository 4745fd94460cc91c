"""From the numbers in a file to the values that models take: 0/1, -1/+1, probabilities or codes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._models.categories import narrowed
from fastgibbs._models.units import check_n_states

BLOCK_CELLS = 1 << 18


class Block(NamedTuple):
    """Some rows of a file, as they are written there."""

    values: np.ndarray  # (row, column), finite or not
    place: Callable[[int, int], str]  # Says where values[row, column] stands in the file.
    missing: str = "is nan"  # What a NaN is in the file.


class Table(NamedTuple):
    """What every reader of data returns: the columns that are kept."""

    names: list[str] | None
    blocks: Iterable[Block]


class Columns(NamedTuple):
    """What the user said of the columns."""

    drop: tuple[int | str, ...] | None  # With none at all, (), even ids are wanted.
    any_level: bool  # There is a scale or a threshold, so that any number could be data.


def convert(
    blocks: Iterable[Block], scale: float | None, threshold: float | None, allow_missing: bool
) -> np.ndarray:
    """Join blocks into an int8 array, or a float32 one if they hold probabilities or NaN."""
    parts = []
    first_seen: dict[str, str] = {}  # Where the first spin and the first other value stand.
    for block in blocks:
        values = numbers_of(block, allow_missing)
        missing = np.isnan(values)
        if threshold is not None:
            bits = (values > threshold).astype(np.int8)
            parts.append(np.where(missing, np.float32("nan"), bits) if missing.any() else bits)
            continue
        if scale is not None:
            _refuse(block, (values < 0) | (values > scale), f"scale={scale:g} needs 0 to {scale:g}")
            values /= scale
        _refuse(
            block,
            (values > 1) | ((values < 0) & (values != -1)),
            "values must be 0/1, -1/+1 or probabilities. For grey levels give scale=255 or "
            "threshold=127; for labels or an index, drop_columns; for a row of names, header=True; "
            "for categories, categorical=True, or n_states=N if they are codes from 0",
        )
        for kind, found in (("spin", values == -1), ("bit", (values >= 0) & (values < 1))):
            if kind not in first_seen and found.any():
                first_seen[kind] = _describe(block, found)
        if len(first_seen) == 2:
            raise ValueError(
                f"{first_seen['spin']}, but {first_seen['bit']}; use 0/1 or -1/+1 throughout, "
                "and remove rows in which either stands for a missing value"
            )
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int8)
            parts.append(whole if np.array_equal(whole, values) else values.astype(np.float32))
    return np.concatenate(parts)


def convert_codes(
    blocks: Iterable[Block], n_states: Any, allow_missing: bool
) -> tuple[np.ndarray, list[list[int]]]:
    """Join blocks of codes, as floats if they hold NaN, and list each column's codes."""
    parts = []
    for block in blocks:
        values = numbers_of(block, allow_missing)
        counts = states_of_columns(n_states, values.shape[1])
        wrong = (values < 0) | (values >= counts) | (values % 1 > 0)
        last = counts[wrong.argmax() % len(counts)] - 1
        advice = (
            f"that is out of range, as the column's codes are 0 to {last} (n_states={last + 1})"
        )
        _refuse(block, wrong, advice)
        parts.append(values.astype(np.float32 if np.isnan(values).any() else np.int16))
    codes, labels = np.concatenate(parts), [list(range(count)) for count in counts]
    return codes if codes.dtype.kind == "f" else narrowed(codes, labels), labels


def states_of_columns(n_states: Any, width: int) -> np.ndarray:
    """Return the number of states of each of a file's columns."""
    if np.ndim(n_states) == 1 and len(n_states) != width:
        raise ValueError(
            f"the file has {width} columns, and {len(n_states)} are wanted, one for each unit"
        )
    return check_n_states(n_states, width)


def numbers_of(block: Block, allow_missing: bool = False) -> np.ndarray:
    """Return a block's values as new floats, if they are finite."""
    with np.errstate(invalid="ignore"):  # A signalling NaN is one more missing value.
        values = block.values.astype(np.float64)
    if not allow_missing and (missing := np.isnan(values)).any():
        place = block.place(*divmod(int(missing.argmax()), missing.shape[1]))
        raise ValueError(
            f"{place} {block.missing}; fill it in, or remove the row or the column: "
            "missing values cannot be used here"
        )
    _refuse(block, np.isinf(values), "correct it or remove the row")
    return values


def kept_columns(width: int, names: Sequence[str], drop: Sequence[int | str]) -> np.ndarray:
    """Return a mask of the columns that `drop` does not name."""
    keep = np.ones(width, dtype=bool)
    for column in drop:
        if isinstance(column, str) and column not in names:
            column = column.lstrip("#% ")  # The mark of a header that is written as a comment.
        if isinstance(column, str) and column in names:
            keep[: len(names)] &= np.array([name != column for name in names])
        elif not isinstance(column, str) and -width <= column < width:
            keep[column] = False
        else:
            raise ValueError(
                f"drop_columns has {column!r}, and there is no such column; give a name from "
                f"the header or a position from 0 to {width - 1}"
            )
    if not keep.any():
        raise ValueError("drop_columns leaves no column")
    return keep


def _refuse(block: Block, wrong: np.ndarray, advice: str) -> None:
    if wrong.any():
        raise ValueError(f"{_describe(block, wrong)}: {advice}")


def _describe(block: Block, found: np.ndarray) -> str:
    row, column = divmod(int(found.argmax()), found.shape[1])
    return f"{block.place(row, column)} is {float(block.values[row, column]):.10g}"
