"""Where a table's titles and names end, and its data starts."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from enum import Enum, auto

import numpy as np

from fastgibbs._data.readers.cells import LETTERS, TEXT, WORDS, Spelling, is_empty, spelling, value
from fastgibbs._data.readers.ids import (
    has_few_levels,
    is_id_name,
    is_long_and_sorted,
    may_be_id_name,
    mostly_above,
)
from fastgibbs._data.readers.text import SAMPLE_LINES, Row, quote, trimmed


class _Role(Enum):
    NAMES = auto()  # or a title
    DATA = auto()
    UNCLEAR = auto()


def split_header(
    rows: Iterator[Row],
    comments: list[Row],
    *,
    header: bool | None,
    drop: Sequence[int | str],
    any_level: bool,
) -> tuple[Row | None, Row, Iterator[Row]]:
    """Return the row of names or the title, the first row that has data, and all rows of data."""
    window = deque(itertools.islice(rows, SAMPLE_LINES))
    names: Row | None = None
    gap: list[Row] = []  # Empty rows since the names.
    while window:
        line, cells = row = window.popleft()
        window.extend(itertools.islice(rows, 1))
        if is_empty(cells):
            gap.append(row)
            continue
        above = trimmed(names[1]) if names else []
        if header is False:
            role = _Role.DATA
        elif header and not names and not comments:
            role = _Role.NAMES
        elif header and names and (len(above) > 1 or len(cells) == 1):
            role = _Role.DATA
        else:
            role = _role(cells, above, window, drop, any_level)
        if role is _Role.UNCLEAR and not header:
            raise ValueError(
                f"line {line} is unlike the rows below it or counts up, and may be column names "
                "or data; give header=True or header=False"
            )
        if role is _Role.DATA or (role is _Role.UNCLEAR and _in_comments(comments, cells, True)):
            if len(above) < min(2, len(cells)):
                gap = []
            if not names and header is not False:
                names = _in_comments(comments, cells, bool(header))
            return names, row, itertools.chain(gap, [row], window, rows)
        names, gap = row, []
    if names is None:
        raise ValueError("the file has no rows")
    raise ValueError(
        f"the file has no rows of numbers or TRUE/FALSE; line {names[0]}, the last, "
        f"starts with {quote(names[1][0])}; for text categories give categorical=True"
    )


def _in_comments(comments: list[Row], first: list[str], numbers: bool) -> Row | None:
    """Return the last comment that has a name for each column, as NumPy writes a header."""
    for line, names in reversed(comments):
        fits = len(trimmed(first)) <= len(names) <= len(first) and all(names)
        if fits and (numbers or Spelling.NUMBER not in map(spelling, names)):
            return line, names
    return None


def _role(
    row: list[str],
    above: list[str],
    window: Sequence[Row],
    drop: Sequence[int | str],
    any_level: bool,
) -> _Role:
    """Judge a row by the names or title `above` it, and by the rows in the `window` below."""
    cells = trimmed(row)
    if any(name in cells and name not in above for name in drop):
        return _Role.NAMES
    if len(above) > 1 and (len(above) == len(cells) or (drop and len(above) == len(row))):
        return _Role.DATA
    spellings = set(map(spelling, cells))
    if spellings <= {Spelling.TEXT, Spelling.MISSING}:
        only_named = len(cells) > 1 and all(c and math.isnan(value(c)) for c in cells[1:])
        no_values = only_named and (drop or len(above) == len(cells) - 1)
        return _Role.NAMES if Spelling.TEXT in spellings and not no_values else _Role.DATA

    lower = [other for _, other in window if len(other) >= len(cells) and not is_empty(other)]
    below = [[other[i] for other in lower] for i in range(len(cells))]
    dropped = {i % len(row) for i in drop if isinstance(i, int)} & set(range(len(cells)))
    if any(is_id_name(cells[i]) and cells[i] not in below[i] for i in dropped):
        return _Role.NAMES
    kept = [i for i in range(len(cells)) if i not in dropped]
    # A corner is a dropped cell that heads its column, and is not one more of its entries.
    corner = any(_is_corner(cells[i], below[i]) for i in dropped)
    if Spelling.NUMBER not in spellings:
        return _role_of_words([cells[i] for i in kept], [below[i] for i in kept], corner)

    labels = np.array([value(cells[i]) for i in kept])
    body = np.array([[value(cell) for cell in below[i]] for i in kept])
    if corner and mostly_above(labels, body):
        return _Role.NAMES
    if len(above) > 1:
        return _Role.DATA
    if _numbers_the_columns([TEXT if spelling(c) in LETTERS else value(c) for c in row]):
        return _Role.UNCLEAR if any_level else _Role.NAMES
    columns = np.isfinite(labels)
    labels, body = labels[columns], body[columns]
    if len(set(labels)) == len(labels) > 1 and (corner or _stands_out(labels, body, any_level)):
        return _Role.UNCLEAR
    return _Role.DATA


def _is_corner(cell: str, below: list[str]) -> bool:
    if not cell:
        return bool(below) and all(map(str.strip, below))
    if spelling(cell) is not Spelling.TEXT or cell in below:
        return False
    return may_be_id_name(cell) or set(map(spelling, below)) == {Spelling.NUMBER}


def _role_of_words(cells: list[str], below: list[list[str]], corner: bool) -> _Role:
    """Judge a row with cells such as `no` or `y`, which may be names as well as values."""
    columns = [(spelling(c), set(map(spelling, b))) for c, b in zip(cells, below, strict=True)]
    words = [(own, others - {Spelling.MISSING}) for own, others in columns if own in WORDS]
    only_letters = all(own in LETTERS for own, _ in words)
    has_name = any(own is Spelling.TEXT and own not in others for own, others in columns)
    different = len(set(cells)) == len(cells)
    under_words = set().union(*(others for _, others in words))
    if under_words and all(own not in others for own, others in words):
        if only_letters or has_name or (different and under_words == {Spelling.NUMBER}):
            return _Role.NAMES
        return _Role.UNCLEAR if different else _Role.DATA
    if has_name and only_letters and different:
        return _Role.NAMES
    return _Role.UNCLEAR if corner and different else _Role.DATA


def _numbers_the_columns(values: list[float]) -> bool:
    """Tell whether a row is 0, 1, 2... or 1, 2..., as pandas names columns, after any index."""
    labels = values if math.isfinite(values[0]) else values[1:]
    if len(labels) < 2 or values == [0, 1] or labels[0] not in (0, 1):
        return False
    return all(after == before + 1 for before, after in itertools.pairwise(labels)) and (
        labels[-1] > 1 or math.isnan(values[0])
    )


def _stands_out(labels: np.ndarray, body: np.ndarray, any_level: bool) -> bool:
    """Tell whether different numbers, such as years or doses, are unlike the (column, row) body."""
    cells = body[np.isfinite(body)]
    levels = np.unique(cells)
    if len(cells) < 3:
        return False
    if is_long_and_sorted(labels) and not is_long_and_sorted(body).any():
        return True
    rising = (labels[1:] > labels[:-1]).all()
    only_fractions = (labels % 1).all() and not (levels % 1).any()
    if rising and only_fractions and len(labels) > 2 and body.shape[1] > 3:
        return True
    if not any_level or not has_few_levels(cells):
        return False
    return bool((rising and mostly_above(labels, levels)) or labels.min() > levels[-1])
