"""A graph as operations on whole words.

A link holds the bonds from one word of sites to one other word that have the same shift: bit b of
its mask is a bond from bit b to bit `(b + turn) % 64` there. A lattice in C order, whatever its
dimension, sides, edges and holes, has a few links a word. A random graph has one for each bond.

Each word's first link is there even if empty, and holds the bonds from a bit to the next higher one
in the same word, which stand for both directions. The bits that it joins are a *run*.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import ONE, n_words, round_down
from fastgibbs._kernels.base.jit import inline, kernel
from fastgibbs._kernels.base.vectors import Pointer, Word, load, pointer, to_bits
from fastgibbs._kernels.clusters.units import by_layout
from fastgibbs._kernels.sites.graph import Graph, row_of


class Links(NamedTuple):
    """The couplings other than zero, in CSR form over words."""

    starts: np.ndarray  # (word + 1,) int64
    targets: np.ndarray  # (link,) uint32: 64 times the other word, plus the turn
    masks: np.ndarray  # (link,) uint64
    signs: np.ndarray  # (link,) uint64: the bonds whose coupling is negative


def make_links(graph: Graph, both_ways: bool) -> Links:
    """Return the links from each site to those of higher number, or to all its neighbours."""
    starts = link_starts(graph, both_ways)
    links = _blank(starts, starts[-1])
    _gather(graph, both_ways, links)
    return links


def link_starts(graph: Graph, both_ways: bool) -> np.ndarray:
    """Count the links without making them."""
    links = _blank(np.zeros(n_words(len(graph.vector)) + 1, np.int64), 0)
    _gather(graph, both_ways, links)
    return links.starts


def _blank(starts: np.ndarray, n: int) -> Links:
    return Links(starts, np.zeros(n, np.uint32), np.zeros(n, np.uint64), np.zeros(n, np.uint64))


@kernel
def _gather(graph: Graph, both_ways: bool, links: Links) -> None:
    n_sites = len(graph.vector)
    starts = links.starts
    latest = np.zeros(64 * len(starts), np.int64)  # the last link that had each target
    for w in range(len(starts) - 1):
        end = starts[w] + 1
        if len(links.masks):
            links.targets[starts[w]] = 64 * w + 1
        for site in range(64 * w, min(64 * w + 64, n_sites)):
            columns, values, length = row_of(graph, site)
            for k in range(0 if both_ways else np.int64(graph.upper[site]), length):
                other = np.int64(columns[k])
                link = starts[w]
                if values[k] == 0 or (other >> 6 == w and other == site - 1):
                    continue
                target = round_down(other, 64) | ((other - site) & 63)
                if other >> 6 != w or other != site + 1:
                    if latest[target] <= starts[w]:
                        latest[target] = end
                        end = end + 1
                    link = latest[target]
                if len(links.masks):
                    links.targets[link] = target
                    links.masks[link] |= ONE << (site & 63)
                    links.signs[link] |= np.uint64(values[k] < 0) << (site & 63)
        starts[w + 1] = end


@inline
def carried(word: Word, target: int) -> Word:
    """Move each bit along a link, to its place in the other word."""
    return word << (target & 63) | word >> (-target & 63)


@inline
def facing(words: Pointer, target: int) -> Word:
    """Return the word in which bit b is that at the other end of a link's bond b."""
    return carried(words[target >> 6], -target)


def _differing_bits(words: Pointer, w: int, target: int) -> Word:
    return words[w] ^ facing(words, target)


def _differing_codes(codes: Pointer, w: int, target: int) -> Word:
    own = load(codes, 64 * w, 64)
    unwrapped = ~np.uint64(0) >> (target & 63)
    above = to_bits(own == load(codes, target, 64))
    below = to_bits(own == load(codes, target - 64, 64))
    return ~(above & unwrapped | below & ~unwrapped)


_differing = by_layout(_differing_bits, _differing_codes)


@inline
def satisfied(links: Links, link: int, words: Pointer, w: int) -> Word:
    """Return the bonds of word w's link whose ends are as the coupling wants them."""
    differ = _differing(words, w, np.int64(pointer(links.targets, link)[0]))
    return pointer(links.masks, link)[0] & ~(differ ^ pointer(links.signs, link)[0])
