"""Which lines of a table that start with # or % are comments, and which are rows."""

import itertools
import statistics
from collections.abc import Iterator

from fastgibbs._data.readers.cells import Spelling, is_empty
from fastgibbs._data.readers.options import ReadOptions
from fastgibbs._data.readers.text import MarkedRow, Row, quote, take_sample, trimmed


def split_comments(
    rows: Iterator[MarkedRow], options: ReadOptions
) -> tuple[list[Row], Iterator[Row]]:
    """Return the comments above the table, without their marks, and the rows that are no comments.

    A marked line is a row if it is shaped like the others and they start with text, as in a column
    of hashtags. Among rows that start with numbers, `#1,0` is a row that was commented out.
    """

    def is_text(cell: str) -> bool:
        return options.missing.spelling(cell) is Spelling.TEXT

    def has_values(cells: list[str]) -> bool:
        if options.categorical:
            return not is_empty(cells[1:] or cells)
        return any(cell.strip() and not is_text(cell) for cell in cells[1:])

    head = take_sample(rows, lambda row: not row[2])
    with_values = [(cells, is_marked) for _, cells, is_marked in head if has_values(cells)]
    plain = [cells for cells, is_marked in with_values if not is_marked]
    sample = plain or [cells for cells, _ in with_values] or [[""]]
    width = statistics.mode(map(len, reversed(sample)))
    sample = [cells for cells in sample if len(cells) == width]
    starts_with_text = is_text(sample[-1][0])

    def repeats_below(cells: list[str]) -> bool:
        return all(
            cells[column].strip() in {other[column].strip() for other in sample[1:]}
            for column in range(1, width)
        )

    def is_row(line: int, cells: list[str], at_top: bool) -> bool:
        if len(cells) != width:
            return False
        name = cells[0].strip()[1:]
        is_attached = bool(name[:1].strip())  # Most comments have a space after their mark.
        fits = has_values(cells) and all(
            any(is_text(other[column]) for other in sample[1:] or sample)
            for column in range(1, width)
            if is_text(cells[column])
        )
        has_categories = (
            options.categorical
            and width > 1
            and fits
            and is_text(name)
            and (not at_top or repeats_below(cells))
        )
        if not starts_with_text and fits and is_attached and options.drop and is_text(name):
            return True
        if not (starts_with_text or has_categories):
            return False
        if starts_with_text and is_attached and has_values(cells):
            return True
        is_lone_tag = is_attached and is_empty(cells[1:]) and " " not in name
        if has_categories or (not at_top and width > 1 and (fits or is_lone_tag)):
            raise ValueError(
                f"line {line} starts with {quote(cells[0])}, and may be a comment or a row; "
                "remove the line, or put its first cell in quotes"
            )
        return False

    comments = []
    top = []
    rows = itertools.chain(iter(head), rows)
    for line, cells, is_marked in itertools.islice(rows, len(head)):
        if is_marked and not is_row(line, cells, at_top=True):
            comments.append((line, _without_mark(cells)))
            continue
        top.append((line, cells))
        if len(trimmed(cells)) >= min(2, width):  # no title
            break
    rest = (
        (line, cells)
        for line, cells, is_marked in rows
        if not is_marked or is_row(line, cells, at_top=False)
    )
    return comments, itertools.chain(top, rest)


def _without_mark(cells: list[str]) -> list[str]:
    """Return the cells of a comment."""
    first = cells[0].lstrip("#% \t")
    return trimmed([first, *cells[1:]] if first else cells[1:])
