"""Weka's ARFF files: declarations of the attributes, then @data and one row on each line.

SciPy's reader is not used: it splits quoted values at commas, keeps their escapes, drops surplus
cells in silence, and takes neither sparse rows nor strings.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from fastgibbs._data.readers.arrays import check_sparse_size
from fastgibbs._data.readers.cells import MissingMarks, is_empty
from fastgibbs._data.readers.delimited import CellTable
from fastgibbs._data.readers.options import ReadOptions
from fastgibbs._data.readers.text import Line, Row, quote
from fastgibbs._models.columns import check_distinct, listed

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_CELL = re.compile(rf"(?:^|[,\t])((?:{_QUOTED}|[^,\t])*+)")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]++)\s*"
    r"(?:{(?P<values>.+)}|(?:numeric|real|integer|string|date)\b.*)",
    re.IGNORECASE,
)
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"} | {sign: sign for sign in "\\'\"%"}


def is_arff(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines is in this format."""
    return any(re.match(r"\s*@(relation|attribute)\s", text, re.I) for _, text in first_lines)


def split_arff(lines: Iterable[Line], options: ReadOptions) -> CellTable:
    """Return the cells of all attributes, with the nominal values that they declare."""
    lines = ((line, text) for line, written in lines if (text := _without_comment(written)))
    header = itertools.takewhile(lambda line: line[1].lower() != "@data", lines)
    names, nominal = _read_attributes(header)
    rows = _rows(lines, names, nominal)
    first = next(rows, None)
    if first is None:
        raise ValueError("the file has no rows after a line @data")
    kept = options.kept_columns(len(names), names).nonzero()[0].tolist()
    table = CellTable(names, kept, itertools.chain([first], rows), nominal)
    return table._replace(rows=_only_declared(table, options.missing))


def _without_comment(text: str) -> str:
    found = _BEFORE_COMMENT.match(text) if "%" in text else None
    return (found[0] if found else text).strip()


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if cell[:1] not in "'\"" or not re.fullmatch(_QUOTED, cell):
        return cell
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), cell[1:-1])


def _read_attributes(header: Iterable[Line]) -> tuple[list[str], list[list[str]]]:
    """Return each attribute's name, and its nominal values if it has any."""
    names: list[str] = []
    nominal = []
    for line, text in header:
        if not text.lower().startswith("@attribute"):
            if names:
                raise _attribute_error(line, text, "expected a line @attribute or @data")
            continue
        if not (found := _ATTRIBUTE.fullmatch(text)) or not _unquoted(found["name"]):
            raise _attribute_error(line, text, "the types are numeric, string, date and {a,b,...}")
        values = _cells(found["values"].strip()) if found["values"] else []
        if len(set(values)) < len(values):
            raise _attribute_error(line, text, "a value is declared twice")
        names.append(_unquoted(found["name"]))
        nominal.append(values)
    if not names:
        raise ValueError("the file needs a line '@attribute NAME TYPE' for each column")
    check_distinct(names)
    return names, nominal


def _attribute_error(line: int, text: str, why: str) -> ValueError:
    return ValueError(f"the ARFF attributes cannot be read: line {line} is {quote(text)}; {why}")


def _split(text: str) -> list[str]:
    return _CELL.findall(text) if re.search("['\"\t]", text) else text.split(",")


def _cells(text: str) -> list[str]:
    """Split at commas or tabs outside quotes."""
    if "\t" in text:
        text = re.sub(rf"({_QUOTED})|\s*,\s*", lambda found: found[1] or ",", text)
    return list(map(_unquoted, _split(text)))


def _only_declared(table: CellTable, missing: MissingMarks) -> Iterator[Row]:
    """Yield the rows, and refuse a nominal value that its attribute does not declare."""
    declared = {k: set(table.declared[k]) for k in table.kept if table.declared[k]}
    for line, cells in table.rows:
        for column, values in declared.items():
            if (cell := cells[column]) not in values and not missing.matches(cell):
                raise ValueError(
                    f"{table.place(line, column)} is {quote(cell)}, which is not declared among "
                    f"{listed(table.declared[column])}; correct it or declare it, or if it means "
                    f"no answer, give missing=[{quote(cell)}]"
                )
        yield line, cells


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
            cells = _cells(text)
        if len(cells) != len(names) or is_empty(cells):
            raise ValueError(
                f"line {line} has {len(cells) * (not is_empty(cells))} values for {len(names)} "
                "attributes; give one for each, with commas between them, and no row weight"
            )
        yield line, cells


def _fill(cells: list[str], line: int, text: str) -> int:
    """Enter the values of a sparse row such as {0 1, 7 yes}, and return how many there are."""
    inner = re.sub(rf"({_QUOTED})|\s+", lambda found: found[1] or " ", text[1:-1]).strip()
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
