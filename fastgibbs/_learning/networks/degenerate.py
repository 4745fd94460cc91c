"""Columns and pairs whose parameters have no finite best value, and how to name them."""

from collections.abc import Sequence

import numpy as np

from fastgibbs._learning.networks.layout import Layout
from fastgibbs._learning.networks.problem import Problem
from fastgibbs._learning.networks.table import Table

WEAK_PRIOR = 3.0  # the spread of a weight of the 0/1 model; no odds ratio to speak of is unlikely
_UNDETERMINED = 10.0  # a standard error of such a weight
_NAMED = 10


def constant_columns(table: Table) -> np.ndarray:
    """Tell which columns never show both values."""
    return (table.cells[0, 0].diagonal() == 0) | (table.cells[1, 1].diagonal() == 0)


def estimable(table: Table) -> np.ndarray:
    """Tell which pairs of columns both vary, and are recorded together in some row."""
    varies = ~constant_columns(table)
    return (table.seen > 0) & varies & varies[:, None]


def has_empty_cell(table: Table, layout: Layout) -> np.ndarray:
    """Tell which biases lack one of two values in the data, and which edges one of four."""
    empty = (layout.flat(table.cells) == 0).any(axis=(0, 1))
    return np.where(layout.is_edge, empty, constant_columns(table)[layout.i])


def weak_ridge(table: Table) -> float:
    """Return the ridge of the weak prior, which shrinks with rows that weigh less than 1."""
    return float(min(1.0, table.counts.mean()) / WEAK_PRIOR**2)


def undetermined(problem: Problem, variances: np.ndarray, sampled: bool) -> np.ndarray:
    """Tell which parameters run off to infinity, given the variances of 0/1 weights."""
    # A sampled fit stops long before the error of such a coupling is huge.
    spread = np.where(sampled & (problem.ridge == 0), WEAK_PRIOR, _UNDETERMINED)
    limit = spread**2 / min(1.0, problem.table.counts.mean())
    return np.where(problem.layout.is_edge, variances > limit, np.isinf(variances))


def _listing(phrases: Sequence[str], count: int) -> str:
    """Join the first few of `count` phrases."""
    more = f"; and {count - _NAMED:,} more" if count > _NAMED else ""
    return "; ".join(phrases[:_NAMED]) + more


def name_pairs(table: Table, first: np.ndarray, second: np.ndarray) -> str:
    """Name some pairs of columns. One that is paired with itself is named once."""
    pairs = zip(first[:_NAMED], second, strict=False)
    names = [" and ".join(repr(table.names[k]) for k in sorted({i, j})) for i, j in pairs]
    return _listing(names, len(first))


def describe_undetermined(table: Table, first: np.ndarray, second: np.ndarray) -> list[str]:
    """Return the doubt, if any, about pairs of columns whose parameters run off to infinity."""
    if not len(first):
        return []
    columns = name_pairs(table, first, second)
    return [f"the data do not determine the parameters of {columns}. Raise l2, or fit fewer edges"]


def describe_apart(table: Table, allowed: np.ndarray, varies: np.ndarray) -> list[str]:
    """Return the warning, if any, about allowed pairs of varying columns that no row has."""
    first, second = np.nonzero(np.triu(allowed & (table.seen == 0) & varies & varies[:, None], 1))
    if not len(first):
        return []
    return [
        "these pairs of columns are never recorded in the same row: "
        f"{name_pairs(table, first, second)}. Their couplings are held at 0"
    ]


def describe_empty_cells(table: Table, allowed: np.ndarray, layout: Layout) -> list[str]:
    """Return a warning for each kind of trouble, in the graph allowed and the one fitted."""
    empty, messages = has_empty_cell(table, layout), []
    if len(constant := layout.i[empty & ~layout.is_edge]):
        messages.append(
            f"these columns are constant: {name_pairs(table, constant, constant)}. They get no "
            "edges, and a weak prior keeps their biases finite"
        )
    messages += describe_apart(table, allowed, ~constant_columns(table))
    if len(pairs := np.flatnonzero(empty & layout.is_edge)):
        phrases = [_describe_pair(table, layout.i[k], layout.j[k]) for k in pairs[:_NAMED]]
        messages.append(
            f"{_listing(phrases, len(pairs))}. The data put no bound on such a coupling: its size "
            "and its error come from the penalty, or from a weak prior if there is none"
        )
    return messages


def _describe_pair(table: Table, i: int, j: int) -> str:
    cells, (first, second) = table.cells[:, :, i, j], (repr(table.names[k]) for k in (i, j))
    if not cells[0, 1] + cells[1, 0]:
        return f"columns {first} and {second} are identical"
    if not cells.trace():
        return f"columns {first} and {second} are opposites"
    a, b = (1 if on else -int(table.spins) for on in np.argwhere(cells == 0)[0])
    return f"no row has {a} in column {first} together with {b} in column {second}"
