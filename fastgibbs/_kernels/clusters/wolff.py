"""Wolff sweeps: grow a cluster from a random site, and change it by Metropolis's rule."""

import math

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.rng import STREAM_WORDS, draw, load_stream, store_stream
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    Integer,
    Pointer,
    absolute,
    convert,
    from_bits,
    load,
    lowest_one,
    opaque,
    pointer,
    prefetch,
    select,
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
    bond_threshold,
    draw_strengths,
    end_sweep,
)
from fastgibbs._kernels.clusters.units import bit_at, by_layout, value_at
from fastgibbs._kernels.sites.graph import Graph, row_of

_SUPPLY = 64  # noises that are drawn at once
_AHEAD = 6  # how far down the queue rows are fetched


@helper
def draw_seed(sweep: Sweep, n_sites: int) -> tuple[Integer, float]:
    """Return a random site, and a uniform number for the flip of its cluster."""
    if sweep.is_forced:
        return np.int64(sweep.forced[SEED]), (sweep.forced[FLIP] + 0.5) * 2.0**-32
    words = stack(np.int64, 8)
    bits, stream = draw(load_stream(sweep.stream))
    store_stream(sweep.stream, stream)
    store(words, 0, convert(bits >> 11, np.int64))
    return min(int(words[0] * 2.0**-53 * n_sites), n_sites - 1), (words[1] + 0.5) * 2.0**-53


def _propose_sign(words: Pointer, sweep: Sweep, run: Run) -> tuple[int, int, int, float]:
    """Return a random site, its value, another value, and a uniform number to decide by."""
    seed, uniform = draw_seed(sweep, run.n_sites)
    return seed, bit_at(words, seed), 1 - bit_at(words, seed), uniform


def _propose_code(
    codes: Pointer, sweep: Sweep, run: Run
) -> tuple[Integer, Integer, Integer, float]:
    both, uniform = draw_seed(sweep, run.n_sites * max(run.n_states - 1, 1))
    step, seed = divmod(both, run.n_sites)
    old = np.int64(codes[seed])
    return seed, old, (old + 1 + step) % run.n_states, uniform


def _loss_of_sign(words: Pointer, run: Run, site: int, old: int, new: int) -> float:
    """Return a site's term in the log weight that its cluster's change loses, over the rate."""
    return pointer(run.fields, site)[0] * (2 * bit_at(words, site) - 1)


def _loss_of_code(codes: Pointer, run: Run, site: int, old: int, new: int) -> float:
    fields = pointer(run.fields, site * run.n_states)
    return fields[old] - fields[new]


def _change_sign(words: Pointer, site: int, change: int) -> None:
    words[site >> 6] ^= np.uint64(change) << (site & 63)


def _change_code(codes: Pointer, site: int, change: int) -> None:
    codes[site] ^= change


def _flip_flood(words: Pointer, flood: Flood, n_entered: int, new: int) -> None:
    flip(flood, n_entered, words)


def _relabel_flood(codes: Pointer, flood: Flood, n_entered: int, new: int) -> None:
    for k in range(n_entered):
        w = np.int64(flood.entered[k])
        store(codes, 64 * w, select(from_bits(flood.cluster[w], 64), new, load(codes, 64 * w, 64)))


_propose, _loss = by_layout(_propose_sign, _propose_code), by_layout(_loss_of_sign, _loss_of_code)
_change = by_layout(_change_sign, _change_code)
_change_flood = by_layout(_flip_flood, _relabel_flood)


@inline
def _accepts(loss: float, uniform: float) -> bool:
    """Apply Metropolis's rule. A forbidden state loses inf, or NaN at rate 0, and fails."""
    return loss <= 0 or uniform < math.exp(-loss)


@helper
def _supply_noise(sweep: Sweep, noise: Pointer) -> None:
    stream = load_stream(sweep.stream)
    for k in range(0, _SUPPLY, 16):
        some, stream = draw_strengths(sweep, stream)
        store(noise, k, some)
    store_stream(sweep.stream, stream)


@inline
def _add_if(joins: bool, site: int, members: Pointer, marks: Pointer, size: int) -> int:
    """Add a site to the cluster unless it is there, with no branch; return the new size."""
    before = marks[site]
    members[size] = site
    marks[site] = before | joins
    return size + (joins & (before == 0))


