"""Linear constraints: their checks, and their violation. They stay sparse rows throughout."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from fastgibbs._minimization.rounding import Rows, tolerances, without_big_m
from fastgibbs._models.arrays import as_numbers, own_csr

_LARGE_ROW = 1e6  # a sum of magnitudes

UserConstraints: TypeAlias = Any  # a scipy.optimize.LinearConstraint, several of them, or None


@dataclass(frozen=True)
class RowsWithTolerance:
    """A `LinearConstraint` from a library that has its own rule for when a row is met."""

    A: sparse.csr_array
    lb: np.ndarray
    ub: np.ndarray
    tolerance: np.ndarray


class Constraints(NamedTuple):
    """``lower <= matrix @ values <= upper``."""

    matrix: sparse.csr_array
    lower: np.ndarray
    upper: np.ndarray
    tolerance: np.ndarray  # the violation of each row that rounding can explain
    scale: np.ndarray  # what a typical flip adds to each row's sum

    def violations(self, values: np.ndarray) -> np.ndarray:
        """Return how far each row's sum is outside its bounds."""
        if not len(self.lower):
            return self.lower
        sums = self.matrix @ values
        distances = np.maximum(sums - self.upper, self.lower - sums)
        return np.where(distances > self.tolerance, distances, 0.0)

    def substitute(self, basis: sparse.csr_array, constant: np.ndarray) -> Constraints:
        """Return the constraints on y, where ``values = basis @ y + constant``."""
        if not len(self.lower):
            return self._replace(matrix=sparse.csr_array((0, basis.shape[1])))
        matrix = self.matrix @ basis
        fixed = self.matrix @ constant
        return self._replace(matrix=matrix, lower=self.lower - fixed, upper=self.upper - fixed)

    def simplified(self) -> Constraints:
        """Return constraints on spins whose violation is the same, up to a constant.

        Rows that no flip can affect are left out, and bounds beyond reach are brought within it.
        """
        if not len(self.lower):
            return self
        reach = abs(self.matrix).sum(axis=1)
        rows = np.flatnonzero((reach > 0) & ((self.lower > -reach) | (self.upper < reach)))
        lower = np.clip(self.lower, -2 * reach, reach)
        upper = np.clip(self.upper, -reach, 2 * reach)
        return Constraints(*(part[rows] for part in self._replace(lower=lower, upper=upper)))

    def out_of_reach(self, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        """Tell which rows no values between these can meet, even with the other rows left out."""
        middle = self.matrix @ ((lows + highs) / 2)
        reach = abs(self.matrix) @ ((highs - lows) / 2) + self.tolerance
        return (self.lower > middle + reach) | (self.upper < middle - reach)


class CheckedConstraints(NamedTuple):
    """A user's constraints, stacked."""

    rows: Constraints  # which the same states meet, and which have no big M
    given: Rows
    rows_of_each: list[int]

    def violation(self, values: np.ndarray) -> float:
        """Return the broken rows' distances from their bounds, in the user's own numbers."""
        least = self.rows.violations(values)
        if not least.any():
            return 0.0
        matrix, lower, upper = self.given
        sums = matrix @ values
        return float(np.max([sums - upper, lower - sums, least], axis=0)[least > 0].sum())


def check_constraints(given: UserConstraints, n_units: int, low: int) -> CheckedConstraints:
    """Check and stack a user's constraints on units of value `low` or 1."""
    stated = given.tolerance if isinstance(given, RowsWithTolerance) else None
    if not isinstance(given, Iterable) or isinstance(given, dict):
        given = () if given is None else [given]
    parts = [_check_one(one, f"constraints[{k}]", n_units) for k, one in enumerate(given)]
    rows_of_each = [len(lower) for _, lower, _ in parts]
    if not sum(rows_of_each):
        nothing = no_constraints(n_units)
        return CheckedConstraints(nothing, nothing[:3], rows_of_each)
    matrices, lowers, uppers = zip(*parts, strict=True)
    stacked = sparse.vstack(matrices, format="csr"), np.concatenate(lowers), np.concatenate(uppers)
    stacked[0].eliminate_zeros()
    rows = without_big_m(stacked, low, np.zeros(sum(rows_of_each)) if stated is None else stated)
    tolerance = tolerances(rows, low) if stated is None else stated
    checked = Constraints(*rows, tolerance, _scales(rows[0], low))
    return CheckedConstraints(checked, stacked, rows_of_each)


def _scales(matrix: sparse.csr_array, low: int) -> np.ndarray:
    """Return what a typical flip adds to each row. Large rows get a power of two: it is exact."""
    sizes = abs(matrix).sum(axis=1)
    counts = np.diff(matrix.indptr)
    scales = np.where(counts, (1 - low) * sizes / np.maximum(counts, 1), 1.0)
    return np.where(sizes > _LARGE_ROW, np.exp2(np.rint(np.log2(scales))), scales)


def no_constraints(n_spins: int) -> Constraints:
    """Return constraints with no rows."""
    return Constraints(sparse.csr_array((0, n_spins)), *np.empty((4, 0)))


def _check_one(
    constraint: UserConstraints, name: str, n_units: int
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    if not all(hasattr(constraint, part) for part in ("A", "lb", "ub")):
        raise TypeError(
            f"{name} must be a scipy.optimize.LinearConstraint(A, lb, ub), "
            f"got {type(constraint).__name__}"
        )
    given = constraint.A
    given = given if sparse.issparse(given) else np.atleast_2d(as_numbers(given, f"{name}.A"))
    if given.ndim == 1:
        given = given.reshape(1, -1)
    if given.ndim != 2 or given.shape[1] != n_units:
        raise ValueError(
            f"{name}.A must have one column for each of the {n_units} units, "
            f"got shape {given.shape}"
        )
    if not given.shape[0]:
        return sparse.csr_array(given.shape), np.empty(0), np.empty(0)
    matrix = own_csr(
        given if sparse.issparse(given) else sparse.csr_array(given.astype(float)), f"{name}.A"
    )
    lower, upper = (_bound(constraint, side, name, given.shape[0]) for side in ("lb", "ub"))
    for row in np.flatnonzero(~(lower <= upper) | (lower == np.inf) | (upper == -np.inf))[:1]:
        raise ValueError(
            f"row {row} of {name} cannot be met: no sum lies between lb={lower[row]:g} and "
            f"ub={upper[row]:g}"
        )
    return matrix, lower, upper


def _bound(constraint: UserConstraints, side: str, name: str, n_rows: int) -> np.ndarray:
    bound = as_numbers(getattr(constraint, side), f"{name}.{side}")
    if bound.shape not in ((), (1,), (n_rows,)):
        raise ValueError(
            f"{name}.{side} must be one number, or one for each of its {n_rows} rows, "
            f"got shape {bound.shape}"
        )
    return np.full(n_rows, bound, dtype=float)


def name_rows(rows: np.ndarray, n_rows: list[int]) -> str:
    """Name the first few of some stacked rows as the user gave them."""
    firsts = np.cumsum([0, *n_rows])
    owners = np.searchsorted(firsts, rows[:3], side="right") - 1
    names = [
        f"constraints[{k}]" if n_rows[k] == 1 else f"row {row - firsts[k]} of constraints[{k}]"
        for row, k in zip(rows[:3], owners, strict=True)
    ]
    return ", ".join(names) + (f" and {len(rows) - 3:,} more rows" if len(rows) > 3 else "")
