"""Block Gibbs for an RBM whose visible units are categorical, with float32 fields summed afresh.

While chains run, a visible unit is the number of its one bit that is on, which is also its row of
the weights. So a hidden field takes one row for each unit, whatever the number of states. Visible
fields are summed a strip at a time for a group of chains. No sum depends on the other chains.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.choice import pick, weigh
from fastgibbs._kernels.base.jit import helper, inline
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
    fma,
    load,
    lowest_one,
    opaque,
    pointer,
    prefetch_l2,
    reinterpret,
    row_at,
    select,
    sign_bits,
    splat,
    stack,
    store,
    view_at,
)
from fastgibbs._kernels.rbm.block_sums import fill_rows
from fastgibbs._kernels.rbm.sweep import State, join_layers, make_noise
from fastgibbs._kernels.rbm.tables import BIAS, Tables
from fastgibbs._kernels.rbm.tiles import Tiles, list_entries, sum_by_rows, sum_by_tables

_GROUP = 256  # chains that pass over a strip together; it has no bearing on the result


class _Group(NamedTuple):
    """Some chains. All but the first two and the last are pointers, to chain 0 of the group."""

    n_chains: int
    n_lanes: int
    rows: Any  # (chain, lane) int32: the bit that is on
    held: Any  # (chain, lane) int32: the same for clamped units, and -1 for free ones
    hidden: Any  # (chain, word) uint64
    betas: Any
    streams: Any
    forced: Any
    is_forced: bool


@helper
def _read_rows(
    bits: Pointer, free: Pointer, n_words: int, tiles: Tiles, rows: Pointer, held: Pointer
) -> None:
    """List the bits of one chain's visible units."""
    firsts = pointer(tiles.firsts, 0)
    lanes = pointer(tiles.lanes, 0)
    k = 0
    while k < tiles.n_units:
        store(rows, k, load(firsts, k, 16))
        store(held, k, splat(-1, np.int32, 16))
        k = opaque(k + 16)
    w = 0
    while w < n_words:
        word = bits[w]
        while word:
            k = lowest_one(word)
            bit = 64 * w + k
            lane = lanes[64 * w + k]
            rows[lane] = bit
            held[lane] = -1 if (free[w] >> k) & ONE else bit
            word &= word - ONE
        w += 1


@helper
def _write_bits(rows: Pointer, n_units: int, bits: Pointer, n_words: int) -> None:
    k = 0
    while k < n_words:
        bits[k] = 0
        k = k + 1
    k = 0
    while k < n_units:
        bits[rows[k] >> 6] |= ONE << np.uint64(rows[k] & 63)
        k = opaque(k + 1)


