"""Lists of pairs with a value each: what edge lists and QUBO files have in common."""

import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias
from unicodedata import normalize

import numpy as np
import scipy.sparse

from fastgibbs._data.readers.cells import MISSING_WORDS
from fastgibbs._data.readers.text import Line, Row, parse_number, quote, split_rows, trimmed, warn
from fastgibbs._dbn import DBN
from fastgibbs._models import Model

Node: TypeAlias = Any  # its name or number in the file
Labelled: TypeAlias = tuple[Model | DBN, list[Node] | None]  # a model, and the names of its units

# Nodes without an edge take memory that no byte of the file accounts for.
_MAX_SPARE_NODES = 1_000_000
_NO_NODE = MISSING_WORDS | {"none", "inf", "-"}  # Among numbers, these are faults and not names.
_DICTIONARY = re.compile(r"""\{\s*(?:.*['"]weight['"]: *(?:np\.\w+\()?([^,)}]+))?[^{}]*\}\s*$""")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_WIDE_TUPLE = re.compile(r"\uff08([-\d., ]+)\uff09")  # in full-width brackets
_TUPLE = re.compile(r"(?<![^\s,;|])\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)(?![^\s,;|])")
_LITERALS = re.compile(r"(?:[-+.\d,() ]|'[^']*'|np\.[a-z]+)*")


class LoopError(ValueError):
    """A list that was taken for a graph has an entry on the diagonal."""


class Pairs(NamedTuple):
    """One entry for each line. Once nodes are `numbered`, the ends are units, from 0."""

    lines: np.ndarray
    first: np.ndarray  # indices into `names`
    second: np.ndarray
    values: np.ndarray
    names: list[Node]

    def where(self, mask: np.ndarray) -> "Pairs":
        return Pairs(
            self.lines[mask], self.first[mask], self.second[mask], self.values[mask], self.names
        )

    def line_with(self, name: int) -> int:
        return int(self.lines[(self.first == name) | (self.second == name)][0])

    def matrix(self, values: np.ndarray) -> scipy.sparse.csr_array:
        """Return the square matrix with `values` at the pairs. Repeats add up."""
        shape = len(self.names), len(self.names)
        return scipy.sparse.csr_array((values, (self.first, self.second)), shape=shape)


def pair_rows(lines: Iterable[Line]) -> Iterator[Row]:
    """Split lines into cells. Numbers that white space parts are cells whatever the delimiter."""
    plain = ((line, _without_python(line, text)) for line, text in lines)
    for line, cells in split_rows(plain, large_numbers=True):
        cells = trimmed(cells)
        if len(cells) < 3:
            words = " ".join(cells).split()
            if len(words) > len(cells) and all(cells) and None not in map(parse_number, words):
                cells = words
        yield line, cells


def _without_python(line: int, text: str) -> str:
    """Make cells of what networkx writes: nodes such as (0, 1), and then {'weight': 2}."""
    n_dictionaries = 0
    if "}" in text:
        text, n_dictionaries = _DICTIONARY.subn(lambda found: found[1] or "1", text)
    if not text.isascii():
        text = _WIDE_TUPLE.sub(r"(\1)", text)
    if "(" in text and '"' not in text:
        text = _TUPLE.sub(lambda m: f'"{m[0]}"' if _LITERALS.fullmatch(m[0]) else m[0], text)
    if n_dictionaries and len(text.split()) > 3 and not set(text) & set(',;|\t"'):
        raise ValueError(
            f"line {line} has spaces in a node's name, and between the nodes too; "
            "write the edges with another delimiter, such as a comma"
        )
    return text


def whole_numbers(cells: list[str]) -> list[int] | None:
    """Return the cells as whole numbers from 0, if that is what they all are."""
    numbers = [parse_number(cell) for cell in cells]
    whole = [int(x) for x in numbers if x is not None and x.is_integer() and x >= 0]
    return whole if len(whole) == len(cells) else None


def read_pairs(rows: Iterable[Row], weighted: bool = True) -> Pairs:
    """Read rows of two names and a value, or of two names alone, whose value is 1."""
    codes: dict[str, int] = {}
    table = array("q")
    values = array("d")
    has_decimal_commas = False
    grouped = None  # the first value that may have a point between its thousands
    for line, cells in rows:
        fits = len(cells) == 2 + weighted and cells[0] and cells[1]
        value = None if not fits else parse_number(cells[2]) if weighted else 1.0
        if value is None:
            wanted = "two nodes and a plain number, such as '1 2 1'" if weighted else "two nodes"
            raise ValueError(f"line {line} is {quote(' '.join(cells))}; expected {wanted}")
        first = codes.setdefault(normalize("NFC", cells[0]), len(codes))
        table.extend((line, first, codes.setdefault(normalize("NFC", cells[1]), len(codes))))
        values.append(value)
        if weighted and "," in cells[2]:
            has_decimal_commas = True
        elif weighted and cells[2][-4:-3] == "." and not grouped and _GROUPED.fullmatch(cells[2]):
            grouped = line, cells[2]
    if grouped and has_decimal_commas:
        raise ValueError(
            f"line {grouped[0]} has {grouped[1]}, and other lines have decimal commas; "
            "save the file without thousands separators"
        )
    lines, firsts, seconds = np.array(table, np.int64).reshape(-1, 3).T
    return Pairs(lines, firsts, seconds, np.array(values), list(codes))


