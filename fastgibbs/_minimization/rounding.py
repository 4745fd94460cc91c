"""What rounding means for a constraint: how large a big M need be, and how near counts as met."""

import numpy as np
from scipy import sparse

from fastgibbs.exact._huge.tiers import shrink_tiers

_WIDE = 2.0**16  # the ratio of a big M to the numbers beside it
_FLOAT32_STEP = 2.0**-23  # relative
_EXACT_SUMS = 2.0**52  # up to here, float64 holds all whole numbers and their halves

Rows = tuple[sparse.csr_array, np.ndarray, np.ndarray]  # a matrix, its lower and upper bounds


def without_big_m(rows: Rows, low: int, margin: np.ndarray) -> Rows:
    """Return rows that the same states meet, to within `margin`, with any big M made small."""
    matrix = rows[0].copy()
    lower, upper = np.array(rows[1:])
    if not low:
        _cap_switches(matrix, np.where(np.isneginf(lower), upper, -np.inf))
        matrix.data *= -1
        _cap_switches(matrix, np.where(np.isposinf(upper), -lower, -np.inf))
        matrix.data *= -1
    filled = np.flatnonzero(np.diff(matrix.indptr))
    sizes = np.abs(matrix.data)
    huge = _WIDE * np.minimum.reduceat(sizes, matrix.indptr[filled])
    is_wide = np.maximum.reduceat(sizes, matrix.indptr[filled]) > huge
    for row, threshold in zip(filled[is_wide], huge[is_wide], strict=True):
        entries = slice(*matrix.indptr[row : row + 2])
        terms = np.append(matrix.data[entries], [lower[row], upper[row]])
        is_finite = np.isfinite(terms)
        terms[is_finite] = shrink_tiers(terms[is_finite], threshold, margin[row])[0]
        matrix.data[entries] = terms[:-2]
        lower[row], upper[row] = terms[-2:]
    return matrix, lower, upper


def _cap_switches(matrix: sparse.csr_array, upper: np.ndarray) -> None:
    """Cut down each negative term that alone meets ``matrix @ bits <= upper`` by a wide margin."""
    need = matrix.maximum(0).sum(axis=1) + np.abs(upper)
    cap = np.where(need > 0, need, np.inf).repeat(np.diff(matrix.indptr))
    is_big = matrix.data / _WIDE < -cap
    matrix.data[is_big] = -cap[is_big]


def tolerances(rows: Rows, low: int) -> np.ndarray:
    """Return the violation of each row that the rounding of its numbers and its sum can explain."""
    matrix, lower, upper = rows
    owners = np.arange(len(lower)).repeat(np.diff(matrix.indptr))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(lower))

    values = matrix.data
    size = total(np.abs(values))
    bounds = np.array([lower, upper])
    bounds[np.abs(bounds) > 2 * size] = 0  # No sum comes near these.
    bound = np.abs(bounds).max(axis=0)

    is_exact = (total(~_is_exact(values)) == 0) & _is_exact(bounds).all(axis=0)
    in_float64 = np.minimum(1e-12 * size, 1e-6 + 1e-15 * size)
    in_float64[is_exact & (size < _EXACT_SUMS)] = 0

    in_float32 = total(np.abs(values) * _is_float32(values))
    if not low:  # Only bits that are on count, and near a bound their sum is about that bound.
        cancelling = np.minimum(total(values.clip(min=0)), -total(values.clip(max=0)))
        in_float32 = np.minimum(in_float32, bound + 2 * cancelling)
    in_float32 = in_float32 + 2 * (np.abs(bounds) * _is_float32(bounds)).max(axis=0)
    return in_float64 + _FLOAT32_STEP * in_float32


def _is_exact(values: np.ndarray) -> np.ndarray:
    """Tell which numbers are whole, or so simple a fraction that they were not rounded to it."""
    return np.fmod(values, 1 / 16) == 0


def _is_float32(values: np.ndarray) -> np.ndarray:
    """Tell which numbers were rounded to float32. SciPy hands all of them over as float64."""
    with np.errstate(over="ignore"):
        return (values.astype(np.float32) == values) & ~_is_exact(values)
