"""Growing one cluster along links, a word of sites at a time.

A word's bonds are drawn when the cluster first enters it, and each direction of a bond on its own.
That gives the same clusters as one draw a bond would, since only the direction out of the end that
joins first can matter.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.vectors import Pointer, Word, opaque, pointer
from fastgibbs._kernels.clusters.links import Links, carried, satisfied
from fastgibbs._kernels.clusters.sweeps import ZERO, Sweep, draw_open_bonds

_SUPPLY = 32  # random words that are drawn at once


class Flood(NamedTuple):
    """A thread's working memory. `cluster` and `spread` are 0 between clusters."""

    cluster: np.ndarray  # (word,) uint64
    spread: np.ndarray  # (word,) uint64: the sites whose bonds have been followed
    opened: np.ndarray  # (link,) uint64
    queue: np.ndarray  # uint32, a ring: the words in which `cluster` and `spread` differ
    entered: np.ndarray  # (word,) uint32: a list of the cluster's words
    supply: np.ndarray  # uint64: random bonds
    left: np.ndarray  # (1,) int64: how many of them are unused


@kernel
def new_flood(links: Links) -> Flood:
    """Return working memory for one thread."""
    n_words = len(links.starts) - 1
    ring = 2
    while ring <= n_words:
        ring *= 2
    return Flood(
        np.zeros(n_words, np.uint64), np.zeros(n_words, np.uint64),
        np.empty(len(links.masks), np.uint64), np.empty(ring, np.uint32),
        np.empty(n_words, np.uint32), np.empty(_SUPPLY, np.uint64), np.zeros(1, np.int64),
    )  # fmt: skip


@inline
def _fill_runs(sites: Word, joined: Word) -> Word:
    """Return the runs that hold any of the sites: upwards by a carry, downwards by doubling."""
    sites |= (sites & joined) + joined ^ joined
    for k in range(6):
        sites |= sites >> (1 << k) & joined
        joined &= joined >> (1 << k)
    return sites


@inline
def _open_word(links: Links, sweep: Sweep, threshold: Word, flood: Flood, w: int) -> None:
    starts = pointer(links.starts, w)
    supply = pointer(flood.supply, 0)
    link = starts[0]
    left = flood.left[0]
    while link < starts[1]:
        if not left:
            draw_open_bonds(sweep, threshold, supply, np.int64(_SUPPLY))
            left = _SUPPLY
        left -= 1
        pointer(flood.opened, link)[0] = supply[left] & satisfied(links, link, sweep.words, w)
        link = opaque(link + 1)
    flood.left[0] = left


@helper
def grow(links: Links, sweep: Sweep, threshold: Word, flood: Flood, seed: int) -> int:
    """Grow the cluster of a site, and return the number of its words; links go both ways.

    A cluster that reaches a clamped site is given up: it has no words.
    """
    starts, targets = pointer(links.starts, 0), pointer(links.targets, 0)
    cluster, spread = pointer(flood.cluster, 0), pointer(flood.spread, 0)
    opened, entered = pointer(flood.opened, 0), pointer(flood.entered, 0)
    queue = pointer(flood.queue, 0)
    ring = len(flood.queue) - 1
    queue[0] = seed >> 6
    cluster[seed >> 6] = ONE << (seed & 63)
    head = 0
    tail = 1
    n_entered = 0
    while head < tail:
        w = np.int64(queue[head & ring])
        head = head + 1
        if not spread[w]:
            entered[n_entered] = w
            n_entered = n_entered + 1
            _open_word(links, sweep, threshold, flood, w)
        sites = cluster[w] = spread[w] = _fill_runs(cluster[w], opened[starts[w]])
        if sweep.is_held and sites & sweep.held[w]:
            for k in range(head, tail):
                cluster[queue[k & ring]] = 0
            forget(flood, n_entered)
            return 0
        link = starts[w] + 1
        end = starts[w + 1]
        while link < end:
            target = np.int64(targets[link])
            other = target >> 6
            before = cluster[target >> 6]
            after = cluster[other] = before | carried(sites & opened[link], target)
            queue[tail & ring] = other
            tail += (after != before) & (before == spread[other])
            link = opaque(link + 1)
    return n_entered


@inline
def flip(flood: Flood, n_entered: int, words: Pointer) -> None:
    """Flip the cluster's sites in a row of words."""
    for k in range(n_entered):
        words[flood.entered[k]] ^= flood.cluster[flood.entered[k]]


@inline
def forget(flood: Flood, n_entered: int) -> None:
    """Make room for the next cluster."""
    for k in range(n_entered):
        flood.cluster[flood.entered[k]] = flood.spread[flood.entered[k]] = ZERO
