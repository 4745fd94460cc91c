"""The cells of a user's table, from any array or data frame, and how they meet a model's units."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.categories import (
    Factor,
    UnknownCategoryError,
    as_codes,
    factors_of,
    has_categories,
    recode,
)
from fastgibbs._models.columns import Columns
from fastgibbs._models.units import Coding

Data: TypeAlias = Any  # a Table, an array, a sparse matrix, a data frame or a list of rows


class Cells:
    """Rows as the user holds them, not yet checked or copied, and what is known of the columns.

    If the columns have categories, the cells are their codes. A missing cell is NaN or masked.
    """

    def __init__(
        self, source: Any, columns: Columns, name: str = "data", holds_bits: bool = False
    ) -> None:
        self._source = source
        self._columns = columns
        self._name = name  # what messages call the rows
        self._holds_bits = holds_bits  # Any categories are then only the words for off and on.

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of columns."""
        return tuple(self._source.shape)


def cells_of(data: Data, name: str) -> Cells:
    """Return data in a form whose rows can be sliced, with the names of its columns."""
    if isinstance(data, Cells):
        return Cells(data._source, data._columns, name, data._holds_bits)
    if sparse.issparse(data):
        return Cells(data.tocsr() if data.ndim == 2 else data.toarray(), Columns(), name)
    columns = Columns.of(_names_of(data))
    if hasattr(data, "iloc") and data.ndim == 2:
        return Cells(data, columns, name)
    if columns or len(getattr(data, "shape", ())) != 2:  # Arrays on disk stay there.
        data = _as_array(data, name)
    return Cells(data, columns, name)


def _names_of(data: Data) -> list[Any] | None:
    """Return the names of a data frame's columns, or of one row of it. 0, 1, 2, ... are none."""
    if hasattr(data, "iloc") and data.ndim == 1:
        names = data.index
    else:
        names = getattr(data, "column_names", getattr(data, "columns", ()))
    names = list(names)
    is_default = all(isinstance(name, int) and name == k for k, name in enumerate(names))
    return None if is_default else names


def _as_array(data: Data, name: str) -> np.ndarray:
    """Return an array of numbers, or of objects if the data has text."""
    try:
        return as_numbers(data, name)
    except TypeError:
        objects = np.array(data, dtype=object)
        if objects.ndim and has_categories(objects.reshape(-1, objects.shape[-1])):
            return objects
        raise


def number_blocks(cells: Cells, step: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each first row's number, and `step` rows as numbers, with NaN in missing cells."""
    rows = getattr(cells._source, "iloc", cells._source)
    for start in range(0, max(cells.shape[0], 1), step):
        yield start, _numbers(rows[start : start + step], cells._name)


def _numbers(block: Any, name: str) -> np.ndarray:
    if hasattr(block, "iloc"):
        return _frame_numbers(block, name)
    if isinstance(block, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(block), np.nan, as_numbers(block.data, name))
    return as_numbers(block.toarray() if sparse.issparse(block) else block, name)


def _frame_numbers(frame: Any, name: str) -> np.ndarray:
    block = np.asarray(frame)
    if block.dtype.kind in "biuf":
        return block
    block = np.empty(frame.shape)
    for place, (title, column) in enumerate(frame.items()):
        try:
            block[:, place] = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{name} must hold numbers, and column {title!r} does not hold numbers ({error}); "
                "drop it, or code it as 0 and 1"
            ) from None
    return block


def encoded(cells: Cells) -> Cells:
    """Give each different value of a column a code: in sorted order, or a Categorical's own."""
    factors = _factors(cells)
    categories = [factor.in_order() for factor in factors]
    return _with_codes(cells, factors, Columns.of(cells._columns.names, categories))


def matched(cells: Cells, coding: Coding, columns: Columns, adopt: bool = False) -> Cells:
    """Return the cells as values of a model's units, which have this coding and these columns.

    Columns are found by name and categories by label, where both sides have them. With `adopt`,
    text also serves a model that has no labels: it is coded as for a new model.
    """
    cells = _by_name(cells, coding, columns)
    _check_not_one_hot(cells, coding)
    if cells.shape[1] != coding.n_units:
        return cells  # for the caller to refuse
    own = cells._columns.categories
    has_text = own is None and has_categories(cells._source)
    if not has_text and not _has_labels(own):
        return _match_numbers(cells, coding, columns)
    if coding.takes_any_bits and cells._holds_bits:
        return cells
    if columns.categories is not None:
        return _by_label(cells, coding, columns)
    return _without_labels(cells, coding, adopt)


