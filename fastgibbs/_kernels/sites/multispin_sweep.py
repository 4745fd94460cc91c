"""Gibbs for couplings of one magnitude, no field and few neighbours: 64 chains at a time."""

from copy import copy
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import inline
from fastgibbs._kernels.base.vectors import Pointer, Word, opaque, pointer, stack
from fastgibbs._kernels.sites.acceptances import (
    BATCH,
    CELLS,
    ZERO,
    Chances,
    clear_rows,
    draw_acceptances,
    tally,
)
from fastgibbs._kernels.sites.bonds import Bonds, favours_on
from fastgibbs._kernels.sites.scan import Tile, fetch_rows, fetch_words, scan_kernel, set_site

_ALL = ~np.uint64(0)


class Tables(NamedTuple):
    """The graph, and the probabilities of all chains."""

    bonds: Bonds
    chances: Chances
    is_square: bool  # whether every site has four neighbours, all by positive couplings


@inline
def _decide_square(words: Pointer, columns: Pointer, rows: Pointer) -> Word:
    a, b = words[columns[0]] ^ rows[0], words[columns[1]] ^ rows[0]
    c, d = words[columns[2]] ^ rows[0], words[columns[3]] ^ rows[0]
    three_oppose = a & b & (c | d) | c & d & (a | b)
    at_2, at_4 = rows[BATCH * (ZERO + 2)], rows[BATCH * (ZERO + 4)]
    return rows[0] ^ three_oppose & (at_2 ^ a & b & c & d & (at_2 ^ at_4))


@inline
def _decide(words: Pointer, columns: Pointer, signs: Pointer, degree: int, rows: Pointer) -> Word:
    at_most = (_ALL, _ALL, _ALL)
    k = 0
    if degree >= 4:
        for k in range(4):
            at_most = tally(at_most, favours_on(words, columns, signs, k) ^ rows[0])
        k = 4
    while k < degree:
        at_most = tally(at_most, favours_on(words, columns, signs, k) ^ rows[0])
        k = opaque(k + 1)
    (none, one, two) = at_most
    at = pointer(rows, BATCH * (ZERO + degree))
    return rows[0] ^ (none & at[0] | (one ^ none) & at[-2 * BATCH] | (two ^ one) & at[-4 * BATCH])


@scan_kernel
def run_multispin(tables: Tables, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group."""
    bonds = tables.bonds
    rows = stack(np.uint64, CELLS)
    starts = pointer(bonds.starts, 0)
    columns = pointer(bonds.columns, 0)
    words = tile.words
    signs = pointer(bonds.signs, tile.group * bonds.stride)
    clear_rows(rows)
    for corner in range(0, tile.stop, BATCH):
        first = max(corner, tile.start)
        last = min(corner + BATCH, tile.stop)
        if tile.is_scattered:
            fetch_rows(tile, first, last, starts, columns, signs)
        draw_acceptances(tables.chances, tile.group, tile.stream, last - corner, rows)
        fetch_words(tile, first, last, starts, columns)
        while tables.is_square and not tile.any_held and first < last:
            site = np.int64(tile.sites[first])
            ahead = pointer(rows, first - corner)
            words[site] = _decide_square(words, pointer(columns, 4 * site), ahead)
            first = opaque(first + 1)
        for step in range(first, last):
            site = tile.sites[step]
            ahead = pointer(rows, step - corner)
            k = starts[site]
            degree = starts[site + 1] - starts[site]
            on = _decide(words, pointer(columns, k), pointer(signs, k), degree, ahead)
            set_site(tile, site, on)


run_planes = copy(run_multispin)  # pinned to the other type of signs
