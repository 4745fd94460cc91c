"""The words for columns and pairs whose parameters have no finite best value."""

from collections.abc import Sequence

import numpy as np

from fastgibbs._learning.networks.index import ParameterIndex
from fastgibbs._learning.networks.rows import CountedRows

MAX_NAMED = 10


def listing(phrases: Sequence[str], count: int) -> str:
    """Join the first few of `count` phrases."""
    more = f"; and {count - MAX_NAMED:,} more" if count > MAX_NAMED else ""
    return "; ".join(phrases[:MAX_NAMED]) + more


def name_pairs(names: list[str], first: np.ndarray, second: np.ndarray) -> str:
    """Name some pairs of columns. One that is paired with itself is named once."""
    pairs = zip(first[:MAX_NAMED], second, strict=False)
    phrases = [" and ".join(repr(names[k]) for k in sorted({i, j})) for i, j in pairs]
    return listing(phrases, len(first))


def estimable_edges(
    rows: CountedRows, allowed: np.ndarray, names: list[str]
) -> tuple[np.ndarray, list[str]]:
    """Return the allowed edges that the rows bear on, and the warnings about the others."""
    varies = rows.varies
    edges = allowed & varies & varies[:, None]
    notes = []
    if len(constant := np.flatnonzero(~varies)):
        notes.append(
            f"these columns are constant: {name_pairs(names, constant, constant)}. They get no "
            "edges, and a weak prior keeps their biases finite"
        )
    first, second = np.nonzero(np.triu(edges & (rows.seen == 0), 1))
    if len(first):
        notes.append(
            "these pairs of columns are never recorded in the same row: "
            f"{name_pairs(names, first, second)}. Their couplings are held at 0"
        )
    return edges & (rows.seen > 0), notes


def describe_unbounded(index: ParameterIndex, edges: np.ndarray, names: list[str]) -> str:
    """Return the warning about a mask of edges that only the penalty keeps finite, or ""."""
    if not edges.any():
        return ""
    return (
        "the rows are fitted ever better as these couplings grow together: "
        f"{name_pairs(names, index.first[edges], index.second[edges])}. The data put no bound on "
        "such a coupling: its size and its error come from the penalty"
    )


def describe_undetermined(
    index: ParameterIndex, undetermined: np.ndarray, names: list[str]
) -> list[str]:
    """Return the doubt, if any, about a mask of parameters that run off to infinity."""
    if not undetermined.any():
        return []
    bits = np.stack([index.i[undetermined], index.j[undetermined]])
    columns = name_pairs(names, *np.unique(index.coding.unit_of[bits], axis=1))
    return [f"the data do not determine the parameters of {columns}. Raise l2, or fit fewer edges"]
