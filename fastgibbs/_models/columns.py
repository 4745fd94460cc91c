"""The names and categories of a table's columns, which a model keeps for its visible units."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from fastgibbs._models.units import Coding

Name: TypeAlias = str | int
Label: TypeAlias = Any  # whatever a cell of a data frame may hold

FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
"""How text starts that a spreadsheet would run. Written tables put an apostrophe before it."""

BIT_WORDS = ("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y")
"""The words for off and on."""

_MOST_LISTED = 12
_WORDS_FOR_BITS = frozenset().union(*BIT_WORDS)


@dataclass(frozen=True)
class Columns:
    """Each column's name, and the label of each of its values. Either may be unknown.

    A binary unit has two labels: for off, and for on. `positions` places sites along the sequence,
    if their names count an alignment's padding too.
    """

    names: tuple[Name, ...] | None = None
    categories: tuple[tuple[Label, ...], ...] | None = None
    # What a file said of its own columns. A saved model keeps neither.
    are_sites: bool = field(default=False, compare=False)  # of an alignment
    hold_codes: bool = field(default=False, compare=False)  # whatever the model's labels are

    positions: tuple[int, ...] | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls, names: Iterable[Any] | None, categories: Iterable[Iterable[Label]] | None = None
    ) -> "Columns":
        """Return columns from any lists. A name that is no integer becomes text."""
        return cls(
            None if names is None else tuple(map(_as_name, names)),
            None if categories is None else tuple(map(tuple, categories)),
        )

    def __bool__(self) -> bool:
        return self.names is not None or self.categories is not None

    def title(self, place: int) -> str:
        """Return what a message calls a column."""
        if self.names is None or place >= len(self.names):
            return f"column {place}"
        return f"column {self.names[place]!r}"

    def take(self, places: Sequence[int]) -> "Columns":
        """Return some of the columns."""
        return replace(
            self,
            names=self.names and tuple(self.names[k] for k in places),
            categories=self.categories and tuple(self.categories[k] for k in places),
            positions=self.positions and tuple(self.positions[k] for k in places),
        )

    def filled_from(self, other: "Columns") -> "Columns":
        """Return these columns, with the other's names or categories where these have none."""
        named = self if self.names else other
        return Columns(named.names, self.categories or other.categories, positions=named.positions)

    def places_in(self, found: "Columns", name: str) -> list[int] | None:
        """Return where each of these columns is among those found in `name`; None for in order.

        The numbers of sites say less than names. Two alignments of one family may number them
        differently, and an alignment that counts from 1 may just count its columns.
        """
        if self.names is None or found.names is None or self.names == found.names:
            return None
        if found.are_sites and (len(self.names) == len(found.names) or _counts_from_1(found.names)):
            return None
        wanted = list(map(name_key, self.names))
        keys = list(map(name_key, found.names))
        place_of = {key: place for place, key in enumerate(keys)}
        absent = [own for own, key in zip(self.names, wanted, strict=True) if key not in place_of]
        if absent:
            raise ValueError(
                f"{name} has no column {listed(absent)}, which the model needs; it has "
                f"{listed(found.names)}. Rename them, or leave names out to match by position"
            )
        check_distinct(wanted)
        check_distinct(filter(set(wanted).__contains__, keys))
        return [place_of[key] for key in wanted]

    def check_units(self, coding: Coding) -> "Columns":
        """Return these columns, if there is one for each unit and a label for each value."""
        for part in self.names, self.categories, self.positions:
            if part is not None and len(part) != coding.n_units:
                raise ValueError(f"{len(part)} columns are named for {coding.n_units} units")
        for place, labels in enumerate(self.categories or ()):
            if max(len(labels), 1) != coding.n_values[place]:  # an empty column has no label
                raise ValueError(
                    f"{self.title(place)} has {len(labels)} categories, and its unit has "
                    f"{coding.n_values[place]} values"
                )
        return self

    def describe(self) -> dict[str, Any]:
        """Return the columns in a form that JSON holds. Labels such as dates become text."""
        return {
            "names": self.names and list(map(_as_name, self.names)),
            "categories": self.categories and [list(map(plain_label, c)) for c in self.categories],
            **({"positions": list(self.positions)} if self.positions else {}),
        }

    @classmethod
    def from_description(cls, description: Any) -> "Columns":
        """Undo `describe`, for a description that may have come from a damaged file."""
        if not isinstance(description, dict) or not {"names", "categories"} <= set(description):
            raise ValueError("the names and categories of the columns are damaged")
        names = description["names"]
        categories = description["categories"]
        if names is not None and not _is_list_of(names, (str, int)):
            raise ValueError("the names of the columns are damaged")
        if categories is not None and not (
            _is_list_of(categories, (list,))
            and all(_is_list_of(labels, (str, int, float, bool)) for labels in categories)
        ):
            raise ValueError("the categories of the columns are damaged")
        positions = description.get("positions")
        if positions is not None and not _is_list_of(positions, (int,)):
            raise ValueError("the positions of the sites are damaged")
        return replace(cls.of(names, categories), positions=tuple(positions) if positions else None)


NO_COLUMNS = Columns()


def plain_label(label: Label) -> str | int | float:
    """Return a label as a bool, an integer, a finite float or else as text."""
    if isinstance(label, np.generic) and label.dtype.kind in "biuf":
        label = float(label) if label.dtype.kind == "f" else label.item()
    if type(label) in (bool, int) or (type(label) is float and math.isfinite(label)):
        return label
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def name_key(name: Label) -> str:
    """Return what stays the same when a name is saved, or written to a table and read back."""
    text = str(plain_label(name))
    if text.startswith("'") and FORMULA.match(text, 1):
        text = text[1:]
    return unicodedata.normalize("NFC", " ".join(text.split()))


def label_key(label: Label) -> Hashable:
    """Return the same for a label, which a table may also spell as 2.0 for 2, or TRUE for True."""
    text = name_key(label)
    for kind in int, float:
        try:
            number = kind(text)
        except ValueError:
            continue
        return text if number != number or "_" in text else number
    return text.lower() if text.lower() in _WORDS_FOR_BITS else text


def check_distinct(names: Iterable[Name]) -> None:
    """Refuse two columns with one name."""
    for name, count in Counter(map(str, names)).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}; give each a name of its own")


def listed(items: Sequence[Any]) -> str:
    """Return the first of some names or labels, for a message."""
    rest = len(items) - _MOST_LISTED
    return ", ".join(map(repr, items[:_MOST_LISTED])) + f" and {rest:,} more" * (rest > 0)


def _counts_from_1(names: tuple[Name, ...]) -> bool:
    return names == tuple(range(1, len(names) + 1))


def _as_name(name: Any) -> Name:
    plain = plain_label(name)
    return plain if type(plain) is int else str(plain)


def _is_list_of(items: Any, kinds: tuple[type, ...]) -> bool:
    return isinstance(items, list) and all(type(item) in kinds for item in items)
