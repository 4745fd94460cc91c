"""Values that stand for no answer, such as -99, and would pass for answers.

Those who leave out one question leave out others, so such a value makes false edges. It is known
by its form, and by lying apart from the other values of its column. The rest of the table shows
whether it is ordinary all the same: 99 is one of many grey levels, and -1 belongs to a scale
from -2 to 2.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

BLANK_MARKS = frozenset({"", "#n/a", "<na>", "#null!", "?", "."})
"""Text, in lower case, that means no answer wherever it stands."""

_FAILED_CELL = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|#+)")
_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]+")

_LONG_CODES = [
    *(10**digits - k for digits in range(2, 10) for k in (1, 2, 3)),
    *(k * (10**digits // 9) for digits in range(2, 7) for k in (7, 8)),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
_DIGITS = (7, 8, 9)
_CODES = np.array(
    sorted([*_LONG_CODES, *_DIGITS, *range(-9, 0), -55, -66, -666, *(-k for k in _LONG_CODES)])
)
_APART = 3  # A long code is so many times the size of its column's values.
_REPEATS = 3  # So many cells with one value are no chance outliers.
_MANY_ROWS = 20  # So many rows show both ends of a scale.
_MANY_CELLS = 16  # With so many of -1, a scale would have a -2.
_FALSE_ALARM = 1e-4
_BLOCK_CELLS = 2**18


class Suspect(NamedTuple):
    """A value that probably means no answer, and the first column in which it does."""

    value: Any
    column: int


def is_blank_mark(cell: Any) -> bool:
    """Tell whether a cell is text that means no answer, such as a lone point or space."""
    return isinstance(cell, str) and cell.strip().lower() in BLANK_MARKS


def has_form_of_code(number: float) -> bool:
    """Tell whether a number is like -9 or 999, and not like -1 or 9, which are often values."""
    return (number <= -7 or number > 9) and bool(np.isfinite(_as_codes(np.array(number, float))))


def _suspect_labels(labels: Sequence[Any], numbers: Sequence[float | None]) -> list[Any]:
    """Return the labels of a column of text that probably mean no answer.

    `numbers` has the number that each label spells, or None.
    """
    spelled = [number for number in numbers if number is not None]
    ordinary = [number for number in spelled if not has_form_of_code(number)]
    texts = [str(label).strip() for label in labels]
    # Among single letters or signs, a dash is a gap or a minus.
    has_dash_as_value = all(len(text) < 2 or not text.strip("+-") for text in texts)
    has_dash_as_value &= len(spelled) < 2

    def is_suspect(text: str, number: float | None) -> bool:
        if number is None:
            is_dash = _DASHES.fullmatch(text) and not has_dash_as_value and "+" not in texts
            return bool(is_dash or _FAILED_CELL.fullmatch(text))
        if has_form_of_code(number):
            return all(_APART * other / number <= 1 for other in ordinary)
        return number == -1 and ordinary == [-1]

    pairs = zip(labels, texts, numbers, strict=True)
    return [label for label, text, number in pairs if is_suspect(text, number)]


class CodeFinder:
    """Finds such numbers in a table's blocks of rows.

    It keeps the first block, each column's range of ordinary values, and counts of the possible
    codes outside that range.
    """

    def __init__(self, width: int) -> None:
        self._low = np.full(width, np.inf)
        self._high = np.full(width, -np.inf)
        self._counts: dict[float, np.ndarray] = defaultdict(lambda: np.zeros(width, np.int64))
        self._first = np.empty((0, width))
        self._n_rows = 0

    def add(self, values: np.ndarray) -> None:
        """Take a (row, column) block, with NaN in missing cells."""
        if not self._n_rows:
            self._first = values
        self._n_rows += len(values)
        places = np.flatnonzero((values < self._low) | (values > self._high))
        cells = values.ravel()[places]
        columns = places % values.shape[1]
        codes = _as_codes(cells)
        is_code = np.isfinite(codes)
        np.minimum.at(self._low, columns[~is_code], cells[~is_code])
        np.maximum.at(self._high, columns[~is_code], cells[~is_code])
        for code in np.unique(codes[is_code]).tolist():
            np.add.at(self._counts[code], columns[is_code & (codes == code)], 1)

    def suspects(self) -> list[Suspect]:
        """Return the values that probably mean no answer, the largest in size first."""
        found = []
        for code in sorted(self._counts, key=abs, reverse=True):
            if abs(code) > 9:
                columns = self._with_long_code(code)
            elif code > 0:
                columns = self._with_digit(code)
            else:
                columns = self._with_negative_digit(code)
            value = int(code) if code.is_integer() else code
            found += [Suspect(value, int(column)) for column in columns[:1]]
        return found

    def _with_long_code(self, code: float) -> np.ndarray:
        """Return the columns in which a number such as 99 or -999 is far from all others.

        Outliers in other columns, such as those of counts or of dark images, speak against it.
        A column that is large throughout, such as age, does not, if there are rows enough to tell.
        """
        size = abs(code)
        reach = self._high if code > 0 else -self._low
        counts = self._counts[code]
        columns = np.flatnonzero((counts > 0) & (reach <= size / _APART))
        if not columns.size:
            return columns
        n_cells = counts[columns].sum()
        far = self._first[:, reach > size / _APART] * np.sign(code)
        is_skewed = 2 * (far < size / (2 * _APART)).sum(axis=0) > np.isfinite(far).sum(axis=0)
        n_rivals = is_skewed.sum() if self._n_rows >= _MANY_ROWS else len(is_skewed)
        is_code = n_rivals == 0 or n_cells >= _REPEATS * (1 + n_rivals)
        if 0 < code < 100:
            low = self._low[columns].min()
            high = self._high[columns].max()
            has_few_levels = 0 < high - low < self._n_rows - 1
            is_code &= has_few_levels and (high <= 10 or n_cells >= _REPEATS)
        return columns if is_code else columns[:0]

    def _with_digit(self, code: float) -> np.ndarray:
        """Return the columns in which 7, 8 or 9 is common, beyond a gap above a short scale."""
        columns = np.flatnonzero((self._counts[code] > 0) & (self._high < code - 1))
        if not columns.size:
            return columns
        of_digits = np.flatnonzero(2 * (self._first > 9).sum(axis=0) < len(self._first)).tolist()
        if of_digits and self._is_beyond_scale(code, of_digits, _FALSE_ALARM):
            return columns
        false_alarm = _FALSE_ALARM / len(self._high)
        return columns[[self._is_beyond_scale(code, [int(k)], false_alarm) for k in columns]]

    def _is_beyond_scale(self, code: float, columns: list[int], false_alarm: float) -> bool:
        """Were values to thin out smoothly, the gap would hold its share of the cells above it."""
        counts = {k: self._counts[k][columns].sum() for k in _DIGITS if k in self._counts}
        top = self._high[columns].max()
        while counts.get(top + 1):
            top += 1
        above = [k for k, count in counts.items() if count and k > top]
        low = self._low[columns].min()
        if code not in above or low not in (0, 1) or top <= low:
            return False
        cells = self._first[:, columns]
        if np.unique(cells[cells <= top]).tolist() != list(range(int(low), int(top) + 1)):
            return False
        n_above = sum(counts[k] for k in above)
        share = len(above) / (max(above) - top)
        is_minority = 2 * n_above < self._n_rows * cells.shape[1]
        return bool(is_minority and n_above * math.log(share) < math.log(false_alarm))

    def _with_negative_digit(self, code: float) -> np.ndarray:
        """Return the columns in which -1 to -9 stands below answers that have no sign."""
        counts = self._counts[code]
        columns = np.flatnonzero((counts > 0) & (self._low >= 0))
        n_cells = counts[columns].sum()
        if not n_cells or n_cells < _REPEATS * np.count_nonzero(self._low < 0):
            return columns[:0]
        sizes = {-k for k in self._counts if -9 <= k < 0}
        reach = 0  # of a scale that runs on below 0
        while reach + 1 in sizes:
            reach += 1
        has_zero = (self._first == 0).any()
        is_signed = len(sizes) > 3 and ((self._first < 0).mean() > 0.25 or (reach > 3 and has_zero))
        if is_signed or _mirrors(-code, sizes, self._first[:, columns]):
            return columns[:0]
        highs = self._high[columns]
        is_long = self._n_rows >= _MANY_ROWS
        if -code <= reach:
            # A few cells of -1 among 0, 1 and 2 may be the tail of a scale from -2 to 2.
            may_be_tail = has_zero and (reach > 1 or n_cells < _MANY_CELLS)
            is_lopsided = highs > (2 * reach if may_be_tail else reach)
            return columns[is_lopsided & (is_long or (sizes == {1} and not has_zero))]
        is_alone = code <= -7 and sum(size > reach for size in sizes) == 1
        is_alone &= is_long or bool((self._low >= 0).all() and (highs < -code).all())
        is_alone &= bool((highs < -code).all()) or not reach
        is_common = is_long and n_cells >= _REPEATS
        return columns if -code > 2 * reach and (is_alone or is_common) else columns[:0]


def suspect_categories(
    codes: np.ndarray,
    categories: Sequence[Sequence[Any]],
    number_of: Callable[[Any], float | None],
) -> list[Suspect]:
    """Return the labels that probably mean no answer. A missing cell has the code -1."""
    found = []
    numeric = {}
    for column, labels in enumerate(categories):
        numbers = list(map(number_of, labels))
        if None in numbers:
            found += [Suspect(label, column) for label in _suspect_labels(labels, numbers)]
        else:
            numeric[column] = np.array([*numbers, np.nan])
    if numeric:
        finder = CodeFinder(len(numeric))
        step = 1 + _BLOCK_CELLS // len(numeric)
        for block in np.split(codes, range(step, len(codes), step)):
            finder.add(np.column_stack([levels[block[:, k]] for k, levels in numeric.items()]))
        found += [Suspect(value, list(numeric)[place]) for value, place in finder.suspects()]
    return found


def _as_codes(cells: np.ndarray) -> np.ndarray:
    """Return the code that each cell holds, or NaN. A decimal may have been rounded to float32."""
    nearest = _CODES[np.searchsorted((_CODES[:-1] + _CODES[1:]) / 2, cells)]
    tolerance = np.where(nearest % 1, 1e-7 * abs(nearest), 0)
    return np.where(abs(cells - nearest) <= tolerance, nearest, np.nan)


def _mirrors(size: float, sizes: set[float], cells: np.ndarray) -> bool:
    """Tell whether the positive cells mirror the negative ones, as in -3, -1, 1, 3."""
    positive = set(np.unique(cells[cells > 0]).tolist())
    return positive <= sizes and size <= max(positive, default=size)
