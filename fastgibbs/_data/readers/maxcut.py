"""Edge lists as max-cut problems: Gset's and Biq Mac's, DIMACS's, and those without counts."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse

from fastgibbs._data.readers.arrays import Matrix
from fastgibbs._data.readers.edge_header import names_weight, read_edge_header
from fastgibbs._data.readers.graphs import cut_model
from fastgibbs._data.readers.pairs import (
    Labelled,
    LoopError,
    Pairs,
    check_counts,
    each_once,
    labelled,
    numbered,
    pair_rows,
    read_pairs,
    whole_numbers,
)
from fastgibbs._data.readers.text import Line, Row, quote
from fastgibbs._models import Ising

_TIMES = {"years": (1800, 2100), "times in seconds": (6e8, 2.2e9)}


def read_edge_list(
    lines: Iterable[Line], counted: bool | None, is_graph: bool, comment: Line | None = None
) -> Labelled:
    """Read lines of two nodes and perhaps a weight.

    `counted` tells whether a line with the numbers of nodes and edges comes first; None leaves that
    to the content. `is_graph` says that the user called it a graph, which allows weighted edges
    from a node to itself, and any weights. The `comment` above the lines may name the columns.
    """
    counts, weighted, has_names, rows = read_edge_header(pair_rows(lines), counted)
    pairs = read_pairs(rows, weighted)
    loops = is_graph or not weighted
    if counts is not None:
        check_counts(*counts, len(pairs.lines), "edges")
        return _as_cut(numbered(pairs, counts[0]), loops)
    pairs = labelled(pairs)
    if weighted and not (has_names or is_graph or names_weight(comment)):
        _refuse_times(pairs)
    if counted is None and not (weighted or has_names) and isinstance(pairs.names[0], str):
        others = np.minimum(pairs.first, pairs.second)[1:]
        if len(others) and others.min() > 1:
            raise ValueError(
                f"line {pairs.lines[0]} may name the columns, or be an edge between two nodes that "
                "have no other. Call the columns source and target, or pass format='edges'"
            )
    return _as_cut(pairs, loops)


def read_dimacs(lines: Iterable[Line]) -> Labelled:
    """Read `p edge n m` and then lines `e i j` or `e i j w`, numbered from 1."""
    rows = ((line, text.split()) for line, text in lines if text.lstrip()[0] not in "cC")
    line, words = next(rows)
    if len(words) != 4 or not (counts := whole_numbers(words[2:])):
        raise ValueError(f"line {line} is {quote(' '.join(words))}; expected 'p edge NODES EDGES'")

    def edges() -> Iterator[Row]:
        for line, (kind, *cells) in rows:
            if kind.lower() != "e":
                raise ValueError(
                    f"line {line} starts with {quote(kind)}; expected an edge, 'e 1 2'"
                )
            yield line, [*cells, "1"] if len(cells) == 2 else cells

    pairs = read_pairs(edges())
    n_nodes, n_edges = counts
    n_lines = len(pairs.lines)
    check_counts(n_nodes, n_lines, n_lines, "edges")
    pairs = numbered(pairs, n_nodes, 1)
    is_loop = pairs.first == pairs.second
    n_loops = len(set(pairs.first[is_loop]))
    pairs = each_once(pairs.where(~is_loop))
    # Of the files that list both directions, some count lines and some count edges.
    if n_edges not in (len(pairs.lines) + n_loops, n_lines):
        check_counts(n_nodes, n_edges, len(pairs.lines) + n_loops, "edges")
    return _as_cut(pairs, loops=True)


def read_adjacency(matrix: Matrix) -> Ising:
    """Take a matrix for a graph's weights: a symmetric one, or one with each edge on one side."""
    entries = scipy.sparse.csr_array(matrix, dtype=float).tocoo()
    entries.eliminate_zeros()
    keep = entries.row != entries.col
    if not (entries != entries.T).nnz:
        keep = entries.row < entries.col
    elif (abs(entries).multiply(abs(entries.T)) > 0).sum() > np.count_nonzero(~keep):
        raise ValueError("a graph's matrix must be symmetric, or give each edge on one side only")
    return cut_model(matrix.shape[0], entries.row[keep], entries.col[keep], entries.data[keep])


def _refuse_times(pairs: Pairs) -> None:
    """Refuse a third column without a name that seems to say when each edge arose."""
    values = pairs.values
    for what, (low, high) in _TIMES.items():
        if low <= values.min() < values.max() <= high and (values % 1 == 0).all():
            raise ValueError(
                f"the third column, with {values[0]:.0f} at line {pairs.lines[0]}, may hold "
                f"{what}; remove it, or pass format='edges' if it holds weights"
            )


def _as_cut(pairs: Pairs, loops: bool) -> Labelled:
    is_loop = pairs.first == pairs.second
    for k in np.flatnonzero(is_loop & (not loops))[:1]:
        raise LoopError(
            f"line {pairs.lines[k]} joins node {pairs.names[pairs.first[k]]} to itself, which no "
            "cut can count. Say what the file is: format='biqmac' for a symmetric QUBO matrix "
            "after a line of counts, format='qubo' or format='ising' for a list of terms, or "
            "format='maxcut' for a graph"
        )
    pairs = each_once(pairs.where(~is_loop))
    return cut_model(len(pairs.names), pairs.first, pairs.second, pairs.values), pairs.names
