"""From the numbers in a file to the values that models take: 0/1, -1/+1 or probabilities."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

BLOCK_CELLS = 1 << 18


class Block(NamedTuple):
    """Some rows of a file, as they are written there."""

    values: np.ndarray  # (row, column), finite or not
    place: Callable[[int, int], str]  # Says where values[row, column] stands in the file.


def convert(blocks: Iterable[Block], scale: float | None, threshold: float | None) -> np.ndarray:
    """Join blocks into an int8 array, or a float32 one if they hold probabilities."""
    parts = []
    first_seen: dict[str, str] = {}  # Where the first spin and the first other value stand.
    for block in blocks:
        values = block.values.astype(np.float64)
        _refuse(block, ~np.isfinite(values), "fill it in or remove the row")
        if threshold is not None:
            parts.append((values > threshold).astype(np.int8))
            continue
        if scale is not None:
            _refuse(block, (values < 0) | (values > scale), f"scale={scale:g} needs 0 to {scale:g}")
            values /= scale
        _refuse(
            block,
            (values > 1) | ((values < 0) & (values != -1)),
            "values must be 0/1, -1/+1 or probabilities. For grey levels give scale=255 or "
            "threshold=127; for labels or an index, drop_columns; for a row of names, header=True",
        )
        for kind, found in (("spin", values == -1), ("bit", (values >= 0) & (values < 1))):
            if kind not in first_seen and found.any():
                first_seen[kind] = _describe(block, found)
        if len(first_seen) == 2:
            raise ValueError(
                f"{first_seen['spin']}, but {first_seen['bit']}; use 0/1 or -1/+1 throughout, "
                "and remove rows in which either stands for a missing value"
            )
        whole = values.astype(np.int8)
        parts.append(whole if np.array_equal(whole, values) else values.astype(np.float32))
    return np.concatenate(parts)


def kept_columns(width: int, names: Sequence[str], drop: Sequence[int | str]) -> np.ndarray:
    """Return a mask of the columns that `drop` does not name."""
    keep = np.ones(width, dtype=bool)
    for column in drop:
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
