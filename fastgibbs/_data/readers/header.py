"""Where a table's data starts: after any titles, and the columns' names."""

import itertools
import re
from typing import NamedTuple

from fastgibbs._data.readers.cells import is_empty
from fastgibbs._data.readers.options import ReadOptions
from fastgibbs._data.readers.row_roles import Role, RowJudge
from fastgibbs._data.readers.text import Row, parse_number, quote, trimmed, warn

_FEW_ROWS = 8  # Among so few, a row of data may well have categories that no other has.
_MOST_HEADERS = 6
_UNLIKELY = 0.02  # Data is seldom so unlike the other rows, whatever `header` says.


class Header(NamedTuple):
    """What stands above a table's data."""

    title: Row | None  # the last one
    names: Row | None
    n_rows: int  # So many rows at the top are no data.


def find_header(rows: list[Row], comments: list[Row], options: ReadOptions) -> Header:
    """Judge the first rows of a table. In a table of categories, `rows` are all of them."""
    filled = [index for index, (_, cells) in enumerate(rows) if not is_empty(cells)]
    if not filled:
        raise ValueError("the file has no rows")
    if options.header is False:
        return Header(None, None, filled[0])
    if (header := _qualtrics_header(rows)) is not None:
        if header.n_rows > filled[-1]:
            raise ValueError("the file has no rows below its names")
        return header
    judge = RowJudge([rows[index][1] for index in filled], options)
    header = Header(None, None, 0)
    for position, index in enumerate(filled):
        line, cells = rows[index]
        role = judge.role(position)
        if header.names is not None:
            # Names that do not span the table were a title, if other names follow.
            if options.header or role is not Role.NAMES or judge.spans(header.names[1], position):
                if options.categorical and not options.known.categories:
                    _doubt_more_headers([rows[k] for k in filled], judge, position, options.header)
                return header
        elif role is Role.TITLE:
            header = header._replace(title=rows[index])
            continue
        elif role is not Role.NAMES:
            names = _names_in_comments(comments, cells, role, options)
            if not options.header:
                _check_is_data(rows[index], role, header.title, options)
            if names or not options.header:
                return Header(header.title, names, index)
        header = Header(header.title, rows[index], index + 1)
    if options.categorical:
        raise ValueError("the file has no rows below its names")
    raise ValueError(
        f"the file has no rows of numbers or TRUE/FALSE; line {line} starts with "
        f"{quote(cells[0])}; for text categories give categorical=True"
    )


def _names_in_comments(
    comments: list[Row], first: list[str], role: Role, options: ReadOptions
) -> Row | None:
    """Return the last comment that has a name for each column, as NumPy writes a header."""
    if options.categorical and role is not Role.DATA:
        return None
    for line, names in reversed(comments):
        if options.header and role is Role.DATA and len(names) == 1:
            names = names[0].split()
        fits = len(trimmed(first)) <= len(names) <= len(first) and all(names)
        if fits and (options.header or all(parse_number(name) is None for name in names)):
            return line, names
    return None


def _check_is_data(first: Row, role: Role, title: Row | None, options: ReadOptions) -> None:
    """Refuse to go on without names, unless it is clear where the data starts."""
    if role is Role.UNCLEAR:
        raise ValueError(
            f"line {first[0]} may be column names or data; give header=True or header=False"
        )
    if options.categorical and title and len(title[1]) == len(first[1]):
        raise ValueError(
            f"line {title[0]} may be a title or data; give skip_lines={title[0]} or header=False"
        )


def _doubt_more_headers(rows: list[Row], judge: RowJudge, first: int, header: bool | None) -> None:
    """Among categories, further rows of names would pass for data. No row is empty."""
    positions = range(first, min(len(rows) - 1, first + _MOST_HEADERS))
    chances = list(itertools.takewhile(lambda p: p < 1, map(judge.chance_as_data, positions)))
    if not chances:
        return
    last = first + len(chances) - 1
    doubt = f"little or nothing of line {rows[first][0]} occurs again"
    fix = (
        f"if the data starts after line {rows[last][0]}, remove all but one row of names, "
        f"or give skip_lines={rows[last - 1][0]} to use the last"
    )
    if len(chances) > 1 or chances[0] < _UNLIKELY:
        raise ValueError(f"{doubt}; {fix}; if it is data, move it further down")
    if header is None and len(rows) > _FEW_ROWS:
        raise ValueError(f"{doubt}; {fix}; if it is data, give header=True")
    warn(f"{doubt}, and it was read as data; {fix}")


def _qualtrics_header(rows: list[Row]) -> Header | None:
    """Return the header of an export with rows of names, of questions, and of {"ImportId": ...}."""
    for index, (_, cells) in enumerate(rows[:_MOST_HEADERS]):
        if index and any(re.match(r"""\s*{\W*ImportId\b""", cell) for cell in cells):
            above = [row for row in rows[:index] if not is_empty(row[1])]
            return Header(None, above[-2:][0], index + 1) if above else None
    return None
