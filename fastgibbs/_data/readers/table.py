"""Text tables as people save them. Whatever could be read in two ways is refused."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fastgibbs._data.readers.cells import LETTERS, TEXT, Spelling, is_empty, spelling, value
from fastgibbs._data.readers.comments import split_comments
from fastgibbs._data.readers.header import split_header
from fastgibbs._data.readers.ids import IdFinder, id_error, numbers_the_rows
from fastgibbs._data.readers.levels import BLOCK_CELLS, Block, Columns, Table, kept_columns
from fastgibbs._data.readers.text import SAMPLE_LINES, Line, Row, quote, split_table, trimmed

_ONLY_FIRST_QUOTED = re.compile(r'"[^"]*"[^"]+')
_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


def read_table(lines: Iterable[Line], header: bool | None, columns: Columns) -> Table:
    """Return the names and numbers of a table with delimiters."""
    drop = columns.drop or ()
    lines = iter(lines)
    head = list(itertools.islice(lines, SAMPLE_LINES))
    marked_rows = split_table(itertools.chain(head, lines), large_numbers=columns.any_level)
    comments, rows = split_comments(marked_rows, bool(drop))
    names, first, rows = split_header(
        _without_empty_end(rows), comments, header=header, drop=drop, any_level=columns.any_level
    )
    width = len(trimmed(first[1]))
    # An empty row that has all its delimiters is a row of missing values, as pandas writes one.
    rows = (row for row in rows if len(row[1]) >= width or not is_empty(row[1]))
    quoted = any(line == first[0] and _ONLY_FIRST_QUOTED.fullmatch(text) for line, text in head)
    return table_of_rows(names, first, rows, columns, first_quoted=quoted)


def table_of_rows(
    names: Row | None, first: Row, rows: Iterator[Row], columns: Columns, first_quoted: bool = False
) -> Table:
    """Return the table whose rows of data are these, of which `first` sets the length."""
    n_rows = max(16, BLOCK_CELLS // len(first[1]))
    batches = iter(lambda: list(itertools.islice(rows, n_rows)), [])
    sample = next(batches)
    layout = _Layout(names, first, sample, columns, first_quoted)
    return Table(layout.kept_names or None, layout.blocks(itertools.chain([sample], batches)))


def _without_empty_end(rows: Iterator[Row]) -> Iterator[Row]:
    """Leave out the empty rows that a spreadsheet writes after the last one."""
    held: list[Row] = []
    for row in rows:
        if is_empty(row[1]):
            held.append(row)
            continue
        if held:
            yield from held
            held.clear()
        yield row


class _Layout:
    """Which columns a table has, going by its names and its first rows of data."""

    def __init__(
        self, names: Row | None, first: Row, sample: list[Row], columns: Columns, first_quoted: bool
    ) -> None:
        self.first_line, cells = first
        self.drop = columns.drop or ()
        self.n_written = len(cells)
        even = [cells, *(other for _, other in sample if len(other) == len(cells))]
        filled = [any(other[i].strip() for other in even) for i in range(len(cells))]
        n_cells = len(filled) - filled[::-1].index(True)

        self.names = trimmed(names[1]) if names else []
        # R gives no name to the column of row names. One name alone may well be a title.
        one_short = 0 < len(self.names) == n_cells - 1 or 0 < len(self.names) == len(cells) - 1
        row_names = (
            one_short
            and len(self.names) < n_cells
            and (len(self.names) > 1 or columns.drop is None or first_quoted)
            and (0 in self.drop or _are_row_names(even[1:], first_quoted, columns.any_level))
        )
        if row_names:
            self.names = ["", *self.names]
        if len(self.names) == 1 and len(cells) > 1:
            self.names = []  # A title.
        if names and self.names and not len(trimmed(cells)) <= len(self.names) <= len(cells):
            raise ValueError(
                f"line {names[0]} has {len(self.names)} names, but line {self.first_line} has "
                f"{len(trimmed(cells))} cells; name every column, or pass over the names with "
                f"skip_lines={names[0]}"
                + ("; if the first column names the rows, give drop_columns=[0]" * one_short)
            )
        self.width = max(n_cells, len(self.names))
        # A column with neither a name nor a value so far is a margin, and must stay empty.
        pairs = itertools.zip_longest(self.names, filled[: self.width])
        self.margin = np.array([not (name or has_cells) for name, has_cells in pairs])
        keep = kept_columns(self.width, self.names, self.drop)
        keep[0] &= not row_names
        self.columns = np.flatnonzero(keep & ~self.margin)
        self.margin &= keep
        if not self.columns.size:
            raise ValueError("drop_columns leaves no column")
        self.kept_names = list(map(self._name, self.columns.tolist())) if self.names else []
        self.ids = None if columns.drop == () else IdFinder(self.kept_names, columns.any_level)
        self.has_numbers = np.zeros(len(self.columns), dtype=bool)
        self.first_letter: dict[int, tuple[int, str]] = {}  # A kept column's first y, n, t or f.

    def blocks(self, batches: Iterable[list[Row]]) -> Iterator[Block]:
        """Yield each batch's block, and at the end refuse a row that sums up the others."""
        sums, n_rows = np.zeros(len(self.columns)), 0
        for rows in batches:
            block = self._block(rows)
            yield block
            with np.errstate(over="ignore", invalid="ignore"):
                sums += np.nansum(block.values, axis=0)
            n_rows += len(rows)
        (line, cells), last = rows[-1], block.values[-1]
        # By chance, a last row may be the sum of a few rows, or of small counts.
        adds_up = n_rows > 3 and (last > 1).sum() > 1 and np.allclose(sums / 2, last, atol=0)
        if adds_up or _TOTAL.fullmatch(cells[0].strip()):
            raise ValueError(f"line {line} looks like a total of the rows above it; remove it")

    def _block(self, rows: list[Row]) -> Block:
        """Return the kept columns, with NaN for missing cells."""
        cells = list(itertools.chain.from_iterable(map(self._fitted, rows)))
        parsed = {cell: value(cell) for cell in set(cells)}
        values = np.fromiter(map(parsed.__getitem__, cells), np.float64).reshape(-1, self.width)
        for column in np.flatnonzero(self.margin).tolist():
            if not np.isnan(values[:, column]).all():
                raise self._late_column(column)
        values = values[:, self.columns]
        if self.ids and (index := self.ids.find(values)) is not None:
            column = self.columns[index]
            raise id_error(self._place(self.first_line, column), column, self.drop)
        for row, index in np.argwhere(values == TEXT)[:1]:
            (line, written), column = rows[row], int(self.columns[index])
            advice = f"correct it, remove the row, or give drop_columns={[*self.drop, column]}"
            if line == self.first_line:
                advice += f"; for names give header=True, and for a title skip_lines={line}"
            advice += "; for text categories give categorical=True"
            raise ValueError(
                f"{self._place(line, column)} is {quote(written[column])}, "
                f"not a plain number or TRUE/FALSE; {advice}"
            )
        self._refuse_stray_letters(cells, parsed, values, rows)
        if self.width == 1 and any(re.fullmatch("0[01]+", cell) for cell in parsed):
            raise ValueError("the rows are strings of bits; put commas or spaces between the bits")
        return Block(
            values,
            lambda row, index: self._place(rows[row][0], self.columns[index]),
            missing="has no value",
        )

    def _refuse_stray_letters(
        self, cells: list[str], different: Iterable[str], values: np.ndarray, rows: list[Row]
    ) -> None:
        """Among numbers, a letter means something else, such as T for a trace."""
        numbers = np.isfinite(values)
        spellings = {cell: spelling(cell) for cell in different}
        if set(spellings.values()) - {Spelling.NUMBER, Spelling.MISSING, Spelling.TEXT}:
            written = np.fromiter(map(spellings.__getitem__, cells), object)
            written = written.reshape(-1, self.width)[:, self.columns]
            numbers = written == Spelling.NUMBER
            letters = np.logical_or.reduce([written == kind for kind in LETTERS])
            for index in np.flatnonzero(letters.any(axis=0)).tolist():
                line, row = rows[letters[:, index].argmax()]
                self.first_letter.setdefault(index, (line, row[self.columns[index]]))
        self.has_numbers |= numbers.any(axis=0)
        for index, (line, letter) in self.first_letter.items():
            if self.has_numbers[index]:
                raise ValueError(
                    f"{self._place(line, self.columns[index])} is {quote(letter)}, in a column "
                    "that also has numbers; write all its values in one way"
                )

    def _fitted(self, row: Row) -> list[str]:
        line, cells = row
        if len(cells) == self.width:
            return cells
        n_cells = len(trimmed(cells))
        if n_cells <= self.width < len(cells):
            return cells[: self.width]
        if self.width < n_cells <= self.n_written:
            raise self._late_column(self.width)
        raise ValueError(
            f"line {line} has {n_cells} cells, but line {self.first_line} has {self.width}; "
            "give every row the same number, and remove notes and totals"
            + (f"; if line {self.first_line} has names, give header=True" * (n_cells > self.width))
        )

    def _late_column(self, column: int) -> ValueError:
        return ValueError(
            f"{self._place(self.first_line, column)} has no value, and later rows have one; "
            "fill it in, name the column or remove it"
        )

    def _name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""

    def _place(self, line: int, column: int) -> str:
        name = self._name(column)
        return f"line {line}, column {column + 1}" + (f" ({quote(name)})" if name else "")


def _are_row_names(rows: Sequence[list[str]], quoted: bool, any_level: bool) -> bool:
    """Tell whether the first column names the rows, and cannot be data that lacks a name."""
    rows = [cells for cells in rows if not is_empty(cells)]
    if len({cells[0] for cells in rows}) < len(rows):
        return False
    values = np.array([[value(cell) for cell in cells] for cells in rows]).reshape(len(rows), -1)
    names = values[:, 0]
    if quoted or (names == TEXT).any():
        return True
    if not any_level:
        return bool((names > 1).any())
    counts = len(names) > 1 and np.array_equal(names, np.arange(len(names)) + 1)
    return counts or bool(numbers_the_rows(values)[0])
