"""Tables whose cells are the labels of categories."""

import itertools
import statistics
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fastgibbs._data.readers.cells import is_empty
from fastgibbs._data.readers.ids import id_error, is_id_name
from fastgibbs._data.readers.levels import Columns, kept_columns
from fastgibbs._data.readers.text import Line, Row, parse_number, quote, split_table, trimmed
from fastgibbs._models.categories import CodedTable, check_label_count, in_order, narrowed

_NOT_AVAILABLE = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
_MANY_ROWS = 8  # So many different values in as many rows name the rows.


def read_labelled(lines: Iterable[Line], header: bool | None, columns: Columns) -> CodedTable:
    """Return the codes of a text table."""
    marked = [row for row in split_table(lines, large_numbers=False) if row[1]]
    plain = [cells for _, cells, mark in marked if not mark and not is_empty(cells)]
    if not plain and not (plain := [cells for _, cells, _ in marked if not is_empty(cells)]):
        raise ValueError("the file has no rows")
    width = statistics.mode(map(len, reversed(plain)))
    # A row such as `#ff0000,large` has all its cells, and no space after the mark.
    rows = [
        (line, cells)
        for line, cells, mark in marked
        if (len(cells) == width and cells[0].strip()[1:2] != " " and width > 1)
        or not (mark or (is_empty(cells) and len(cells) != width))
    ]
    while rows and is_empty(rows[-1][1]):
        rows.pop()
    titles = list(itertools.takewhile(lambda row: _n_filled(row[1]) < min(2, width), rows))
    rows = rows[len(titles) :] or rows
    if not rows:
        raise ValueError("the file has no rows")
    if header is not False and _has_row_names(rows, width):
        rows[0] = rows[0][0], ["", *rows[0][1]]
        columns = columns._replace(drop=(*(columns.drop or ()), 0))
    rows = _of_one_width(rows, width)
    if header is None:
        header = _starts_with_names(rows, columns.drop or ())
        if header and _second_row_has_names(rows):
            _warn(
                f"line {rows[1][0]} was read as data, though none of its values occurs again; "
                f"if it holds the column names, give skip_lines={rows[1][0] - 1}"
            )
    if not header:
        rows = _of_one_width([row for row in titles if not is_empty(row[1])] + rows, width)
    return categories_of_rows(rows[0][1] if header else [], rows[header:], columns)


def categories_of_rows(
    names: list[str], rows: list[Row], columns: Columns, declared: Sequence[list[str]] = ()
) -> CodedTable:
    """Return the codes of rows of one width. A column's `declared` labels give their order."""
    if not rows:
        raise ValueError("the file has no rows below its names")
    cells, drop = list(zip(*(row for _, row in rows), strict=True)), columns.drop or ()
    written = [any(column) or bool(names and names[k]) for k, column in enumerate(cells)]
    kept = np.flatnonzero(kept_columns(len(cells), names, drop) & written).tolist()
    if not kept:
        raise ValueError("drop_columns leaves no column")
    codes, labels = np.empty((len(rows), len(kept)), np.int16), []
    for index, k in enumerate(kept):
        column, name = cells[k], names[k] if names else ""

        def place(cell: str, k: int = k, name: str = name) -> str:
            line = rows[cells[k].index(cell)][0]
            return f"line {line}, column {k + 1}" + (f" ({quote(name)})" if name else "")

        different = dict.fromkeys(column)
        is_named_so = bool(names) and (not name or is_id_name(name))
        is_id = len(different) == len(rows) and (is_named_so or len(rows) >= _MANY_ROWS)
        if is_id and columns.drop != ():
            raise id_error(place(column[0]), k, drop)
        for cell in different:
            _check_cell(cell, place)
        own = declared[k] if declared else []
        label_of = {cell: cell for cell in different} if own else _labels_of(different)
        order = own + in_order(set(label_of.values()) - set(own))
        check_label_count(len(order), f"the column that starts at {place(column[0])}")
        if not own:
            _warn_of_slips(label_of, column, place)
        code_of = {cell: order.index(label) for cell, label in label_of.items()}
        codes[:, index] = [code_of[cell] for cell in column]
        labels.append(order)
    return CodedTable(narrowed(codes, labels), labels, [names[k] for k in kept] if names else None)


