"""Max-cut edge lists, as Gset and Biq Mac write them: a line `n m`, then m lines `i j w`."""

from array import array
from collections.abc import Iterable

import numpy as np
import scipy.sparse

from fastgibbs._models import Ising
from fastgibbs._readers.text import Line, parse_number, quote, split_rows, trimmed

# Nodes without an edge take memory that no byte of the file accounts for.
_MAX_SPARE_NODES = 1_000_000


def read_edge_list(lines: Iterable[Line]) -> Ising:
    """Return the model whose energy is minus the weight of the cut between its +1 and -1 spins.

    An edge adds w (1 - s_i s_j) / 2 to the cut, so J = -w / 2 and the offset is -sum(w) / 2.
    """
    rows = split_rows(lines, large_numbers=True)
    _, cells = next(rows, (0, []))
    match _numbers(cells):
        case [float(n), float(m)] if n.is_integer() and m.is_integer() and n > 0 and m >= 0:
            n_nodes, n_edges = int(n), int(m)
        case _:
            raise ValueError(
                f"a model file starts with MARKOV (UAI) or with the numbers of nodes and edges "
                f"(an edge list), or comes from fastgibbs.save; this starts with "
                f"{quote(' '.join(cells))}"
            )
    if n_nodes > 2 * n_edges + _MAX_SPARE_NODES:
        raise ValueError(
            f"the header claims {n:,.15g} nodes, far more than {n_edges:,} edges can join; "
            f"the limit is {_MAX_SPARE_NODES:,} more than twice the edges"
        )

    edges = array("d")
    for line, cells in rows:
        edges.extend((line, *_edge(line, cells, n_nodes)))
    if len(edges) != 4 * n_edges:
        raise ValueError(
            f"the header claims {m:,.15g} edges, and the file holds {len(edges) // 4:,}; "
            "it is cut short, or its header needs correcting"
        )
    line_numbers, low, high, weights = np.array(edges).reshape(-1, 4).T
    low, high = low.astype(np.int64), high.astype(np.int64)
    _refuse_repeats(line_numbers.astype(np.int64), low, high)
    upper = scipy.sparse.csr_array((-weights / 2, (low - 1, high - 1)), shape=(n_nodes, n_nodes))
    with np.errstate(over="ignore", invalid="ignore"):  # The model refuses what is not finite.
        offset = float(upper.sum())
    return Ising(upper + upper.T, offset=offset)


def _numbers(cells: list[str]) -> list[float | None]:
    return [parse_number(cell) for cell in trimmed(cells)]


def _edge(line: int, cells: list[str], n_nodes: int) -> tuple[float, float, float]:
    match _numbers(cells):
        case [float(i), float(j), float(weight)] if i.is_integer() and j.is_integer():
            low, high = sorted((i, j))
        case _:
            raise ValueError(
                f"line {line} is {quote(' '.join(cells))}; an edge is two nodes and a weight, "
                "in plain numbers, such as '1 2 1'"
            )
    if low < 1 or high > n_nodes:
        raise ValueError(
            f"line {line} has node {low if low < 1 else high:.15g}; "
            f"number the nodes from 1 to {n_nodes}"
        )
    if low == high:
        raise ValueError(
            f"line {line} joins node {low:.0f} to itself, which no cut can count; remove it, "
            "or if this is a QUBO matrix, build a BoltzmannMachine from it"
        )
    return low, high, weight


def _refuse_repeats(lines: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """An edge given twice may mean one edge, or two whose weights add up."""
    order = np.lexsort((high, low))
    for index in np.flatnonzero((np.diff(low[order]) == 0) & (np.diff(high[order]) == 0))[:1]:
        first, second = order[index : index + 2]
        raise ValueError(
            f"lines {lines[first]} and {lines[second]} both join nodes {low[first]} and "
            f"{high[first]}; list each edge once, with its whole weight"
        )
