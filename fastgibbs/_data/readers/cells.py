"""What a cell of a text table holds: a number, a word for a bit, a mark of no answer, or text."""

import math
import numbers
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from fastgibbs._data.readers.text import parse_number, warn
from fastgibbs._models.missing_codes import BLANK_MARKS

Mark: TypeAlias = str | float

MISSING_WORDS = BLANK_MARKS | {"na", "n/a", "nan", "null"}


class Spelling(Enum):
    """How a cell is written. A pair of words has the one for 0 first."""

    NUMBER = auto()
    MISSING = auto()
    TEXT = auto()
    TRUE_FALSE = "false", "true"
    YES_NO = "no", "yes"
    T_F = "f", "t"
    Y_N = "n", "y"


LETTERS = frozenset({Spelling.T_F, Spelling.Y_N})
WORDS = LETTERS | {Spelling.TRUE_FALSE, Spelling.YES_NO}
_BITS = {word: (float(bit), pair) for pair in WORDS for bit, word in enumerate(pair.value)}


class MissingMarks(NamedTuple):
    """The marks that mean no answer. Words are in lower case."""

    numbers: frozenset[float] = frozenset()
    words: frozenset[str] = frozenset()
    usual_words: frozenset[str] = MISSING_WORDS  # These count without being listed.
    is_allowed: bool = True  # `missing=[]` says that no cell is missing.

    def parse(self, cell: str) -> tuple[float, Spelling]:
        """Return a cell's number, or NaN if it has none, and its spelling."""
        number = parse_number(cell)
        if number is None:
            word = cell.strip().lower()
            if word not in self.words and word not in self.usual_words:
                return _BITS.get(word, (math.nan, Spelling.TEXT))
        elif number not in self.numbers:
            return number, Spelling.NUMBER
        return math.nan, Spelling.MISSING

    def spelling(self, cell: str) -> Spelling:
        """Return how a cell is written."""
        return self.parse(cell)[1]

    def matches(self, cell: str) -> bool:
        """Tell whether a cell means no answer."""
        return self.spelling(cell) is Spelling.MISSING

    def is_listed(self, cell: str) -> bool:
        """Tell whether the user gave this mark."""
        return self._replace(usual_words=frozenset()).matches(cell)

    def doubt(self, place: str, values: Sequence[Mark]) -> None:
        """Refuse values that may mean no answer, of which the first stands at this place.

        `missing=[]` makes them values, and so does a list with the blank cell, with a warning.
        """
        if not self.is_allowed:
            return
        listed = [int(k) if k.is_integer() else k for k in sorted(self.numbers)]
        marks: list[Mark] = [*listed, *sorted(self.words)]
        doubt = (
            f"{place} has {values[0]!r}, which looks like a mark of no answer; "
            f"if it is one, give missing={list(dict.fromkeys([*marks, *values]))}"
        )
        if "" not in self.words:
            raise ValueError(
                f"{doubt}; if it is a real value, keep it with missing=[], "
                f"or with missing={['', *marks]} if other cells are missing"
            )
        warn(f"{doubt}; it was read as a value")


def check_missing(missing: Mark | Iterable[Mark] | None, categorical: bool) -> MissingMarks:
    """Return the marks that a user's `missing` stands for."""
    if missing is None:
        return MissingMarks()
    is_list = isinstance(missing, Iterable) and not isinstance(missing, str | bytes)
    marks = list(missing) if is_list else [missing]  # type: ignore[arg-type]
    if not marks:
        usual_words = frozenset({""}) if categorical else MISSING_WORDS
        return MissingMarks(usual_words=usual_words, is_allowed=False)
    values = set()
    words = set()
    for mark in marks:
        if isinstance(mark, bool) or not isinstance(mark, str | numbers.Real):
            raise TypeError(f"missing must list numbers or text, such as [-99, '.'], got {mark!r}")
        number = parse_number(mark) if isinstance(mark, str) else float(mark)
        if number is not None:
            values.add(number)
        if number is None or not math.isfinite(number):
            words.add(str(mark).strip().lower())
    return MissingMarks(frozenset(values), frozenset(words))


def is_empty(cells: list[str]) -> bool:
    """Tell whether a row has nothing but delimiters."""
    return not any(map(str.strip, cells))
