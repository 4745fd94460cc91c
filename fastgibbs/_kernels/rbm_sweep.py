"""Block Gibbs for an RBM, on packed bits.

Each chain keeps, for every unit, the integer sum of the coarse weights from the units that are on.
A half-sweep adds the rows of the units that turned on and subtracts those of the units that turned
off; integer sums are exact, so they neither drift nor depend on the path taken. A coarse weight is
off by at most half a quantum, which bounds the error of the field. Where the noise leaves a
decision within that bound, the field is computed again from the float32 weights. So the coarse
weights only skip work: they never change a decision.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.bits import ONE, aligned_zeros, list_ones, n_words, to_words
from fastgibbs._kernels.jit import helper, inline
from fastgibbs._kernels.logistic import logistic_noise
from fastgibbs._kernels.rbm_tables import SHIFT, Layer, Tables
from fastgibbs._kernels.rng import (
    STREAM_WORDS,
    Source,
    draw,
    load_stream,
    seed_stream,
    store_stream,
)
from fastgibbs._kernels.threads import Parallel
from fastgibbs._kernels.vectors import (
    absolute,
    convert,
    count_ones,
    fma,
    load,
    lowest_one,
    pointer,
    reinterpret,
    splat,
    stack,
    store,
    to_bits,
)

_GROUP = 256  # chains that pass over a panel together; it has no bearing on the result
_HALF_QUANTUM = np.float32(0.502)  # rounding to an integer, and the float32 scaling around it


class LayerState(NamedTuple):
    """One layer of all chains."""

    bits: np.ndarray  # (chain, word) uint64
    free: np.ndarray  # (chain, word) uint64: the units that are neither clamped nor padding
    sums: np.ndarray  # (panel, chain, 64) int32: the coarse weights of `counted`, added up
    counted: np.ndarray  # (chain, word) uint64: a state of the other layer


class State(NamedTuple):
    """All chains of an RBM."""

    visible: LayerState
    hidden: LayerState
    betas: np.ndarray  # (chain,) float32


class _Changes(NamedTuple):
    """For each chain of a group, what brings its sums up to date."""

    rows: np.ndarray  # int32 offsets into a panel: for each chain, a list to add, one to subtract
    starts: np.ndarray  # (chain,) int32: where a chain's lists start
    keeps: np.ndarray  # (chain,) int32: -1 to start from the old sums, 0 to start from zero
    n_on: np.ndarray  # (chain,) float32: the units that are on in the other layer


def make_state(n_chains: int, n_visible: int, n_hidden: int) -> State:
    """Return chains with every unit off and free, at beta 1."""

    def layer(n_units: int, n_sources: int) -> LayerState:
        return LayerState(
            aligned_zeros((n_chains, n_words(n_units)), np.uint64),
            to_words(np.ones((1, n_units), bool)).repeat(n_chains, axis=0),
            aligned_zeros((n_words(n_units), n_chains, 64), np.int32),
            aligned_zeros((n_chains, n_words(n_sources)), np.uint64),
        )

    betas = np.ones(n_chains, np.float32)
    return State(layer(n_visible, n_hidden), layer(n_hidden, n_visible), betas)


def forget_sums(state: State) -> None:
    """Make the next sweep add its sums up afresh, as it must after a change of weights."""
    state.visible.counted.fill(0)
    state.hidden.counted.fill(0)


def sweep_ns(tables: Tables) -> float:
    """Estimate the time of one chain's sweep when half of the units change."""
    return 200 + 0.025 * tables.weights.size


@inline
def _list_rows(ones: Any, except_in: Any, n_panels: int, rows: Any, n: int) -> int:
    """Append the rows of the bits in `ones` but not `except_in`, padded to fours, and then -1."""
    first = n
    for w in range(n_panels):
        n = list_ones(ones[w] & ~except_in[w], 64 * w, rows, n)
    store(rows, n, splat(64 * n_panels, np.int32, 4))
    n += first - n & 3
    for k in range(first, n, 8):
        store(rows, k, load(rows, k, 8) * 32)
    rows[n] = -1
    return n + 1


