"""Columns that number or label the rows. Under a scale or a threshold they would pass for data."""

import re
from collections.abc import Sequence

import numpy as np

from fastgibbs._data.readers.options import ReadOptions

# These match a name in lower case, with spaces between its words.
_ID = re.compile(
    r"(.* )?(id|uid|uuid)|id .*|#|index|idx|row( ?(names?|no|num|number))?|unnamed \d+"
)
_LABEL = re.compile(r"(class )?labels?|class|target")
_OFTEN_ID = re.compile(
    r".*id|(.* )?(no|nr|num|number|code|key)|name|user|customer|person|patient|subj(ect)?"
    r"|participant|respondent|student|sample|case|record|obs(ervation)?|serial|seqn?"
)
_LONG = 8  # Chance sorts so many different values once in 40,320 times.


def _words(name: str) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", name.lower())) or name


def is_id_name(name: str, loosely: bool = False) -> bool:
    """Tell whether a name is like id or userId; or `loosely`, like subject, which may be data."""
    words = _words(name)
    return bool(_ID.fullmatch(words) or (loosely and _OFTEN_ID.fullmatch(words)))


def labels_name_the_rows(name: str | None, n_labels: int, n_rows: int) -> bool:
    """Tell whether a column of categories holds ids. `name` is None in a table without names."""
    is_named_so = name is not None and (not name or is_id_name(name))
    return n_labels == n_rows and (is_named_so or n_rows >= _LONG)


def has_few_levels(cells: np.ndarray) -> bool:
    """Tell whether values repeat enough to show their range, as bits and ratings do."""
    return len(np.unique(cells)) <= max(2, cells.size // 2)


def is_long_and_sorted(values: np.ndarray) -> np.ndarray:
    """Tell for each column whether it rises all the way, for longer than chance allows."""
    return np.asarray((values[1:] > values[:-1]).all(axis=0) & (len(values) >= _LONG))


class IdFinder:
    """Finds such columns in a table's blocks of rows, by their names and by their values."""

    def __init__(self, names: Sequence[str], options: ReadOptions) -> None:
        words = [_words(name) for name in names]
        self._ids = [i for i, name in enumerate(words) if _ID.fullmatch(name)]
        self._labels = [i for i, name in enumerate(words) if _LABEL.fullmatch(name)]
        self._maybe = [i for i, name in enumerate(words) if _OFTEN_ID.fullmatch(name)]
        self._unnamed = [i % len(names) for i in (0, -1) if names and not names[i]]
        self._options = options
        self._is_first = True

    def find(self, values: np.ndarray) -> int | None:
        """Return the index of one such column in the next block, if there is one."""
        if self._options.keeps_ids:
            return None
        found = list(self._unnamed)
        for index in self._ids + self._labels:
            cells = values[:, index]
            # Amid counts of words, one named id or class is mostly 0.
            at_edge = index in (0, values.shape[1] - 1)
            if (cells > 1).any() and (at_edge or 2 * np.count_nonzero(cells) > len(cells)):
                found.append(index)
        if self._is_first and _counts_up(values[:, 0]):
            found.append(0)
        if self._is_first and self._options.takes_any_number:
            found += np.flatnonzero(_numbers_the_rows(values)).tolist()
            different = _all_different(values)
            found += [i for i in self._ids if different[i]]
            for index in self._maybe:
                cells = values[:, index]
                others = np.delete(values, index, axis=1)
                if (different[index] and cells.min() > 0) or _mostly_above(cells, others):
                    found.append(index)
        self._is_first = False
        return min(found, default=None)


def _numbers_the_rows(values: np.ndarray) -> np.ndarray:
    """Tell for each column whether its values alone show it to hold ids.

    They are whole and all different, and unlike the other columns: sorted, without a gap, or
    mostly larger. A few rows may show that by chance, so then it takes more.
    """
    n_rows, width = values.shape
    different = _all_different(values)
    found = np.zeros(width, dtype=bool)
    if not different.any():
        return found
    cells = values[:, different]
    no_gap = (cells.max(axis=0) == cells.min(axis=0) + (n_rows - 1)) & (n_rows >= _LONG)
    found[different] = no_gap | is_long_and_sorted(cells) | is_long_and_sorted(cells[::-1])
    if found.all():
        found[:] = False
    others = values[:, ~different]
    others = others[np.isfinite(others)]
    is_short = n_rows < 2 * _LONG
    shows_range = has_few_levels(others) and 2 * different.sum() <= width and cells.min() > 0
    if others.size and (shows_range or not is_short):
        found[different] |= (cells > others.max()).sum(axis=0) >= max(3, n_rows // 2)
    found[1:-1] &= not is_short
    top = int(np.flatnonzero(different)[cells.min(axis=0).argmax()])
    found[top] |= _is_far_above(values[:, top], np.delete(values, top, axis=1))
    return found


def _mostly_above(cells: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether most cells pass all the others, which is not how one scale is used."""
    others = others[np.isfinite(others)]
    return bool(others.size and 2 * (cells > others.max()).sum() > len(cells))


def _is_far_above(cells: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether all cells are several times the others, and not just the bright pixels."""
    others = np.abs(others[np.isfinite(others)])
    if others.size < 4 or not 0 < others.max() < cells.min() / 3:
        return False
    return cells.min() > 255 or others.max() <= 10


def _all_different(values: np.ndarray) -> np.ndarray:
    """Tell for each column whether it holds whole numbers, of which no two are equal."""
    ordered = np.sort(values, axis=0)
    whole = np.isfinite(values) & (values == np.floor(values))
    return whole.all(axis=0) & (ordered[1:] > ordered[:-1]).all(axis=0) & (len(values) > 1)


def _counts_up(cells: np.ndarray) -> bool:
    return bool(len(cells) > 2 and np.isfinite(cells).all() and (cells[1:] == cells[:-1] + 1).all())


def id_error(place: str, column: int, options: ReadOptions) -> ValueError:
    """Return the error for such a column."""
    drop = options.drop
    keep = "drop_columns=[]" + (", and remove the others from the file" if drop else "")
    return ValueError(
        f"{place} starts what looks like an index or labels; "
        f"leave the column out with drop_columns={[*drop, int(column)]}, or keep it with {keep}"
    )