def check_counts(n_nodes: int, n_claimed: int, n_found: int, what: str) -> None:
    """Refuse a header that does not fit the file."""
    if not 0 < n_nodes <= 2 * n_claimed + _MAX_SPARE_NODES:
        raise ValueError(
            f"the header claims {n_nodes:,.15g} nodes for {n_claimed:,.15g} {what}; there must be "
            f"at least 1, and at most {_MAX_SPARE_NODES:,} more than twice the {what}"
        )
    if n_found != n_claimed:
        raise ValueError(
            f"the header claims {n_claimed:,.15g} {what}, and the file holds {n_found:,}; "
            "it is cut short, or its header needs correcting"
        )


def numbered(pairs: Pairs, n_nodes: int, start: int | None = None) -> Pairs:
    """Give units to nodes that are numbered from `start`: by default 1, or 0 if 0 occurs."""
    numbers = [parse_number(name) for name in pairs.names]
    if start is None:
        start = 0 if 0 in numbers and n_nodes not in numbers else 1
    for k, number in enumerate(numbers):
        if number is None or not number.is_integer() or not 0 <= number - start < n_nodes:
            shown = quote(pairs.names[k]) if number is None else f"{number:.15g}"
            raise ValueError(
                f"line {pairs.line_with(k)} has node {shown}; "
                f"number the nodes from {start} to {start + n_nodes - 1}"
            )
    units = np.array(numbers, np.int64) - start
    return _renamed(pairs, units, list(range(start, start + n_nodes)))


def labelled(pairs: Pairs, unused: bool = True) -> Pairs:
    """Give units to the nodes of a file that does not say how many there are.

    Names take units in order of appearance, and numbers in order of size. With `unused`, numbers
    that are left out get a unit too, so that units follow the numbering, unless they are most.
    """
    if not len(pairs.lines):
        raise ValueError("the file lists no pairs of nodes")
    if any(parse_number(name) is None and name.lower() not in _NO_NODE for name in pairs.names):
        for k in (k for k, name in enumerate(pairs.names) if "\N{REPLACEMENT CHARACTER}" in name):
            raise ValueError(f"line {pairs.line_with(k)} is not UTF-8 text; save the file as UTF-8")
        _warn_of_slips(pairs.names)
        return pairs
    numbers = []
    for k, name in enumerate(pairs.names):
        if (whole := whole_numbers([name])) is None:
            raise ValueError(
                f"line {pairs.line_with(k)} has node {name}; "
                "nodes are names, or whole numbers from 0"
            )
        # A long id has more digits than a float keeps.
        numbers.append(int(name) if name.isdecimal() else whole[0])
    used = sorted(set(numbers))
    if unused and used[-1] <= 2 * len(used):
        return numbered(pairs, used[-1] + (used[0] == 0), min(used[0], 1))
    unit_of = {number: unit for unit, number in enumerate(used)}
    return _renamed(pairs, np.array([unit_of[number] for number in numbers]), used)


def _warn_of_slips(names: list[str]) -> None:
    """Warn of the first two names that differ only in case, spaces, width or a last point."""
    seen: dict[str, str] = {}
    for name in names:
        key = "".join(normalize("NFKC", name).casefold().split()).rstrip(".")
        if (len(key) > 1 or key.isdigit()) and seen.setdefault(key, name) != name:
            warn(
                f"the nodes {quote(seen[key])} and {quote(name)} are kept apart; "
                "spell them alike if they are one"
            )
            return


def _renamed(pairs: Pairs, units: np.ndarray, names: list[Node]) -> Pairs:
    return pairs._replace(first=units[pairs.first], second=units[pairs.second], names=names)


def each_once(pairs: Pairs, mirrors: bool = True) -> Pairs:
    """Refuse a pair that is given twice: it may mean one value, or two that add up.

    With `mirrors`, a list in which every pair stands once in each direction, with one value, is a
    symmetric matrix, and its upper triangle is returned.
    """
    low = np.minimum(pairs.first, pairs.second)
    high = np.maximum(pairs.first, pairs.second)
    order = np.lexsort((high, low))
    repeats = np.flatnonzero((np.diff(low[order]) == 0) & (np.diff(high[order]) == 0))
    if not len(repeats):
        return pairs
    earlier = order[repeats]
    later = order[repeats + 1]
    is_mirror = (
        mirrors
        & (pairs.first[earlier] != pairs.first[later])
        & (pairs.values[earlier] == pairs.values[later])
        & (np.diff(repeats, prepend=-2) > 1)
    )
    is_single = low != high
    is_single[earlier] = False
    is_single[later] = False
    if is_mirror.all() and not is_single.any():
        return pairs.where(pairs.first <= pairs.second)
    if is_mirror.all() and is_single.sum() < len(repeats):
        k = is_single.argmax()
        raise ValueError(
            f"line {pairs.lines[k]} joins nodes {pairs.names[low[k]]} and {pairs.names[high[k]]} "
            "in one direction, and most pairs stand in both; list each pair once, or each twice"
        )
    a = earlier[is_mirror.argmin()]
    b = later[is_mirror.argmin()]
    raise ValueError(
        f"lines {pairs.lines[a]} and {pairs.lines[b]} both join nodes {pairs.names[low[a]]} and "
        f"{pairs.names[high[a]]}; list each pair once, with its whole weight"
    )