@helper
def _list_changes(
    own: LayerState, other: np.ndarray, changes: _Changes, start: int, stop: int
) -> None:
    n_panels, rows, n = other.shape[1], pointer(changes.rows, 0), 0
    for chain in range(start, stop):
        now, before = pointer(other, (chain, 0)), pointer(own.counted, (chain, 0))
        n_on = n_changed = 0
        for w in range(n_panels):
            n_on += count_ones(now[w])
            n_changed += count_ones(now[w] ^ before[w])
        keep = -1 if n_changed < n_on else 0
        changes.starts[chain - start], changes.keeps[chain - start] = n, keep
        changes.n_on[chain - start] = n_on
        for w in range(n_panels):
            before[w] &= np.uint64(keep)
        n = _list_rows(now, before, n_panels, rows, n)
        n = _list_rows(before, now, n_panels, rows, n)
        for w in range(n_panels):
            before[w] = now[w]


@inline
def _update_sums(sums: Any, coarse: Any, rows: Any, keep: int) -> None:
    """Add one list of rows and subtract the next, four rows at a time, within 16 bits."""
    whole = high = splat(0, np.int32, 32)
    k = 0
    while rows[k] >= 0:
        four = _add_four(coarse, rows, k)
        whole, high, k = whole + four, high + (four >> 16), k + 4
    n_added, k = k, k + 1
    while rows[k] >= 0:
        four = _add_four(coarse, rows, k)
        whole, high, k = whole - four, high - (four >> 16), k + 4
    low = whole - (high << 16) - SHIFT * (2 * n_added + 1 - k)
    store(sums, 0, (load(sums, 0, 32) & keep) + low)
    store(sums, 32, (load(sums, 32, 32) & keep) + high)


@inline
def _add_four(coarse: Any, rows: Any, k: int) -> Any:
    two = load(coarse, rows[k], 32) + load(coarse, rows[k + 1], 32)
    return two + load(coarse, rows[k + 2], 32) + load(coarse, rows[k + 3], 32)


@helper
def _make_noise(memory: Any, forced: np.ndarray, chain: int, width: int, noise: Any) -> None:
    """Fill `noise[:width]` from the stream in `memory`."""
    words, stream = stack(np.uint32, 64), load_stream(memory)
    for k in range(0, 64, 16):
        bits, stream = draw(stream)
        store(words, k, reinterpret(bits, np.uint32))
    store_stream(memory, stream)
    if len(forced):
        store(words, 0, splat(forced[chain], np.uint32, 64))
    for k in range(0, width, 16):
        store(noise, k, logistic_noise(load(words, k, 16)))


@helper
def _fine_sum(weights: np.ndarray, is_hidden: bool, unit: int, other: Any, n_panels: int) -> float:
    """Add up, in float64, the float32 weights that reach `unit` from the units that are on."""
    total, offsets = 0.0, stack(np.int32, 1032)
    for first in range(0, n_panels, 16):  # listed first, so that the cache misses overlap
        n = 0
        for w in range(first, min(first + 16, n_panels)):
            n = list_ones(other[w], 64 * w, offsets, n)
        if is_hidden:
            column = pointer(weights, (unit >> 6, 0, unit & 63))
            for k in range(n):
                total += column[64 * offsets[k]]
        else:
            for k in range(n):
                total += pointer(weights, (offsets[k] >> 6, unit, offsets[k] & 63))[0]
    return total


