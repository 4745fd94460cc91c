"""Wolff sweeps: grow a cluster from a random site, and flip it by Metropolis's rule."""

import math
from typing import Any

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.rng import STREAM_WORDS, draw, load_stream, store_stream
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    absolute,
    convert,
    load,
    lowest_one,
    opaque,
    pointer,
    prefetch,
    stack,
    store,
    to_bits,
)
from fastgibbs._kernels.clusters.flood import Flood, flip, forget, grow, new_flood
from fastgibbs._kernels.clusters.links import Links
from fastgibbs._kernels.clusters.sweeps import (
    FLIP,
    SEED,
    Run,
    Sweep,
    begin_sweep,
    bit_at,
    bond_threshold,
    draw_strengths,
    end_sweep,
)
from fastgibbs._kernels.sites.graph import Graph, row_of

_SUPPLY = 64  # noises that are drawn at once
_AHEAD = 6  # how far down the queue rows are fetched


@helper
def draw_seed(sweep: Sweep, n_sites: int) -> tuple[Any, float]:
    """Return a random site, and a uniform number for the flip of its cluster."""
    if sweep.is_forced:
        return np.int64(sweep.forced[SEED]), (sweep.forced[FLIP] + 0.5) * 2.0**-32
    words = stack(np.int64, 8)
    bits, stream = draw(load_stream(sweep.stream))
    store_stream(sweep.stream, stream)
    store(words, 0, convert(bits >> 11, np.int64))
    return min(int(words[0] * 2.0**-53 * n_sites), n_sites - 1), (words[1] + 0.5) * 2.0**-53


@inline
def _accepts(loss: float, uniform: float) -> bool:
    return loss <= 0 or uniform < math.exp(-loss)


@helper
def _supply_noise(sweep: Sweep, noise: Any) -> None:
    stream = load_stream(sweep.stream)
    for k in range(0, _SUPPLY, 16):
        some, stream = draw_strengths(sweep, stream)
        store(noise, k, some)
    store_stream(sweep.stream, stream)


@inline
def _add_if(joins: bool, site: int, members: Any, marks: Any, size: int) -> int:
    """Add a site to the cluster unless it is there, with no branch; return the new size."""
    members[size], before = site, marks[site]
    marks[site] = before | joins
    return size + (joins & (before == 0))


@inline
def _follow(bonds: Any, pull: float, words: Any, members: Any, marks: Any, size: int) -> int:
    """Try up to 16 bonds of a site whose spin times the rate is `pull`; return the new size."""
    columns, values, noise, n = bonds
    if n == 16:  # in a long row most bonds are too weak, and need no look at their spins
        strengths = convert(absolute(load(values, 0, 16) * pull), np.float32)
        strong = to_bits(load(noise, 0, 16) < strengths)
        while strong:
            k, strong = lowest_one(strong), strong & strong - ONE
            joins = (values[k] * pull > 0) == (bit_at(words, np.int64(columns[k])) > 0)
            size = _add_if(joins, columns[k], members, marks, size)
        return size
    k = 0
    while k < n:
        joins = noise[k] < values[k] * pull * (2 * bit_at(words, np.int64(columns[k])) - 1)
        size, k = _add_if(joins, columns[k], members, marks, size), opaque(k + 1)
    return size


@helper
def _sweep_rows(
    graph: Graph, n_clusters: int, run: Run, sweep: Sweep, listed: np.ndarray, marked: np.ndarray
) -> None:
    members, marks, words = pointer(listed, 0), pointer(marked, 0), sweep.words
    noise, left = stack(np.float32, _SUPPLY), 0
    for _ in range(n_clusters):
        seed, uniform = draw_seed(sweep, run.n_sites)
        members[0], marks[seed], size, done, total = seed, 1, 1, 0, 0.0
        while done < size:
            site = np.int64(members[done])
            if sweep.is_held and bit_at(sweep.held, site):
                break
            spin, (columns, values, length) = 2.0 * bit_at(words, site) - 1, row_of(graph, site)
            total += spin * run.fields[site] if len(run.fields) else 0.0
            if done + _AHEAD < size:
                ahead = row_of(graph, np.int64(members[done + _AHEAD]))
                prefetch(ahead[0], 0)
                prefetch(ahead[1], 0)
            for first in range(0, length, 16):
                n = min(16, length - first)
                if left < n:
                    _supply_noise(sweep, noise)
                    left = _SUPPLY
                left -= n
                bonds = pointer(columns, first), pointer(values, first), pointer(noise, left), n
                size = _follow(bonds, spin * sweep.rate, words, members, marks, size)
            done += 1
        flips = np.uint64(done == size and _accepts(sweep.rate * total, uniform))
        for k in range(size):
            site = np.int64(members[k])
            words[site >> 6] ^= flips << (site & 63)
            marks[site] = 0


@Pinned
def run_rows(graph: Graph, n_clusters: int, run: Run, start: int, stop: int) -> None:
    """Sweep some chains of any model."""
    members, marks = np.empty(run.n_sites + 1, np.uint32), np.zeros(run.n_sites, np.uint8)
    stream = stack(np.uint64, STREAM_WORDS)
    for chain in range(start, stop):
        for k in range(run.n_sweeps):
            _sweep_rows(graph, n_clusters, run, begin_sweep(run, chain, k, stream), members, marks)
            end_sweep(run, chain, k)


@inline
def _sum_fields(flood: Flood, n_entered: int, words: Any, fields: Any) -> float:
    total = 0.0
    for k in range(n_entered):
        w = np.int64(flood.entered[k])
        sites = flood.cluster[w]
        while sites:
            site = 64 * w + lowest_one(sites)
            total += fields[site] * (2 * bit_at(words, site) - 1)
            sites &= sites - ONE
    return total


@Pinned
def run_links(
    links: Links, magnitude: float, n_clusters: int, run: Run, start: int, stop: int
) -> None:
    """Sweep some chains of a model whose couplings have one magnitude, given links both ways."""
    flood, stream = new_flood(links), stack(np.uint64, STREAM_WORDS)
    for chain in range(start, stop):
        threshold = bond_threshold(run.rates[chain] * magnitude)
        for k in range(run.n_sweeps):
            sweep, flood.left[0] = begin_sweep(run, chain, k, stream), 0
            for _ in range(n_clusters):
                seed, uniform = draw_seed(sweep, run.n_sites)
                n_entered, total = grow(links, sweep, threshold, flood, seed), 0.0
                if len(run.fields):
                    total = _sum_fields(flood, n_entered, sweep.words, pointer(run.fields, 0))
                if _accepts(sweep.rate * total, uniform):
                    flip(flood, n_entered, sweep.words)
                forget(flood, n_entered)
            end_sweep(run, chain, k)
