"""Which lines of a table that start with # or % are comments, and which are rows."""

import itertools
import math
import statistics
from collections.abc import Iterator

from fastgibbs._data.readers.cells import TEXT, is_empty, value
from fastgibbs._data.readers.text import MarkedRow, Row, quote, take_sample, trimmed


def split_comments(rows: Iterator[MarkedRow], dropping: bool) -> tuple[list[Row], Iterator[Row]]:
    """Return the comments at the top, without their marks, and the rows that are no comments.

    A marked line is a row if it is shaped like the others and its first cell is a name, such as
    a hashtag. Among rows that start with numbers, `#1,0` is a row that was commented out.
    """
    head = take_sample(rows, lambda row: not row[2])
    with_values = [(cells, marked) for _, cells, marked in head if _has_values(cells)]
    plain = [cells for cells, marked in with_values if not marked]
    sample = plain or [cells for cells, _ in with_values] or [[]]
    width = statistics.mode(map(len, reversed(sample)))
    sample = [cells for cells in sample if len(cells) == width]
    has_text = [TEXT in map(value, column) for column in zip(*sample[-10:], strict=True)]
    named_rows = width > 1 and value(sample[-1][0]) == TEXT

    def is_row(line: int, cells: list[str], at_top: bool) -> bool:
        if len(cells) != width:
            return False
        name = cells[0].strip()[1:]
        attached = bool(name[:1].strip())  # Most comments have a space after their mark.
        fits = _has_values(cells) and all(
            has_text[i] or value(cell) != TEXT for i, cell in enumerate(cells) if i
        )
        if at_top or not named_rows:
            return fits and attached and (named_rows or (dropping and value(name) == TEXT))
        if attached and _has_values(cells):
            return True
        if fits or (attached and is_empty(cells[1:]) and " " not in name):
            raise ValueError(
                f"line {line} starts with {quote(cells[0])}, and may be a comment or a row; "
                "remove the line, or put its first cell in quotes"
            )
        return False

    top = list(itertools.takewhile(lambda row: row[2] and not is_row(row[0], row[1], True), head))
    rest = itertools.chain(head[len(top) :], rows)
    return (
        [(line, _unmarked(cells)) for line, cells, _ in top],
        ((line, cells) for line, cells, marked in rest if not marked or is_row(line, cells, False)),
    )


def _has_values(cells: list[str]) -> bool:
    """Tell whether a value or an NA follows the first cell."""
    return any(cell.strip() and not math.isinf(value(cell)) for cell in cells[1:])


def _unmarked(cells: list[str]) -> list[str]:
    first = cells[0].lstrip("#% \t")
    return trimmed([first, *cells[1:]] if first else cells[1:])