@helper
def _draw_layer(
    weights: np.ndarray,
    is_hidden: bool,
    layer: Layer,
    own: LayerState,
    other: np.ndarray,
    betas: np.ndarray,
    forced: np.ndarray,
    streams: np.ndarray,
    changes: _Changes,
    start: int,
    stop: int,
) -> None:
    """Redraw one layer of the chains `start:stop`, given the bits of the other."""
    _list_changes(own, other, changes, start, stop)
    noise = stack(np.float32, 64)
    store(noise, 0, splat(0.0, np.float32, 64))
    for panel in range(len(layer.coarse)):
        coarse, first = pointer(layer.coarse, (panel, 0, 0)), 64 * panel
        width = min(64, layer.n_units - first)
        for n in range(stop - start):
            chain = start + n
            sums, beta = pointer(own.sums, (panel, chain, 0)), pointer(betas, chain)[0]
            rows = pointer(changes.rows, pointer(changes.starts, n)[0])
            _update_sums(sums, coarse, rows, pointer(changes.keeps, n)[0])
            _make_noise(pointer(streams, (n, 0)), forced, chain, width, noise)

            error = beta * _HALF_QUANTUM * pointer(changes.n_on, n)[0]
            on = close = np.uint64(0)
            for k in range(0, 64, 32):
                quantum, bias = load(layer.quantum, first + k, 32), load(layer.bias, first + k, 32)
                field = fma(convert(load(sums, k, 32), np.float32), quantum, bias)
                margin = fma(field, beta, load(noise, k, 32) + load(layer.base, first + k, 32))
                on |= to_bits(margin > 0.0) << k
                close |= to_bits(absolute(margin) < quantum * error) << k

            free = pointer(own.free, (chain, panel))[0]
            close &= free
            while close:
                k, bit = lowest_one(close), close & ~(close - ONE)
                sources = pointer(other, (chain, 0))
                fine = _fine_sum(weights, is_hidden, first + k, sources, other.shape[1])
                field_k = layer.base[first + k] + beta * (fine + layer.bias[first + k])
                on = on | bit if field_k + noise[k] > 0.0 else on & ~bit
                close ^= bit
            word = pointer(own.bits, (chain, panel))
            word[0] = on & free | word[0] & ~free


@inline
def _join(visible: Any, n_visible: int, hidden: Any, n_hidden: int, out: Any) -> None:
    """Write one chain's visible bits, and its hidden bits right behind them."""
    n_whole, shift = n_visible >> 6, n_visible & 63
    for w in range(n_whole):
        out[w] = visible[w]
    carry = visible[n_whole] if shift else np.uint64(0)
    for w in range(((n_visible + n_hidden + 63) >> 6) - n_whole):
        word = hidden[w] if 64 * w < n_hidden else np.uint64(0)
        out[n_whole + w] = carry | word << shift
        carry = word >> 1 >> (63 - shift)


@Parallel
def run_sweeps(
    tables: Tables,
    state: State,
    source: Source,
    first_sweep: int,
    thin: int,
    draws: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `draws`, (chain, draw, word) uint64, with the states after every `thin` sweeps.

    If `draws` has no words, the sweeps are run and nothing is recorded.
    """
    weights, visible, hidden = tables
    v, h, betas = state
    size = min(_GROUP, stop - start)
    streams = np.empty((size, STREAM_WORDS), np.uint64)
    rows = np.empty(size * (max(visible.n_units, hidden.n_units) + 8) + 8, np.int32)
    changes = _Changes(
        rows, np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    )
    for a in range(start, stop, _GROUP):
        b = min(a + _GROUP, stop)
        for index in range(draws.shape[1]):
            for sweep in range(first_sweep + index * thin, first_sweep + (index + 1) * thin):
                for chain in range(a, b):
                    memory = pointer(streams, (chain - a, 0))
                    seed_stream(memory, source.key, source.first + chain, sweep, np.int64(0))
                for half in range(2):
                    is_hidden = half == 0
                    layer, own, other = (hidden, h, v.bits) if is_hidden else (visible, v, h.bits)
                    _draw_layer(
                        weights, is_hidden, layer, own, other, betas, source.forced, streams,
                        changes, a, b,
                    )  # fmt: skip
            if draws.shape[2]:
                for chain in range(a, b):
                    ones = pointer(v.bits, (chain, 0)), pointer(h.bits, (chain, 0))
                    out = pointer(draws, (chain, index, 0))
                    _join(ones[0], visible.n_units, ones[1], hidden.n_units, out)