def _n_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _has_row_names(rows: list[Row], width: int) -> bool:
    """Tell whether the first column names the rows, and has no name itself, as R writes it."""
    firsts = {cells[0] for _, cells in rows[1:] if len(trimmed(cells)) == width}
    return len(rows[0][1]) == width - 1 and len(firsts) == len(rows) - 1 > 0


def _of_one_width(rows: list[Row], width: int) -> list[Row]:
    for line, cells in rows:
        if len(cells) < width - 1 or len(trimmed(cells)) > width:
            raise ValueError(
                f"line {line} has {len(trimmed(cells))} cells, but most have {width}; give every "
                "row the same number, remove notes, and pass over titles with skip_lines=N"
            )
    return [(line, [cell.strip() for cell in [*cells, ""][:width]]) for line, cells in rows]


def _starts_with_names(rows: list[Row], drop: Sequence[int | str]) -> bool:
    """Names occur nowhere below, in columns whose values repeat. A row of data occurs again."""
    (line, first), below = rows[0], [cells for _, cells in rows[1:]]
    if any(isinstance(column, str) for column in drop):
        return True
    kept = np.flatnonzero(kept_columns(len(first), (), drop)).tolist()
    found = [(first[k], {cells[k] for cells in below}) for k in kept if first[k]]
    found = [(cell, others) for cell, others in found if len(others) < len(below)]
    numbers = [parse_number(cell) for cell in first if cell]
    counts_up = len(numbers) > 1 and numbers[0] in (0, 1) and None not in numbers
    counts_up = counts_up and bool((np.diff(np.array(numbers)) == 1).all())
    occurs = {cell in others for cell, others in found}
    if len(occurs) == 1 and not counts_up:
        return not occurs.pop()
    raise ValueError(f"line {line} may be column names or data; give header=True or header=False")


def _second_row_has_names(rows: list[Row]) -> bool:
    """Tell whether several columns have values that repeat, and the second row has none of them."""
    columns = zip(*(cells for _, cells in rows[1:]), strict=True)
    repeating = [column for column in columns if 2 * len(set(column[1:])) < len(column)]
    return len(repeating) > 1 and not any(column[0] in column[1:] for column in repeating)


def _warn_of_slips(
    label_of: dict[str, Any], column: Sequence[str], place: Callable[[str], str]
) -> None:
    """Warn of one label in two spellings, and of one stray word among numbers."""
    first_of: dict[str, str] = {}
    for cell, label in label_of.items():
        # Short labels, such as the genotypes AA and Aa, differ in case on purpose.
        if isinstance(label, str) and len(label) > 2:
            plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
            if (other := first_of.setdefault(plain, label)) != label:
                _warn(f"{place(cell)} has {label!r}, which is kept apart from {other!r}")
    words = [cell for cell in label_of if parse_number(cell) is None]
    is_stray = len(words) == 1 < len(label_of) - 1 and column.count(words[0]) == 1
    if is_stray and words[0].lower() not in _NOT_AVAILABLE:
        _warn(f"{place(words[0])} has {words[0]!r} among numbers, so all are read as text")


def _warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals["__name__"].startswith("fastgibbs."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def _check_cell(cell: str, place: Callable[[str], str]) -> None:
    if not cell:
        raise ValueError(
            f"{place(cell)} has no value; remove the row or the column, or fill in a category "
            "for missing values"
        )
    if "\N{REPLACEMENT CHARACTER}" in cell:
        raise ValueError(f"{place(cell)} is not UTF-8 text; save the file as UTF-8")
    if cell.lower() in _NOT_AVAILABLE:
        _warn(f"{cell!r} was read as a category of its own, and not as a missing value")


def _labels_of(cells: Iterable[str]) -> dict[str, Any]:
    """Take a column of numbers as numbers, so that 2 comes before 10, and 2.0 is 2.

    Texts that look the same are one label, however their accents and spaces are encoded.
    """
    numbers = {cell: parse_number(cell) for cell in cells}
    if any(n is None and cell.lower() not in _NOT_AVAILABLE for cell, n in numbers.items()):
        return {cell: unicodedata.normalize("NFC", " ".join(cell.split())) for cell in numbers}
    return {cell: cell if n is None else n if n % 1 else int(n) for cell, n in numbers.items()}
