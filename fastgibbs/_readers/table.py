"""Text tables as people save them. Whatever could be read in two ways is refused."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from fastgibbs._readers.levels import BLOCK_CELLS, Block, kept_columns
from fastgibbs._readers.text import (
    Row,
    parse_number,
    quote,
    read_lines,
    split_rows,
    trimmed,
    without_comments,
)

# Cells hold finite numbers, so these two are free to mark the others.
_MISSING, _TEXT = math.nan, math.inf
_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0} | dict.fromkeys(
    ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."], _MISSING
)
_BOOKKEEPING = re.compile(r"#|id|index|row|label|class|target|unnamed: \d+", re.IGNORECASE)


def read_table(
    stream: IO[bytes],
    *,
    header: bool | None,
    skip_lines: int,
    drop: Sequence[int | str] | None,
    any_level: bool,
) -> Iterator[Block]:
    """Yield a table's numbers. With `any_level`, a row such as 0, 1, 2 could be data."""
    lines = (line for line in read_lines(stream) if line[0] > skip_lines)
    # NumPy writes names as a comment. Skipping it would make names of the first row of data.
    top = [(n, text.removeprefix("# ")) for n, text in itertools.islice(lines, int(bool(header)))]
    rows = split_rows(itertools.chain(top, without_comments(lines)), large_numbers=any_level)
    names, first = _find_start(rows, header, any_level)
    layout = _Layout(names, first, drop or ())
    rows = itertools.chain([first], rows)
    n_rows = max(16, BLOCK_CELLS // layout.width)
    for index, batch in enumerate(iter(lambda: list(itertools.islice(rows, n_rows)), [])):
        values = layout.parse(batch)
        if index == 0 and drop != ():
            layout.refuse_index(values, first)
        yield layout.block(values, batch)


@functools.lru_cache(maxsize=4096)  # Binary data has very few different cells.
def _value(cell: str) -> float:
    number = parse_number(cell)
    return _WORDS.get(cell.strip().lower(), _TEXT) if number is None else number


def _find_start(
    rows: Iterator[Row], header: bool | None, any_level: bool
) -> tuple[Row | None, Row]:
    """Pass over titles; return the row of names, if there is one, and the first row of data."""
    names = next(rows, None) if header else None
    for row in rows:
        line, cells = row
        values = [_value(cell) for cell in cells]
        n_names = len(trimmed(names[1])) if names else 0
        if header is not None or 1 < n_names == len(trimmed(cells)):
            return names, row
        if _TEXT in values and not any(map(math.isfinite, values)):
            names = row
        elif _numbers_the_columns(values) and n_names < 2:
            if any_level:
                raise ValueError(
                    f"line {line} counts up, and may be column names or data; "
                    "give header=True or header=False"
                )
            names = row
        else:
            return names, row
    if names is None:
        raise ValueError("the file has no rows")
    raise ValueError(
        f"the file has no rows of numbers or TRUE/FALSE; line {names[0]}, the last, "
        f"starts with {quote(names[1][0])}"
    )


def _numbers_the_columns(values: list[float]) -> bool:
    """Tell whether a row is 0, 1, 2... or 1, 2..., as pandas names columns, after any index."""
    labels = values if math.isfinite(values[0]) else values[1:]
    if len(labels) < 2 or values == [0, 1] or labels[0] not in (0, 1):
        return False
    return all(after == before + 1 for before, after in itertools.pairwise(labels)) and (
        labels[-1] > 1 or math.isnan(values[0])
    )


class _Layout:
    """Which columns a table has, going by its names and its first row of data."""

    def __init__(self, names: Row | None, first: Row, drop: Sequence[int | str]) -> None:
        self.first_line, cells = first
        n_cells = len(trimmed(cells))
        self.names = trimmed(names[1]) if names else []
        if len(self.names) == 1 and len(cells) > 1:
            self.names = []  # A title.
        if names and self.names and not n_cells <= len(self.names) <= len(cells):
            raise ValueError(
                f"line {names[0]} has {len(self.names)} names, but line {self.first_line} has "
                f"{n_cells} cells; name every column, or pass over the names with "
                f"skip_lines={names[0]}"
            )
        self.width = max(n_cells, len(self.names))
        self.n_written = len(cells)
        # A column with neither a name nor a first value is a margin, and must stay empty.
        pairs = itertools.zip_longest(self.names, cells[: self.width], fillvalue="")
        self.margin = np.array([not (name or cell.strip()) for name, cell in pairs])
        keep = kept_columns(self.width, self.names, drop)
        self.columns = np.flatnonzero(keep & ~self.margin)
        self.margin &= keep
        if not self.columns.size:
            raise ValueError("drop_columns leaves no column")

    def parse(self, rows: list[Row]) -> np.ndarray:
        """Return the values of all cells, dropped ones too."""
        cells = itertools.chain.from_iterable(map(self._fitted, rows))
        values = np.fromiter(map(_value, cells), np.float64).reshape(len(rows), self.width)
        for column in np.flatnonzero(self.margin).tolist():
            if not np.isnan(values[:, column]).all():
                raise self._missing(self.first_line, column)
        return values

    def block(self, values: np.ndarray, rows: list[Row]) -> Block:
        """Return the kept columns, which must be full of numbers."""
        values = values[:, self.columns]
        for row, index in np.argwhere(~np.isfinite(values))[:1]:
            (line, cells), column = rows[row], self.columns[index]
            if np.isnan(values[row, index]):
                raise self._missing(line, column)
            advice = f"correct it, remove the row, or give drop_columns=[{column}]"
            if line == self.first_line:
                advice += f"; for names give header=True, and for a title skip_lines={line}"
            raise ValueError(
                f"{self._place(line, column)} is {quote(cells[column])}, "
                f"not a plain number or TRUE/FALSE; {advice}"
            )
        if self.width == 1 and any(re.fullmatch("0[01]+", cells[0]) for _, cells in rows):
            raise ValueError("the rows are strings of bits; put commas or spaces between the bits")
        return Block(values, lambda row, index: self._place(rows[row][0], self.columns[index]))

    def refuse_index(self, values: np.ndarray, first: Row) -> None:
        """Refuse a column that numbers or labels the rows. Scaled, it would pass for data."""
        for column in dict.fromkeys(self.columns[[0, -1]]):
            cells, name = values[:, column], self.names[column] if self.names else None
            finite = np.isfinite(cells).all()
            counts = finite and len(cells) > 2 and (cells[1:] == cells[:-1] + 1).all()
            named = name and _BOOKKEEPING.fullmatch(name) and (cells > 1).any()
            if name == "" or named or (counts and column == self.columns[0]):
                raise ValueError(
                    f"{self._place(first[0], column)} starts what looks like an index or labels; "
                    f"leave the column out with drop_columns=[{column}], "
                    "or keep it with drop_columns=[]"
                )

    def _fitted(self, row: Row) -> list[str]:
        line, cells = row
        if len(cells) == self.width:
            return cells
        n_cells = len(trimmed(cells))
        if n_cells <= self.width < len(cells):
            return cells[: self.width]
        if self.width < n_cells <= self.n_written:
            raise self._missing(self.first_line, self.width)
        raise ValueError(
            f"line {line} has {n_cells} cells, but line {self.first_line} has {self.width}; "
            "give every row the same number, and remove notes and totals"
        )

    def _missing(self, line: int, column: int) -> ValueError:
        return ValueError(
            f"{self._place(line, column)} has no value; fill it in, or remove the row or the column"
        )

    def _place(self, line: int, column: int) -> str:
        name = self.names[column] if column < len(self.names) else ""
        return f"line {line}, column {column + 1}" + (f" ({quote(name)})" if name else "")
