"""Edge lists, read as max-cut problems: Gset's and Biq Mac's, DIMACS's, and those without counts."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from fastgibbs._readers.graphs import cut_model
from fastgibbs._readers.pairs import (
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
from fastgibbs._readers.text import Line, Row, parse_number, quote

_SAMPLE_ROWS = 25
_ENDS = re.compile(
    r"(source|target|from|to|src|dst|dest|destination|start|end|head|tail|node|vertex|id)"
    r"[ _.]?(node|id)?[ _.]?[12ab]?|[uvij]|[vn][12]",
    re.IGNORECASE,
)


def read_edge_list(lines: Iterable[Line], counted: bool | None, loops: bool) -> Labelled:
    """Read lines of two nodes and perhaps a weight.

    `counted` tells whether a line with the numbers of nodes and edges comes first; None leaves that
    to the content. `loops` allows weighted edges from a node to itself.
    """
    counts, width, rows = _read_top(pair_rows(lines), counted)
    if counts and width == 2 and counted is None:
        edges = list(rows)
        counts, edges = (counts, edges) if _are_counts(counts, edges) else (None, [counts, *edges])
        rows = iter(edges)
    pairs = read_pairs(rows, weighted=width > 2)
    if counts is None:
        return _as_cut(labelled(pairs), loops or width == 2)
    n_nodes, n_edges = whole_numbers(counts[1]) or ()
    check_counts(n_nodes, n_edges, len(pairs.lines), "edges")
    return _as_cut(numbered(pairs, n_nodes), loops or width == 2)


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

    pairs, (n_nodes, n_edges) = read_pairs(edges()), counts
    n_lines = len(pairs.lines)
    check_counts(n_nodes, n_lines, n_lines, "edges")
    pairs = each_once(numbered(pairs, n_nodes, 1))
    # Of the files that list both directions, some count lines and some count edges.
    check_counts(n_nodes, n_edges, n_lines if n_lines == n_edges else len(pairs.lines), "edges")
    return _as_cut(pairs, loops=True)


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


def _read_top(rows: Iterator[Row], counted: bool | None) -> tuple[Row | None, int, Iterator[Row]]:
    """Pass over titles and column names; return the counts, the cells of an edge, and the edges."""
    sample = list(itertools.islice(rows, _SAMPLE_ROWS))
    widths = Counter(len(cells) for _, cells in sample[1:] or sample)
    width = max(widths, key=lambda n: (widths[n], n), default=0)
    counts, columns, top = None, None, sample[:1]
    while sample:
        cells = sample[0][1]
        if len(cells) == 2 and whole_numbers(cells) and counted is not False and not counts:
            counts = sample[0]
        elif not _is_text(cells, width, sample[1:]):
            break
        elif len(cells) == width:
            columns = _choose_columns(sample[0])
        del sample[0]
    if counts is None and (counted or (columns is None and width not in (2, 3))):
        raise ValueError(
            "a model file starts with MARKOV (UAI), a 'p' line (qbsolv, DIMACS), the numbers of "
            "nodes and edges, or an edge, or it comes from fastgibbs.save; this starts with "
            + quote(" ".join(top[0][1] if top else ""))
        )
    rows = itertools.chain(sample, rows)
    if columns is None:
        return counts, width if sample else 3, rows
    chosen = ((line, [cells[k] for k in columns if k < len(cells)]) for line, cells in rows)
    return counts, len(columns), chosen


def _is_text(cells: list[str], width: int, below: list[Row]) -> bool:
    """Tell whether a row at the top is a title or the columns' names."""
    has_words = any(parse_number(cell) is None for cell in cells)
    if not has_words or not below:
        return False
    if len(cells) != width:
        return True
    if width > 2:
        return all(parse_number(cell) is None for cell in cells) or (
            parse_number(cells[0]) is None and all(whole_numbers(row[:2]) for _, row in below)
        )
    return all(map(_ENDS.fullmatch, cells)) or all(whole_numbers(row) for _, row in below)


def _choose_columns(header: Row) -> list[int]:
    """Return the columns of the two nodes and, if there is one, of the weight."""
    line, names = header
    columns = [k for k, name in enumerate(names) if name]  # pandas' index has no name
    weights = [k for k in columns if names[k].lower() == "weight"]
    if len(columns) > 3:
        columns = [k for k in columns if _ENDS.fullmatch(names[k]) and names[k].lower() != "id"]
        if len(columns) != 2 or len(weights) != 1:
            raise ValueError(
                f"line {line} names {len(names)} columns; keep only the two nodes and the weight, "
                "or call those source, target and weight"
            )
    return [k for k in columns if k not in weights] + weights


def _are_counts(first: Row, edges: list[Row]) -> bool:
    """Tell whether two numbers above unweighted edges are their counts, or one more edge."""
    n_nodes, n_edges = whole_numbers(first[1]) or ()
    nodes = [whole_numbers(cells) for _, cells in edges]
    if not all(pair and max(pair) <= n_nodes for pair in nodes) or n_edges < len(edges):
        return False
    is_no_edge = n_edges >= n_nodes or [n_edges, n_nodes] in nodes
    if n_edges == len(edges) and is_no_edge:
        return True
    if len(edges) < n_edges <= n_nodes:
        return False
    raise ValueError(
        f"line {first[0]} may be an edge, or claim {n_nodes:,} nodes and {n_edges:,} edges, of "
        f"which {len(edges):,} follow. Pass format='edges' for an edge, or format='gset' for counts"
    )