@helper
def _add_hidden_fields(
    weights: Pointer, n_bits: int, n_units: int, fields: Pointer, group: _Group
) -> None:
    """Add the rows of a panel to the (chain, 64) `fields`.

    All chains take the same 16 units in turn, whose rows then stay in cache. Many chains use most
    rows, so meanwhile they ask for those of the next 16.
    """
    n_chains = group.n_chains
    first = 0
    n_ahead = 16 * n_bits // (n_units * n_chains) + 1
    n_ahead = n_ahead if n_ahead <= 6 else 0
    while first < n_units:
        end = min(first + 16, n_units)
        c = 0
        ahead = pointer(weights, 64 * (n_bits * end // n_units))
        while c < n_chains:
            k = 0
            while k < n_ahead:
                for j in range(4):
                    prefetch_l2(ahead, 16 * j)
                ahead = pointer(ahead, 64)
                k = opaque(k + 1)
            rows = pointer(group.rows, c * group.n_lanes)
            k = first + 1
            total = load(row_at(weights, 64 * rows[first]), 0, 64)
            while k < end:
                total += load(row_at(weights, 64 * rows[k]), 0, 64)
                k = opaque(k + 1)
            store(fields, 64 * c, total + load(fields, 64 * c, 64))
            c = opaque(c + 1)
        first = end


@helper
def _draw_hidden(
    tables: Tables, n_units: int, free: Pointer, fields: Pointer, group: _Group
) -> None:
    (weights, visible, hidden) = tables
    noise = stack(np.float32, 64)
    n_panels = weights.shape[0]
    panel = 0
    store(noise, 0, splat(0.0, np.float32, 64))
    while panel < n_panels:
        width = min(64, hidden.n_units - 64 * panel)
        c = 0
        fill_rows(load(hidden.units, (BIAS, 64 * panel), 64), group.n_chains, fields)
        _add_hidden_fields(pointer(weights, (panel, 0, 0)), visible.n_units, n_units, fields, group)
        while c < group.n_chains:
            stream = pointer(group.streams, STREAM_WORDS * c)
            make_noise(stream, pointer(group.forced, c), group.is_forced, width, noise)
            on = sign_bits(0.0 - fma(load(fields, 64 * c, 64), group.betas[c], load(noise, 0, 64)))
            at = c * n_panels + panel
            group.hidden[at] = on & free[at] | group.hidden[at] & ~free[at]
            c += 1
        panel += 1


@helper
def _draw_tile(tiles: Tiles, tile: int, fields: Pointer, step: int, group: _Group) -> None:
    """Decide a tile in all chains, whose (state, unit) fields lie `step` apart."""
    width = tiles.n_units - 16 * tile
    depth = pointer(tiles.depths, tile)[0]
    firsts = load(tiles.firsts, 16 * tile, 16)
    c = 0
    while c < group.n_chains:
        own = pointer(fields, step * c)
        memory = pointer(group.streams, STREAM_WORDS * c)
        k = depth - 1 if width < 16 else 0
        while k > 0:  # spread a narrow tile over all lanes; the spare ones decide nothing
            store(own, 16 * k, load(own, width * k, 16))
            k = opaque(k - 1)
        mode, total = weigh(own, depth, group.betas[c], own)
        bits, stream = draw(load_stream(memory))
        store_stream(memory, stream)
        words = reinterpret(bits, np.uint32)
        words = splat(group.forced[c], np.uint32, 16) if group.is_forced else words
        at = c * group.n_lanes + 16 * tile
        held = load(group.held, at, 16)
        states = pick(own, depth, mode, total, words)
        store(group.rows, at, select(held < 0, firsts + states, held))
        c += 1


@helper
def _draw_visible(
    tiles: Tiles, uses_tables: bool, n_words: int, entries: Pointer, fields: Pointer, group: _Group
) -> None:
    n_rows = tiles.weights.shape[1]
    n_chains = group.n_chains
    tile = opaque(0)
    strip = 0
    if uses_tables:
        list_entries(group.hidden, n_words, n_chains, entries)
    while 16 * tile < group.n_lanes:
        depth = pointer(tiles.depths, tile)[0]
        k = 0
        step = _room_for(depth)
        n_columns = depth * min(16, tiles.n_units - 16 * tile)
        while k < n_columns:
            rows = pointer(tiles.weights, (strip, 0, 0))
            bias = pointer(tiles.bias, (strip, 0))
            out = pointer(fields, k)
            if uses_tables:
                sum_by_tables(rows, n_rows, bias, entries, n_chains, out, step)
            else:
                sum_by_rows(rows, bias, group.hidden, n_words, n_chains, out, step)
            k = k + 32
            strip = strip + 1
        _draw_tile(tiles, tile, fields, step, group)
        tile += 1


@inline
def _room_for(depth: int) -> int:
    """Return an odd number of strips, in floats: chains then fall into different cache sets."""
    return 32 * (depth + 1 >> 1 | 1)


@Pinned
def run_categorical_sweeps(
    tables: Tables,
    tiles: Tiles,
    uses_tables: bool,
    state: State,
    key: RandomKey,
    first_sweep: int,
    is_halfway: bool,
    thin: int,
    draws: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Like `run_sweeps`. Tables are the quicker way to the visible fields of many chains."""
    (v, h, betas) = state
    (words, first, forced) = key
    (_, n_draws, n_out) = draws.shape
    n_lanes = tiles.firsts.shape[0]
    n_v = v.bits.shape[1]
    n_h = h.bits.shape[1]
    n_groups = (stop - start + _GROUP - 1) // _GROUP
    size = (stop - start + n_groups - 1) // n_groups
    n_fields = max(64, _room_for(tiles.depths[0])) >> 1  # in words, for either layer
    scratch = np.empty(8 + size * (n_fields + STREAM_WORDS + n_lanes + 4 * n_h), np.uint64)
    room = pointer(scratch, -np.int64(scratch.ctypes.data >> 3) & 7)  # on a cache line
    fields = view_at(room, 0, np.float32)
    streams = pointer(room, size * n_fields)
    rows = view_at(streams, size * STREAM_WORDS, np.int32)
    held = pointer(rows, size * n_lanes)
    entries = view_at(rows, 2 * size * n_lanes, np.uint16)
    while start < stop:
        n = size if start + size < stop else stop - start
        sweep = first_sweep
        index = 0
        c = 0
        group = _Group(
            n, n_lanes, rows, held, pointer(h.bits, (start, 0)), pointer(betas, start), streams,
            pointer(forced, start), forced.size > 0,
        )  # fmt: skip
        while c < n:
            ones = pointer(v.bits, (start + c, 0))
            free = pointer(v.free, (start + c, 0))
            at = c * n_lanes
            _read_rows(ones, free, n_v, tiles, pointer(rows, at), pointer(held, at))
            c += 1
        while index < n_draws:
            while sweep < first_sweep + (index + 1) * thin:
                c = 0
                while c < n:
                    stream = pointer(streams, STREAM_WORDS * c)
                    seed_stream(stream, words, first + start + c, sweep, np.int64(0))
                    c += 1
                if sweep > first_sweep or not is_halfway:
                    _draw_hidden(tables, tiles.n_units, pointer(h.free, (start, 0)), fields, group)
                _draw_visible(tiles, uses_tables, n_h, entries, fields, group)
                sweep += 1
            c = 0
            while c < n:
                ones = pointer(v.bits, (start + c, 0)), pointer(h.bits, (start + c, 0))
                _write_bits(pointer(rows, c * n_lanes), tiles.n_units, ones[0], n_v)
                if n_out:
                    out = pointer(draws, (start + c, index, 0))
                    join_layers(
                        ones[0], tables.visible.n_units, ones[1], tables.hidden.n_units, out
                    )
                c += 1
            index += 1
        start += n
    scratch[0] = 0  # Numba frees an array after its last use, and knows nothing of pointers
