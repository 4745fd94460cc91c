"""Sums over all completions of rows with missing cells, under pairwise models of 0/1 units.

A model is a symmetric matrix with the biases on its diagonal, and the log-weight of a state is the
sum of its lower triangle over the units that are on. A row with no cell given sums to Z.

The first few missing units of a row are the inner ones, whose states are the entries of a table.
Each state of the outer rest adds a linear term to that table, which doubles into place.
"""

import math
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.exponential import exp_of_negative
from fastgibbs._kernels.base.jit import helper
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import (
    Pointer,
    fma,
    lane_max,
    lane_sum,
    load,
    lowest_one,
    maximum,
    splat,
    stack,
    store,
)

MAX_MISSING = 32
_INNER = 10
_TABLE = 1 << _INNER
_SQUARE = MAX_MISSING**2


class Cases(NamedTuple):
    """Rows, as lists of units: first those that are missing, then those that are on."""

    units: np.ndarray  # (row, unit) int32
    n_missing: np.ndarray  # (row,) int64
    n_listed: np.ndarray  # (row,) int64
    counts: np.ndarray  # (row,) float64


@Parallel
def sum_completions(
    models: np.ndarray, cases: Cases, logs: np.ndarray, pairs: np.ndarray, start: int, stop: int
) -> None:
    """For the models `start` to `stop`, write each row's log total weight to `logs`, (model, row).

    Add ``count * E[x_i x_j | row]`` to `pairs`, (model, unit, unit), at [i, j] or at [j, i].
    """
    form, moments = stack(np.float64, _SQUARE), stack(np.float64, _SQUARE)
    for c in range(start, stop):
        for r in range(len(cases.counts)):
            m = cases.n_missing[r]
            end = cases.n_listed[r]
            count = cases.counts[r]
            given = 0.0
            for a in range(m):
                for b in range(a + 1):
                    form[a * MAX_MISSING + b] = models[c, cases.units[r, a], cases.units[r, b]]
            for a in range(m, end):
                i = cases.units[r, a]
                for b in range(m):
                    form[b * MAX_MISSING + b] += models[c, i, cases.units[r, b]]
                for b in range(m, a + 1):
                    given += models[c, i, cases.units[r, b]]
            logs[c, r] = given + _enumerate(form, m, moments)
            for a in range(end):
                i = cases.units[r, a]
                for b in range(a + 1):
                    both = 1.0 if b >= m else moments[(a if a < m else b) * MAX_MISSING + b]
                    pairs[c, i, cases.units[r, b]] += count * both


@helper
def _enumerate(form: Pointer, m: int, moments: Pointer) -> float:
    """Return the log Z of `m` units, and write E[x_a x_b]. Both matrices are lower triangles."""
    inner, table = stack(np.float64, _TABLE), stack(np.float64, _TABLE)
    mass, fields = stack(np.float64, _TABLE), stack(np.float64, MAX_MISSING)
    k = min(m, _INNER)
    size = max(8, 1 << k)
    store(table, 0, splat(0.0, np.float64, 8))
    store(inner, 0, splat(-np.inf, np.float64, 8))
    inner[0] = 0.0
    for a in range(k):
        _linear_sums(form[a * MAX_MISSING + a], form, a * MAX_MISSING, a, table)
        for s in range(1 << a):
            inner[(1 << a) + s] = inner[s] + table[s]
    for s in range(0, size, 8):
        store(mass, s, splat(0.0, np.float64, 8))
    _scale(moments, m, 0.0)

    top = -np.inf  # all sums are in units of exp(top)
    for outer in range(0, 1 << m, 1 << k):
        _linear_sums(_outer_terms(form, k, outer, fields), fields, np.int64(0), k, table)
        largest = splat(top, np.float64, 8)
        for s in range(0, size, 8):
            logs = load(table, s, 8) + load(inner, s, 8)
            largest = maximum(largest, logs)
            store(table, s, logs)
        shrink = math.exp(top - lane_max(largest))
        top = lane_max(largest)
        if outer and shrink < 1.0:
            _scale(moments, m, shrink)
        for s in range(0, size, 8):
            weights = exp_of_negative(load(table, s, 8) - top)
            store(table, s, weights)
            store(mass, s, fma(load(mass, s, 8), shrink, weights))
        if outer:
            _add_outer(_fold(table, k, fields), fields, k, outer, moments)

    for a in range(k - 1, -1, -1):  # the states with unit a on give its row, and then merge
        for s in range(1 << a):
            table[s] = mass[(1 << a) + s]
            mass[s] += table[s]
        moments[a * MAX_MISSING + a] = _fold(table, a, fields)
        for b in range(a):
            moments[a * MAX_MISSING + b] = fields[b]
    _scale(moments, m, 1.0 / mass[0])
    return top + math.log(mass[0])


@helper
def _scale(triangle: Pointer, m: int, factor: float) -> None:
    """Multiply by `factor`; 0 clears whatever was there."""
    for a in range(m):
        for at in range(a * MAX_MISSING, a * MAX_MISSING + a + 1):
            triangle[at] = triangle[at] * factor if factor else 0.0


@helper
def _linear_sums(constant: float, slopes: Pointer, first: int, k: int, table: Pointer) -> None:
    """Write ``constant + sum_a slopes[first + a] x_a`` for every state of `k` units."""
    table[0] = constant
    for a in range(min(k, 3)):
        for s in range(1 << a):
            table[(1 << a) + s] = table[s] + slopes[first + a]
    for a in range(3, k):
        slope = slopes[first + a]
        for s in range(0, 1 << a, 8):
            store(table, (1 << a) + s, load(table, s, 8) + slope)


@helper
def _fold(table: Pointer, k: int, on: Pointer) -> float:
    """Return the sum of a table, which is lost, and write the part that has each unit on."""
    for a in range(k - 1, 2, -1):
        total = splat(0.0, np.float64, 8)
        for s in range(0, 1 << a, 8):
            upper = load(table, (1 << a) + s, 8)
            total += upper
            store(table, s, load(table, s, 8) + upper)
        on[a] = lane_sum(total)
    for a in range(min(k, 3) - 1, -1, -1):
        on[a] = 0.0
        for s in range(1 << a):
            on[a] += table[(1 << a) + s]
            table[s] += table[(1 << a) + s]
    return table[0]


@helper
def _outer_terms(form: Pointer, k: int, outer: int, fields: Pointer) -> float:
    """Return the log-weight of the outer units that are on, and write their fields on the inner."""
    constant = 0.0
    for b in range(k):
        fields[b] = 0.0
    while outer:
        b = lowest_one(outer)
        rest = outer
        for a in range(k):
            fields[a] += form[b * MAX_MISSING + a]
        while rest:
            constant += form[lowest_one(rest) * MAX_MISSING + b]
            rest &= rest - 1
        outer &= outer - 1
    return constant


@helper
def _add_outer(total: float, on: Pointer, k: int, outer: int, moments: Pointer) -> None:
    """Add to the rows of the outer units that are on."""
    while outer:
        b = lowest_one(outer)
        rest = outer
        for a in range(k):
            moments[b * MAX_MISSING + a] += on[a]
        while rest:
            moments[lowest_one(rest) * MAX_MISSING + b] += total
            rest &= rest - 1
        outer &= outer - 1