@inline
def _follow(
    bonds: tuple[Pointer, Pointer, Pointer, int],
    own: int,
    sweep: Sweep,
    members: Pointer,
    marks: Pointer,
    size: int,
) -> int:
    """Try up to 16 bonds of a site whose value is `own`; return the new size."""
    (columns, values, noise, n) = bonds
    words = sweep.words
    rate = sweep.rate
    if n == 16:  # in a long row most bonds are too weak, and need no look at their spins
        strengths = convert(absolute(load(values, 0, 16) * rate), np.float32)
        strong = to_bits(load(noise, 0, 16) < strengths)
        while strong:
            k = lowest_one(strong)
            strong = strong & strong - ONE
            joins = (values[k] > 0) == (value_at(words, np.int64(columns[k])) == own)
            size = _add_if(joins, columns[k], members, marks, size)
        return size
    k = 0
    while k < n:
        agrees = value_at(words, np.int64(columns[k])) == own
        joins = noise[k] < values[k] * rate * (2 * np.int64(agrees) - 1)
        size = _add_if(joins, columns[k], members, marks, size)
        k = opaque(k + 1)
    return size


@helper
def _sweep_rows(
    graph: Graph, n_clusters: int, run: Run, sweep: Sweep, listed: np.ndarray, marked: np.ndarray
) -> None:
    members = pointer(listed, 0)
    marks = pointer(marked, 0)
    words = sweep.words
    noise = stack(np.float32, _SUPPLY)
    left = 0
    for _ in range(n_clusters):
        seed, old, new, uniform = _propose(words, sweep, run)
        members[0] = seed
        marks[seed] = 1
        size = 1
        done = 0
        total = 0.0
        while done < size:
            site = np.int64(members[done])
            if sweep.is_held and bit_at(sweep.held, site):
                break
            own = value_at(words, site)
            (columns, values, length) = row_of(graph, site)
            total += _loss(words, run, site, old, new) if len(run.fields) else 0.0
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
                size = _follow(bonds, own, sweep, members, marks, size)
            done += 1
        change = (old ^ new) * np.int64(done == size and _accepts(sweep.rate * total, uniform))
        for k in range(size):
            site = np.int64(members[k])
            _change(words, site, change)
            marks[site] = 0


@Pinned
def run_rows(graph: Graph, n_clusters: int, run: Run, start: int, stop: int) -> None:
    """Sweep some chains of any model."""
    members = np.empty(run.n_sites + 1, np.uint32)
    marks = np.zeros(run.n_sites, np.uint8)
    stream = stack(np.uint64, STREAM_WORDS)
    for chain in range(start, stop):
        for k in range(run.n_sweeps):
            _sweep_rows(graph, n_clusters, run, begin_sweep(run, chain, k, stream), members, marks)
            end_sweep(run, chain, k)


@inline
def _sum_fields(
    flood: Flood, n_entered: int, words: Pointer, run: Run, old: int, new: int
) -> float:
    total = 0.0
    for k in range(n_entered):
        w = np.int64(flood.entered[k])
        sites = flood.cluster[w]
        while sites:
            total += _loss(words, run, 64 * w + lowest_one(sites), old, new)
            sites &= sites - ONE
    return total


@Pinned
def run_links(
    links: Links, magnitude: float, n_clusters: int, run: Run, start: int, stop: int
) -> None:
    """Sweep some chains of a model whose couplings have one magnitude, given links both ways."""
    flood = new_flood(links)
    stream = stack(np.uint64, STREAM_WORDS)
    for chain in range(start, stop):
        threshold = bond_threshold(run.rates[chain] * magnitude)
        for k in range(run.n_sweeps):
            sweep = begin_sweep(run, chain, k, stream)
            flood.left[0] = 0
            for _ in range(n_clusters):
                seed, old, new, uniform = _propose(sweep.words, sweep, run)
                n_entered = grow(links, sweep, threshold, flood, seed)
                total = 0.0
                if len(run.fields):
                    total = _sum_fields(flood, n_entered, sweep.words, run, old, new)
                if _accepts(sweep.rate * total, uniform):
                    _change_flood(sweep.words, flood, n_entered, new)
                forget(flood, n_entered)
            end_sweep(run, chain, k)
