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
from fastgibbs._kernels.rbm_tables import Layer, Tables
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
    """For each chain of a group, the rows that bring its sums up to date, in fours."""

    rows: np.ndarray  # int32 offsets into a panel, one chain after another
    marks: np.ndarray  # (chain, 4): where additions start, subtractions start and end; from zero?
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
    """Append the rows of the bits in `ones` and not in `except_in`; pad with the zero row."""
    first = n
    for w in range(n_panels):
        n = list_ones(ones[w] & ~except_in[w], 64 * w, rows, n)
    store(rows, n, splat(64 * n_panels, np.int32, 4))
    return n + (first - n & 3)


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
        afresh = n_on <= n_changed
        if afresh:
            for w in range(n_panels):
                before[w] = 0
        marks = pointer(changes.marks, (chain - start, 0))
        marks[0] = n
        marks[1] = n = _list_rows(now, before, n_panels, rows, n)
        marks[2] = n = _list_rows(before, now, n_panels, rows, n)
        marks[3] = afresh
        changes.n_on[chain - start] = n_on
        for w in range(n_panels):
            before[w] = now[w]


@inline
def _update_sums(sums: Any, coarse: Any, rows: Any, marks: Any) -> None:
    total = splat(0, np.int32, 64) if marks[3] else load(sums, 0, 64)
    for k in range(marks[0], marks[2], 4):
        four = load(coarse, 64 * rows[k], 64) + load(coarse, 64 * rows[k + 1], 64)
        four += load(coarse, 64 * rows[k + 2], 64) + load(coarse, 64 * rows[k + 3], 64)
        total += convert(four * (1 if k < marks[1] else -1), np.int32)
    store(sums, 0, total)


@helper
def _fine_sum(weights: np.ndarray, is_hidden: bool, unit: int, other: Any, n_panels: int) -> float:
    """Add up, in float64, the float32 weights that reach `unit` from the units that are on."""
    total, step = 0.0, 64 if is_hidden else 1
    for w in range(n_panels):
        row = pointer(weights, (unit >> 6, 64 * w, unit & 63) if is_hidden else (w, unit, 0))
        word = other[w]
        while word:
            total += row[step * lowest_one(word)]
            word &= word - ONE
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
    rows, noises = pointer(changes.rows, 0), stack(np.float32, 64)
    for panel in range(len(layer.coarse)):
        coarse, first = pointer(layer.coarse, (panel, 0, 0)), 64 * panel
        width = min(64, layer.n_units - first)
        for chain in range(start, stop):
            sums, beta = pointer(own.sums, (panel, chain, 0)), pointer(betas, chain)[0]
            _update_sums(sums, coarse, rows, pointer(changes.marks, (chain - start, 0)))

            stream = load_stream(pointer(streams, (chain - start, 0)))
            for k in range(0, width, 16):
                bits, stream = draw(stream)
                words = reinterpret(bits, np.uint32)
                if len(forced):
                    words = splat(forced[chain], np.uint32, 16)
                store(noises, k, logistic_noise(words) + load(layer.base, first + k, 16))
            store_stream(pointer(streams, (chain - start, 0)), stream)

            error = beta * _HALF_QUANTUM * pointer(changes.n_on, chain - start)[0]
            on = close = np.uint64(0)
            for k in range(0, width, 16):
                quantum, bias = load(layer.quantum, first + k, 16), load(layer.bias, first + k, 16)
                field = fma(convert(load(sums, k, 16), np.float32), quantum, bias)
                margin = fma(field, beta, load(noises, k, 16))
                on |= to_bits(margin > 0.0) << k
                close |= to_bits(absolute(margin) < quantum * error) << k

            free = pointer(own.free, (chain, panel))[0]
            close &= free
            while close:
                k, bit = lowest_one(close), close & ~(close - ONE)
                sources = pointer(other, (chain, 0))
                fine = _fine_sum(weights, is_hidden, first + k, sources, other.shape[1])
                is_on = beta * (fine + layer.bias[first + k]) + noises[k] > 0.0
                on = on | bit if is_on else on & ~bit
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
    changes = _Changes(rows, np.empty((size, 4), np.int64), np.empty(size, np.float32))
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
