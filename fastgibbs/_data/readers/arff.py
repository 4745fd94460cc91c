"""Weka's ARFF files: declarations of the attributes, then @data and one row on each line.

SciPy reads the declarations. The rows are read as those of any table, because its reader drops
surplus cells in silence, and takes neither sparse rows nor strings.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator

from fastgibbs._data.readers.arrays import check_sparse_size
from fastgibbs._data.readers.cells import is_empty
from fastgibbs._data.readers.delimited import CellTable
from fastgibbs._data.readers.options import ReadOptions
from fastgibbs._data.readers.text import Line, Row, quote

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_CELL = re.compile(rf"(?:^|[,\t])((?:{_QUOTED}|[^,\t])*+)")
# SciPy takes no text, and only the names and the nominal values are wanted of it.
_TEXT_TYPE = re.compile(rf"^(@attribute\s+(?:{_QUOTED}|\S+)\s+)(string|date)\b.*", re.IGNORECASE)


def is_arff(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines is in this format."""
    return any(re.match(r"\s*@(relation|attribute)\s", text, re.I) for _, text in first_lines)


def split_arff(lines: Iterable[Line], options: ReadOptions) -> CellTable:
    """Return the cells of all attributes, with the nominal values that they declare."""
    lines = ((line, text) for line, written in lines if (text := _without_comment(written)))
    header = itertools.takewhile(lambda line: line[1].lower() != "@data", lines)
    names, nominal = _read_attributes([text for _, text in header])
    rows = _rows(lines, names, nominal)
    first = next(rows, None)
    if first is None:
        raise ValueError("the file has no rows after a line @data")
    kept = options.kept_columns(len(names), names).nonzero()[0].tolist()
    return CellTable(names, kept, itertools.chain([first], rows), nominal)


def _without_comment(text: str) -> str:
    found = _BEFORE_COMMENT.match(text) if "%" in text else None
    return (found[0] if found else text).strip()


def _unquoted(cell: str) -> str:
    return cell.strip().strip("'\"")


def _read_attributes(header: list[str]) -> tuple[list[str], list[list[str]]]:
    """Return each attribute's name, and its nominal values if it has any."""
    from scipy.io import arff

    header = [_TEXT_TYPE.sub(r"\1numeric", text).replace('"', "'") for text in header]
    limit = csv.field_size_limit()
    try:
        _, attributes = arff.loadarff(io.StringIO("\n".join([*header, "@data\n"])))
    except (arff.ArffError, csv.Error, LookupError, StopIteration, TypeError, ValueError) as error:
        raise ValueError(f"the ARFF attributes cannot be read ({error})") from None
    finally:
        csv.field_size_limit(limit)  # SciPy changes it for the whole process.
    names = [_unquoted(name) for name in attributes]
    if not names or not all(names):
        raise ValueError("the file needs a line '@attribute NAME TYPE' for each column")
    return names, [[_unquoted(cell) for cell in attributes[name][1] or ()] for name in attributes]


def _split(text: str) -> list[str]:
    return _CELL.findall(text) if re.search("['\"\t]", text) else text.split(",")


def _rows(lines: Iterable[Line], names: list[str], nominal: list[list[str]]) -> Iterator[Row]:
    # What a sparse row leaves out is 0, which for a nominal attribute is its first value.
    zeros = [values[0] if values else "0" for values in nominal]
    n_entries = 0
    for n_rows, (line, text) in enumerate(lines, start=1):
        if text[0] == "{":
            cells = zeros.copy()
            n_entries += _fill(cells, line, text)
            check_sparse_size(n_rows, len(names), n_entries)
        else:
            cells = [_unquoted(cell) for cell in _split(re.sub(r"\s*,\s*", ",", text))]
        if len(cells) != len(names) or is_empty(cells):
            raise ValueError(
                f"line {line} has {len(cells) * (not is_empty(cells))} values for {len(names)} "
                "attributes; give one for each, with commas between them, and no row weight"
            )
        yield line, cells


def _fill(cells: list[str], line: int, text: str) -> int:
    """Enter the values of a sparse row such as {0 1, 7 yes}, and return how many there are."""
    inner = re.sub(r"\s+", " ", text[1:-1]).strip()
    pairs = [entry.strip().partition(" ") for entry in _split(inner)] if inner else []
    given = {
        int(index): _unquoted(cell)
        for index, _, cell in pairs
        if re.fullmatch("[0-9]{1,9}", index) and cell
    }
    if text[-1] != "}" or len(given) < len(pairs) or max(given, default=0) >= len(cells):
        raise ValueError(
            f"line {line} is {quote(text)}; a sparse row has pairs of a value's own position, "
            f"from 0 to {len(cells) - 1}, and the value, such as {{0 1, 2 1}}, and no row weight"
        )
    for index, cell in given.items():
        cells[index] = cell
    return len(given)
