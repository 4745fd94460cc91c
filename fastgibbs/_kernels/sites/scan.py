"""The loop over a sweep that all single-site kernels share.

A sweep is cut into tiles of `TILE` steps. Each tile of each group has its own random stream, which
gives first the tile's sites, if they are random, and then its decisions. A run that starts inside a
tile draws from the tile's start and discards what it does not need, so any cut gives the same bits.
A kernel is a function `update(tables, tile)`, and `scan_kernel` builds the loop around it.
"""

import types
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import round_up
from fastgibbs._kernels.base.groups import write_rows
from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.logistic import logistic_noise
from fastgibbs._kernels.base.rng import (
    STREAM_WORDS,
    RandomKey,
    draw,
    load_stream,
    seed_stream,
    store_stream,
)
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Word,
    convert,
    load,
    opaque,
    pointer,
    prefetch,
    reinterpret,
    stack,
    store,
)

TILE = 512
_CACHED_SITES = 2**14
_LOW_HALF = 2**32 - 1
_update: Any = None  # each scan_kernel has its own


class Scan(NamedTuple):
    """The sites of a sweep: in a fixed order, uniformly random, or random by the alias method."""

    n_sites: int
    order: np.ndarray  # (step,) uint32; empty for a random scan
    aliases: np.ndarray  # (site, 2) uint64: keep the site if a word is below [0], else take [1]


class Groups(NamedTuple):
    """All chains."""

    words: np.ndarray  # (group, site) uint64; a group of over 64 has a plane of sites for each 64
    held: np.ndarray  # the same for clamped units; empty if there are none
    scales: np.ndarray  # (chain,) float32, padded to 64: beta times the quantum
    size: int  # chains in a full group
    n_chains: int


class Tile(NamedTuple):
    """The steps `start:stop` of one tile, for one group. Arrays are pointers."""

    sites: Any  # by step
    is_random: bool
    is_scattered: bool  # random, over more words than a core's cache holds
    start: int
    stop: int
    stream: Any
    words: Any  # by site
    held: Any
    any_held: bool
    group: int
    n_chains: int
    scales: Any  # by chain
    forced: Any
    is_forced: bool


@kernel
def alias_table(shares: np.ndarray, pending: np.ndarray, aliases: np.ndarray) -> None:
    """Fill Walker's table for `shares`, which average 1 and are used up.

    `pending` lists the sites, those with a share below 1 first. Each in turn is topped up from the
    first site that still has 1 or more. A share of 0 is never kept, and is never an alias.
    """
    n = len(shares)
    donor = 0
    for k in range(n):
        site = pending[k]
        while donor < n - 1 and (donor <= k or shares[pending[donor]] < 1):
            donor += 1
        kept = min(max(shares[site], 0.0), 1 - 2.0**-53)
        aliases[site, 0] = np.uint64(kept * 2.0**64)
        aliases[site, 1] = pending[donor]
        shares[pending[donor]] -= 1 - kept


@helper
def _pick_sites(scan: Scan, memory: Pointer, sites: Pointer, n_steps: int) -> None:
    """Pick the site `floor(n u / 2^64)` for each 64-bit word u, and then perhaps its alias."""
    stream = load_stream(memory)
    coins = stack(np.uint64, 8)
    n = scan.n_sites & _LOW_HALF
    for step in range(0, n_steps, 8):
        u, stream = draw(stream)
        store(sites, step, convert((u >> 32) * n + ((u & _LOW_HALF) * n >> 32) >> 32, np.uint32))
        if len(scan.aliases):
            u, stream = draw(stream)
            store(coins, 0, u)
            for k in range(8):
                entry = pointer(scan.aliases, (sites[step + k], 0))
                sites[step + k] = sites[step + k] if coins[k] < entry[0] else entry[1]
    store_stream(memory, stream)


