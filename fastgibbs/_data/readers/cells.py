"""What a cell of a text table holds."""

import functools
import math
from enum import Enum, auto

from fastgibbs._data.readers.text import parse_number

# Cells hold finite numbers, so these two are free to mark the others.
MISSING, TEXT = math.nan, math.inf


class Spelling(Enum):
    NUMBER = auto()
    TRUE_FALSE = auto()
    YES_NO = auto()
    T_F = auto()
    Y_N = auto()
    MISSING = auto()
    TEXT = auto()


LETTERS = frozenset({Spelling.T_F, Spelling.Y_N})
WORDS = LETTERS | {Spelling.TRUE_FALSE, Spelling.YES_NO}

_PAIRS = {
    Spelling.TRUE_FALSE: ("false", "true"),
    Spelling.YES_NO: ("no", "yes"),
    Spelling.T_F: ("f", "t"),
    Spelling.Y_N: ("n", "y"),
}
_KNOWN = {
    word: (float(bit), kind) for kind, pair in _PAIRS.items() for bit, word in enumerate(pair)
} | dict.fromkeys(
    ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."],
    (MISSING, Spelling.MISSING),
)


def _parse(cell: str) -> tuple[float, Spelling]:
    if (number := parse_number(cell)) is not None:
        return number, Spelling.NUMBER
    return _KNOWN.get(cell.strip().lower(), (TEXT, Spelling.TEXT))


@functools.lru_cache(maxsize=4096)  # Binary data has very few different cells.
def value(cell: str) -> float:
    """Return a cell's number, or MISSING or TEXT."""
    return _parse(cell)[0]


@functools.lru_cache(maxsize=4096)
def spelling(cell: str) -> Spelling:
    """Return the way in which a cell's value is written."""
    return _parse(cell)[1]


def is_empty(cells: list[str]) -> bool:
    """Tell whether a row has nothing but delimiters."""
    return not any(map(str.strip, cells))
