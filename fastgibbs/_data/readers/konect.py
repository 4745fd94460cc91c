"""KONECT's networks, as its handbook describes them.

The first line, such as `% bip unweighted`, gives the kinds of graph and of weight. A second one may
count the edges, and the nodes of each side. Each edge is two nodes, from 1, then perhaps a weight,
and then perhaps a time. The two sides of a bipartite graph are numbered separately.
"""

import re
from collections.abc import Iterable

import numpy as np

from fastgibbs._data.readers.graphs import cut_model
from fastgibbs._data.readers.pairs import (
    Labelled,
    Pairs,
    check_counts,
    each_once,
    labelled,
    numbered,
    pair_rows,
    read_pairs,
    whole_numbers,
)
from fastgibbs._data.readers.text import Line, quote

_WITH_REPEATS = "positive", "dynamic", "multisigned", "multiweighted", "multiposweighted"
_WEIGHTS = "unweighted", "posweighted", "signed", "weighted", *_WITH_REPEATS
_KINDS = re.compile(rf'[\s"]*%\s*(sym|asym|bip)[\s,;]+({"|".join(_WEIGHTS)})\b', re.IGNORECASE)
_COUNTS = re.compile(r'[\s"]*%\s*(\d{1,18})[\s,;]+(\d{1,18})[\s,;]+(\d{1,18})[\s,;"]*$')


def is_konect(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines is in this format."""
    return any(_KINDS.match(text) for _, text in first_lines)


def read_konect(first_lines: list[Line], lines: Iterable[Line]) -> Labelled:
    """Read the `lines` that are no comments. The `first_lines` still have those."""
    at, kinds = next((k, m) for k, (_, s) in enumerate(first_lines) if (m := _KINDS.match(s)))
    graph, weights = map(str.lower, kinds.groups())
    header = first_lines[at : at + 2]
    counts = _COUNTS.match(header[-1][1])
    last = header[-1 if counts else 0][0]
    rows = pair_rows(line for line in lines if line[0] > last)
    pairs = read_pairs((k, [*cells, "1"][:3] if len(cells) <= 4 else cells) for k, cells in rows)
    for line in pairs.lines[(pairs.values != 1) & (weights == "unweighted")][:1]:
        raise ValueError(f"line {line} has a weight, but the header says 'unweighted'; correct one")
    for k in (k for k, name in enumerate(pairs.names) if not whole_numbers([name])):
        raise ValueError(
            f"line {pairs.line_with(k)} has node {quote(pairs.names[k])}; expected a number"
        )
    n_left = n_right = None
    if counts:
        n_edges, n_left, n_right = map(int, counts.groups())
        for n_nodes in n_left, n_right:
            check_counts(n_nodes, n_edges, len(pairs.lines), "edges")
    if graph == "bip":
        pairs = _two_sides(pairs, n_left, n_right)
    else:
        pairs = labelled(pairs) if n_left is None else numbered(pairs, n_left, 1)
    pairs = pairs.where(pairs.first != pairs.second)
    if weights not in _WITH_REPEATS or graph == "asym":
        pairs = each_once(pairs)
    return cut_model(len(pairs.names), pairs.first, pairs.second, pairs.values), pairs.names


def _two_sides(pairs: Pairs, n_left: int | None, n_right: int | None) -> Pairs:
    """Give units to the left nodes, and then to the right ones."""

    def side(ends: np.ndarray, n_nodes: int | None) -> Pairs:
        used, ends = np.unique(ends, return_inverse=True)
        alone = pairs._replace(first=ends, second=ends, names=[pairs.names[k] for k in used])
        return labelled(alone, unused=False) if n_nodes is None else numbered(alone, n_nodes, 1)

    left = side(pairs.first, n_left)
    right = side(pairs.second, n_right)
    names = [f"left {name}" for name in left.names] + [f"right {name}" for name in right.names]
    return pairs._replace(first=left.first, second=right.first + len(left.names), names=names)