@helper
def fill_noise(tile: Tile, noise: Pointer, n_steps: int, width: int) -> None:
    """Write logistic noise for `n_steps` steps of `width` lanes each, rounded up to 32 numbers."""
    stream = load_stream(tile.stream)
    n = round_up(n_steps * width, 32)
    for k in range(0, n, 16):
        bits, stream = draw(stream)
        store(noise, k, reinterpret(bits, np.float32))
    store_stream(tile.stream, stream)
    if tile.is_forced:
        k = 0
        while k < n:
            word = load(tile.forced, min(k % width, tile.n_chains - 1), 1)
            store(noise, k, reinterpret(word, np.float32))
            k = opaque(k + 1)
    for k in range(0, n, 32):  # a loop of its own keeps the vector units far busier
        store(noise, k, logistic_noise(load(noise, k, 32)))


@inline
def fetch_rows(
    tile: Tile, first: int, last: int, starts: Pointer, columns: Pointer, values: Pointer
) -> None:
    """Ask for the rows of coming steps, since a random scan gives the CPU no pattern to go by."""
    while tile.is_random and first < last:
        k = starts[tile.sites[first]]
        prefetch(columns, k)
        prefetch(values, k)
        first = opaque(first + 1)


@inline
def fetch_words(tile: Tile, first: int, last: int, starts: Pointer, columns: Pointer) -> None:
    """Ask for the words that those rows name, once the rows have had time to arrive."""
    while tile.is_scattered and first < last:
        site = tile.sites[first]
        k = starts[site]
        end = starts[site + 1]
        prefetch(tile.words, site)
        while k < end:
            prefetch(tile.words, columns[k])
            k = opaque(k + 1)
        first += 1


@inline
def set_site(tile: Tile, site: int, on: Word) -> Word:
    """Set a site's word to `on` where it is not clamped, and return the bits that changed."""
    changed = tile.words[site] ^ on
    if tile.any_held:
        changed &= ~tile.held[site]
    tile.words[site] ^= changed
    return changed


def _scan(
    tables: Any,
    groups: Groups,
    scan: Scan,
    key: RandomKey,
    first_step: int,
    n_steps: int,
    n_parts: int,
    draws: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `draws`, (chain, draw, word) uint64, with the states after every `n_steps` steps.

    If `draws` has no words, nothing is recorded. An item is one of `n_parts` parts of the steps of
    a group; there may be several only if the steps do not depend on each other.
    """
    memory, picks = stack(np.uint64, STREAM_WORDS), stack(np.uint32, TILE)
    (_, n_draws, width) = draws.shape
    is_random = not len(scan.order)
    for item in range(start, stop):
        group = item // n_parts
        part = item % n_parts
        chain = group * groups.size
        n_chains = min(groups.size, groups.n_chains - chain)
        words = pointer(groups.words, (group, 0))
        for index in range(n_draws):
            step = first_step + index * n_steps + n_steps * part // n_parts
            end = first_step + index * n_steps + n_steps * (part + 1) // n_parts
            while step < end:
                sweep = step // scan.n_sites
                at = step % scan.n_sites
                skipped = at % TILE
                corner = at - at % TILE
                length = min(TILE, scan.n_sites - corner)
                seed_stream(memory, key.words, key.first + chain, sweep, at // TILE)
                if is_random:
                    _pick_sites(scan, memory, picks, length)
                tile = Tile(
                    picks if is_random else pointer(scan.order, corner),
                    is_random, is_random and scan.n_sites > _CACHED_SITES,
                    skipped, min(length, skipped + end - step), memory,
                    words, pointer(groups.held, (group, 0)), len(groups.held) > 0,
                    group, n_chains, pointer(groups.scales, chain),
                    pointer(key.forced, chain), len(key.forced) > 0,
                )  # fmt: skip
                _update(tables, tile)
                step += tile.stop - skipped
            for first in range(0, n_chains if width else 0, 64):
                plane = pointer(words, first * width)
                rows = pointer(draws, (chain + first, index, 0))
                write_rows(plane, min(64, n_chains - first), rows, n_draws * width, width)


def scan_kernel(update: Any) -> Pinned:
    """Return `_scan` around `update(tables, tile)`, cached under the name and module of that."""
    loop = types.FunctionType(_scan.__code__, {**globals(), "_update": helper(update)})
    loop.__module__ = update.__module__
    loop.__qualname__ = update.__qualname__
    return Pinned(loop)
