"""A user's table as packed bits, with its missing cells, row weights and column names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from fastgibbs._learning.networks.counting import blocks, pair_sums, unpacked
from fastgibbs._models import pack
from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.data import check_row_weights

MAX_UNITS = 2048


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of bits. A missing cell has its bit set in `missing`, and clear in `on`."""

    on: np.ndarray  # (row, byte)
    missing: np.ndarray  # (row, byte)
    counts: np.ndarray  # (row,): how many times each row counts
    names: tuple[str, ...]
    spins: bool  # whether the user's values were -1 and +1

    @property
    def n_units(self) -> int:
        return len(self.names)

    @property
    def n_bits(self) -> int:
        return self.n_units

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def incomplete(self) -> np.ndarray:
        """Which rows have a missing cell."""
        return np.asarray(self.missing.any(axis=1))

    @cached_property
    def cells(self) -> np.ndarray:
        """``cells[a, b, i, j]`` counts the rows in which unit i is seen to be a, and j to be b."""
        n, off = self.n_units, ~(self.on | self.missing)
        padded = 8 * off.shape[1]
        sums = pair_sums(np.hstack([off, self.on]), 2 * padded, self.counts, 1)
        return sums.reshape(2, padded, 2, padded).transpose(0, 2, 1, 3)[..., :n, :n]

    @cached_property
    def seen(self) -> np.ndarray:
        """The share of the rows in which both of two units are seen."""
        return self.cells.sum(axis=(0, 1)) / self.total

    @cached_property
    def means(self) -> np.ndarray:
        """How often each unit is on where it is seen, kept off 0 and 1 by half a row."""
        half = self.counts.mean() / 2
        off, on = self.cells[0, 0].diagonal(), self.cells[1, 1].diagonal()
        return (on + half) / (on + off + 2 * half)

    def guesses(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Return packed rows of independent units with the table's means."""
        return pack(rng.random((n_rows, self.n_units)) < self.means)

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the rows."""
        return replace(self, on=self.on[rows], missing=self.missing[rows], counts=self.counts[rows])

    def with_hidden(self, n_hidden: int) -> "Table":
        """Return the table with more columns, all of whose cells are missing."""
        on, missing = (
            pack(np.pad(unpacked(bits, self.n_units), ((0, 0), (0, n_hidden)), constant_values=k))
            for k, bits in enumerate((self.on, self.missing))
        )
        names = (*self.names, *(f"hidden {k}" for k in range(n_hidden)))
        return replace(self, on=on, missing=missing, names=names)


AnyTable = TypeVar("AnyTable", bound=Table)


def check_table(data: Any, names: Sequence[Any] | None) -> tuple[Any, tuple[str, ...]]:
    """Return data that `number_blocks` can read, and the names of its columns."""
    if names is None:
        names = getattr(data, "columns", None)
    if sparse.issparse(data) and data.ndim == 2:
        data = data.tocsr()
    elif not hasattr(data, "iloc") and not np.ma.isMaskedArray(data):
        data = as_numbers(data, "data")
    if len(data.shape) != 2 or 0 in data.shape:
        raise ValueError(
            "data must be 2-D, with a row for each observation and a column for each unit, "
            f"got shape {data.shape}"
        )
    if (n_units := data.shape[1]) > MAX_UNITS:
        raise ValueError(f"data has {n_units:,} columns, and the limit is {MAX_UNITS:,}")
    return data, _check_names(names, n_units)


def read_table(
    data: Any,
    row_weights: Any = None,
    names: Sequence[Any] | None = None,
    remedy: str = "drop that column, or apply a threshold",
) -> Table:
    """Check a table of 0/1 or -1/+1 values and NaN, a block at a time."""
    data, labels = check_table(data, names)
    n_rows, n_units = data.shape
    counts = check_row_weights(row_weights, n_rows)
    on, missing = np.empty((2, n_rows, -(-n_units // 8)), np.uint8)
    has_zero = has_minus_one = False
    for rows, block in number_blocks(data):
        is_on, is_zero, is_minus_one, is_nan = block == 1, block == 0, block == -1, block != block
        if not (allowed := is_on | is_zero | is_minus_one | is_nan).all():
            row, column = np.argwhere(~allowed)[0]
            raise ValueError(
                f"data must hold 0 and 1, or -1 and +1, with NaN for a missing cell, but column "
                f"{labels[column]!r} has {block[row, column]:g} in row {rows.start + row}; "
                f"{remedy}"
            )
        has_zero, has_minus_one = has_zero or is_zero.any(), has_minus_one or is_minus_one.any()
        on[rows], missing[rows] = pack(is_on), pack(is_nan)
    if has_zero and has_minus_one:
        raise ValueError(
            "data holds both 0 and -1; use 0 and 1, or -1 and +1, with NaN for a missing cell"
        )
    return Table(on, missing, counts, labels, bool(has_minus_one))


def read_new_rows(data: Any, names: list[str], row_weights: Any = None) -> Table:
    """Read a table that must have the columns of an earlier one."""
    table = read_table(data, row_weights)
    if table.n_units != len(names):
        raise ValueError(f"data must have {len(names)} columns, got {table.n_units}")
    check_column_order(data, names)
    return table


def check_column_order(data: Any, names: list[str]) -> None:
    """Refuse a data frame that has the columns of an earlier table in another order."""
    found = [str(name) for name in getattr(data, "columns", ())]
    if found != names and set(found) == set(names):
        raise ValueError(f"data must have its columns in the order {names}")


def informative(table: AnyTable) -> AnyTable:
    """Return the rows that have a weight and a cell."""
    every_unit = pack(np.ones(table.n_bits, bool))
    keep = (table.counts > 0) & (table.missing != every_unit).any(axis=1)
    if not keep.any():
        raise ValueError("no row of data has both a cell that is not NaN and a weight above 0")
    return table if keep.all() else table.take(keep)


def number_blocks(data: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield blocks of rows as arrays, with NaN in the missing cells."""
    for rows in blocks(*data.shape):
        if hasattr(data, "iloc"):
            yield rows, _frame_numbers(data.iloc[rows])
        elif sparse.issparse(data):
            yield rows, as_numbers(data[rows].toarray(), "data")
        elif np.ma.isMaskedArray(data):
            yield rows, np.ma.filled(data[rows].astype(float), np.nan)
        else:
            yield rows, data[rows]


def _frame_numbers(frame: Any) -> np.ndarray:
    block = np.empty(frame.shape)
    for k, (name, column) in enumerate(frame.items()):
        try:
            block[:, k] = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"column {name!r} does not hold numbers ({error}); drop it, or code it as 0 and 1"
            ) from None
    return block


def _check_names(names: Sequence[Any] | None, n_units: int) -> tuple[str, ...]:
    labels = tuple(map(str, range(n_units) if names is None else names))
    if isinstance(names, str) or len(labels) != n_units:
        raise ValueError(f"names must be a list with one name for each of the {n_units} columns")
    name, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}; give each a name of its own")
    return labels
