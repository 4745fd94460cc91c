"""Lines, cells and numbers: what the readers of text files share."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import IO, TypeAlias

Line: TypeAlias = tuple[int, str]  # A line's number, from 1, and its text.
Row: TypeAlias = tuple[int, list[str]]  # A line's number and its cells.

_MAX_LINE = 1 << 28
_DELIMITERS = "\t;,|"  # A comma comes after those that decimal commas go with.
_SAMPLE_LINES = 25
# Not a spreadsheet's failed cell, such as #N/A, #DIV/0! or ####, nor a column named #.
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A|[,;\t#]*[,;\t])|%)")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r'(?:^|;)[ "+-]*([1-9]\d{0,2}\.\d{3})[ "]*(?:;|$)')


def read_lines(stream: IO[bytes]) -> Iterator[Line]:
    """Yield the lines that are not blank."""
    # Only numbers matter, so a heading in a legacy encoding does no harm.
    with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
        for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), start=1):
            if "\0" in line:
                raise ValueError(
                    "this is neither UTF-8 text nor a binary format that fastgibbs reads; "
                    "if it is text, save it as UTF-8"
                )
            if len(line) == _MAX_LINE:
                raise ValueError(f"line {number} passes the limit of {_MAX_LINE:,} characters")
            if not line.isspace():
                yield number, line


def without_comments(lines: Iterable[Line]) -> Iterator[Line]:
    """Yield the lines that start with neither # nor %."""
    return (line for line in lines if not _COMMENT.match(line[1]))


def split_rows(lines: Iterable[Line], *, large_numbers: bool) -> Iterator[Row]:
    """Split lines at the delimiter that most of the first ones have, and skip empty rows.

    Semicolons come from countries that write 1200 as 1.200, so if `large_numbers` are possible,
    such a cell is refused.
    """
    lines = iter(lines)
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    delimiter = _choose_delimiter([line.strip() for _, line in sample])
    number = 0

    def texts() -> Iterator[str]:
        nonlocal number
        for number, text in itertools.chain(sample, lines):
            if large_numbers and delimiter == ";" and (found := _GROUPED.search(text)):
                raise ValueError(
                    f"line {number} has {found[1]}, where the point may mark thousands or "
                    "decimals; save the file without thousands separators and with decimal commas"
                )
            yield text.strip().replace("\t", " ") if delimiter == " " else text.rstrip(" \n") + "\n"

    try:
        for cells in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True):
            if any(map(str.strip, cells)):
                yield number, cells
    except csv.Error as error:
        raise ValueError(
            f"line {number} cannot be split into cells ({error}); look for an unclosed quote"
        ) from None


def _choose_delimiter(sample: list[str]) -> str:
    # Titles and column names may hold any punctuation, so judge by the lines of numbers.
    numeric = [s for s in sample if re.search(r"\d", s) and not re.search(r"[^\W\d_eE]", s)]
    sample = numeric or sample
    for delimiter in _DELIMITERS:
        if 2 * sum(delimiter in line for line in sample) >= len(sample):
            return delimiter
    return " "


def trimmed(cells: list[str]) -> list[str]:
    """Return the cells, stripped, up to the last that is not empty."""
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def parse_number(cell: str) -> float | None:
    """Return the finite number in a cell, or None. "0,5" is a half, but "1,234" is ambiguous."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    if _THOUSANDS.fullmatch(cell):
        return None
    cell = cell.replace(",", ".")
    if not _NUMBER.fullmatch(cell):
        return None
    number = float(cell)
    return number if math.isfinite(number) else None


def quote(text: str) -> str:
    """Return a piece of a file as it may stand in a one-line message."""
    text = text.strip()
    return repr(text if len(text) <= 40 else text[:37] + "...")
