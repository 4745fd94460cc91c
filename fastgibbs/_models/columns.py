"""The names and categories of a table's columns, which a model keeps for its visible units."""

from dataclasses import dataclass
from typing import Any

from fastgibbs._models.units import Coding


@dataclass(frozen=True)
class Columns:
    """Each column's name, and the label of each of its codes. Either may be unknown."""

    names: tuple[str | int, ...] | None = None
    categories: tuple[tuple[Any, ...], ...] | None = None

    def __bool__(self) -> bool:
        return self.names is not None or self.categories is not None

    def check_units(self, coding: Coding) -> "Columns":
        """Return these columns, if there is one for each unit."""
        for part in self.names, self.categories:
            if part is not None and len(part) != coding.n_units:
                raise ValueError(f"{len(part)} columns are named for {coding.n_units} units")
        return self

    def describe(self) -> dict[str, Any]:
        """Return the columns in a form that JSON holds."""
        return {"names": self.names, "categories": self.categories}

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "Columns":
        """Undo `describe`, for a description that may have come from a damaged file."""
        names, categories = description["names"], description["categories"]
        return cls(names and tuple(names), categories and tuple(map(tuple, categories)))