def _by_name(cells: Cells, coding: Coding, columns: Columns) -> Cells:
    places = columns.places_in(cells._columns, cells._name)
    if places is None:
        return cells
    if len(places) < coding.n_units:  # Hidden units have no names, and take the other columns.
        places += sorted(set(range(cells.shape[1])) - set(places))
    source = getattr(cells._source, "iloc", cells._source)[:, places]
    return Cells(source, cells._columns.take(places), cells._name, cells._holds_bits)


def _check_not_one_hot(cells: Cells, coding: Coding) -> None:
    width = cells.shape[1]
    if width == coding.n_states.sum() and width not in (0, len(coding.n_states), coding.n_units):
        raise ValueError(
            f"{cells._name} has {width} columns, as many as n_states adds up to; if it is one-hot, "
            f"pass the {len(coding.n_states)} columns of its codes"
        )


def _has_labels(categories: tuple[tuple[Any, ...], ...] | None) -> bool:
    """Tell whether some code stands for anything but itself."""
    return any(labels != tuple(range(len(labels))) for labels in categories or ())


def _match_numbers(cells: Cells, coding: Coding, columns: Columns) -> Cells:
    """Take numbers under names as labels if they are such, and any other numbers as codes."""
    if coding.takes_any_bits or not cells._columns or not _has_labels(columns.categories):
        return cells
    try:
        return _by_label(cells, coding, columns)
    except UnknownCategoryError:
        for _, block in number_blocks(cells, 1 + 2**18 // coding.n_units):
            if ((block < 0) | (block >= coding.n_values) | (block % 1 > 0)).any():
                raise
    return cells


def _by_label(cells: Cells, coding: Coding, columns: Columns) -> Cells:
    categories = columns.categories or ()
    of_hidden = ((0, 1),) * (coding.n_units - len(categories))
    codes = _with_codes(
        cells, _factors(cells), Columns(cells._columns.names, categories + of_hidden)
    )
    if coding.low:
        codes._source += coding.low * (codes._source == 0)
    return codes


def _without_labels(cells: Cells, coding: Coding, adopt: bool) -> Cells:
    """Return the codes of labelled cells for a model that has no labels, if they are certain."""
    name = cells._name
    if cells._columns.categories is None:
        if coding.takes_any_bits and not adopt:
            return cells  # Reading the numbers names the column of text.
        is_frame = hasattr(cells._source, "iloc")
        if not (adopt or (is_frame and all(hasattr(c, "cat") for _, c in cells._source.items()))):
            raise TypeError(
                f"{name} has text or categories, and this model keeps no labels; pass codes, or "
                "a data frame in which column i is pandas.Categorical(column, "
                "result.categories[i]), where result is that of the fit"
            )
        cells = encoded(cells)
    elif coding.takes_any_bits:
        return _by_label(cells, coding, Columns(None, ((coding.low, 1),) * coding.n_units))
    counts = [len(labels) for labels in cells._columns.categories or ()]
    if coding.takes_any_bits or counts != coding.n_values.tolist():
        states = (
            "are binary" if coding.takes_any_bits else f"have {coding.n_states.tolist()} states"
        )
        raise ValueError(
            f"the columns of {name} have {counts} categories, which does not fit the model, whose "
            f"units {states}; pass codes, or a data frame whose Categorical columns list them all"
        )
    return cells


def _factors(cells: Cells) -> list[Factor]:
    return factors_of(cells._source, cells._columns.categories)


def _with_codes(cells: Cells, factors: list[Factor], columns: Columns) -> Cells:
    categories = columns.categories or ()
    codes = np.empty(cells.shape, np.int16)
    for place, (factor, labels) in enumerate(zip(factors, categories, strict=True)):
        codes[:, place] = recode(factor, labels, f"{columns.title(place)} of {cells._name}")
    return Cells(as_codes(codes, categories), columns, cells._name)
