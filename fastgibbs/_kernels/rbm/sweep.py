"""Block Gibbs for an RBM, on packed bits.

Each chain keeps, for every unit, the integer sum of the coarse weights from the units that are on.
Integer sums are exact, so they neither drift nor depend on the path taken. A coarse weight is off
by at most half a quantum, which bounds the error of the field. Where the noise leaves a decision
within that bound, the field is computed again: with the residuals, if there are any and they settle
it, and else from the float32 weights. So coarse weights only skip work: they change no decision.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import ONE, aligned_zeros, list_ones, n_words, to_words
from fastgibbs._kernels.base.jit import helper, inline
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
    absolute,
    convert,
    count_ones,
    fma,
    from_bits,
    lane_sum,
    load,
    lowest_one,
    opaque,
    pointer,
    reinterpret,
    select,
    sign_bits,
    splat,
    stack,
    store,
)
from fastgibbs._kernels.rbm.sums import BUNDLE, follow_plan, plan_size, write_plan
from fastgibbs._kernels.rbm.tables import RESIDUAL_STEPS, Layer, Tables

_GROUP = 256  # chains that pass over a panel together; it has no bearing on the result
_CACHED_WEIGHTS = 2**21  # more come from main memory in each sweep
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


class _Scratch(NamedTuple):
    """What a group of chains carries from one panel to the next."""

    streams: np.ndarray  # (chain, STREAM_WORDS) uint64
    plans: np.ndarray  # int32: the plan of one bundle after another
    errors: np.ndarray  # (chain,) float32: a bound on the error of beta * sum, in quanta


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


def sweep_ns(tables: Tables, n_chains: int) -> float:
    """Estimate the time of a sweep of all chains when half of the units change."""
    n_weights = tables.weights.size
    fetch_ns = 0.2 * n_weights if n_weights > _CACHED_WEIGHTS else 0.0
    return fetch_ns + n_chains * (200 + 0.025 * n_weights)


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
    for k in range(0, width, 32):
        store(noise, k, logistic_noise(load(words, k, 32)))


@helper
def _residual_sum(residuals: Any, other: Any, n_panels: int) -> int:
    total = splat(0, np.int32, 32)
    for w in range(2 * n_panels):
        is_on = from_bits(other[w >> 1] >> 32 * (w & 1), 32)
        total += convert(select(is_on, load(residuals, 32 * w, 32), 0), np.int32)
    return lane_sum(total)


@helper
def _fine_sum(weights: np.ndarray, is_hidden: bool, unit: int, other: Any, n_panels: int) -> float:
    """Add up, in float64, the float32 weights that reach `unit` from the units that are on."""
    total, offsets = 0.0, stack(np.int32, 1032)
    for first in range(0, n_panels, 16):  # listed first, so that the cache misses overlap
        n = 0
        for w in range(first, min(first + 16, n_panels)):
            n = list_ones(other[w], 64 * w, offsets, n)
        k = 0
        while k < n:
            i, j = (np.int64(offsets[k]), unit) if is_hidden else (unit, np.int64(offsets[k]))
            total, k = total + pointer(weights, (j >> 6, i, j & 63))[0], opaque(k + 1)
    return total


@inline
def _settle(layer: Layer, unit: int, beta: float, total: float, noise: float) -> float:
    """Return field + noise in float64, given the sum of the unit's weights."""
    return layer.base[unit] + beta * (total + layer.bias[unit]) + noise


@helper
def _plan_group(
    own: LayerState, other: np.ndarray, betas: np.ndarray, scratch: _Scratch, start: int, stop: int
) -> None:
    n_panels, n = other.shape[1], 0
    for a in range(start, stop, BUNDLE):
        now, before = pointer(other, (a, 0)), pointer(own.counted, (a, 0))
        n += write_plan(now, before, min(BUNDLE, stop - a), n_panels, pointer(scratch.plans, n))
    for chain in range(start, stop):
        now, before, n_on = pointer(other, (chain, 0)), pointer(own.counted, (chain, 0)), 0
        w = 0
        while w < n_panels:
            before[w], n_on, w = now[w], n_on + count_ones(now[w]), opaque(w + 1)
        scratch.errors[chain - start] = betas[chain] * _HALF_QUANTUM * n_on


@helper
def _draw_layer(
    weights: np.ndarray,
    is_hidden: bool,
    layer: Layer,
    own: LayerState,
    other: np.ndarray,
    betas: np.ndarray,
    forced: np.ndarray,
    scratch: _Scratch,
    start: int,
    stop: int,
) -> None:
    """Redraw one layer of the chains `start:stop`, given the bits of the other."""
    _plan_group(own, other, betas, scratch, start, stop)
    noise = stack(np.float32, 64)
    for panel in range(len(layer.coarse)):
        coarse, first = pointer(layer.coarse, (panel, 0, 0)), 64 * panel
        width, planned, n_read = min(64, layer.n_units - first), start, 0
        for chain in range(start, stop):
            sums, beta = pointer(own.sums, (panel, chain, 0)), pointer(betas, chain)[0]
            if chain == planned:
                planned = min(chain + BUNDLE, stop)
                n_read += follow_plan(pointer(scratch.plans, n_read), coarse, planned - chain, sums)
            _make_noise(pointer(scratch.streams, (chain - start, 0)), forced, chain, width, noise)

            error = pointer(scratch.errors, chain - start)[0]
            on = close = np.uint64(0)
            for k in range(0, 64, 32):
                if k >= width:
                    break
                quantum, bias = load(layer.quantum, first + k, 32), load(layer.bias, first + k, 32)
                field = fma(convert(load(sums, k, 32), np.float32), quantum, bias)
                margin = fma(field, beta, load(noise, k, 32) + load(layer.base, first + k, 32))
                on |= sign_bits(0.0 - margin) << k
                close |= sign_bits(fma(quantum, -error, absolute(margin))) << k

            free = pointer(own.free, (chain, panel))[0]
            close &= free
            while close:
                k, bit = lowest_one(close), close & ~(close - ONE)
                sources, unit, n_panels = pointer(other, (chain, 0)), first + k, other.shape[1]
                is_settled, finer = False, 0.0
                if len(layer.residuals):
                    step = layer.quantum[unit] / RESIDUAL_STEPS
                    rest = _residual_sum(pointer(layer.residuals, (unit, 0)), sources, n_panels)
                    total = (sums[k] * RESIDUAL_STEPS + rest) * step
                    finer = _settle(layer, unit, beta, total, noise[k])
                    is_settled = abs(finer) > error * step
                if not is_settled:
                    total = _fine_sum(weights, is_hidden, unit, sources, n_panels)
                    finer = _settle(layer, unit, beta, total, noise[k])
                on = on | bit if finer > 0.0 else on & ~bit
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


@Pinned
def run_sweeps(
    tables: Tables,
    state: State,
    key: RandomKey,
    first_sweep: int,
    is_halfway: bool,
    thin: int,
    draws: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `draws`, (chain, draw, word) uint64, with the states after every `thin` sweeps.

    If `draws` has no words, the sweeps are run and nothing is recorded. If `is_halfway`, the hidden
    units of the first sweep have been drawn already.
    """
    weights, visible, hidden = tables
    (v, h, betas), forced = state, key.forced
    size = min(_GROUP, stop - start)
    scratch = _Scratch(
        np.empty((size, STREAM_WORDS), np.uint64),
        np.empty((size // BUNDLE + 1) * plan_size(max(visible.n_units, hidden.n_units)), np.int32),
        np.empty(size, np.float32),
    )
    for a in range(start, stop, _GROUP):
        b = min(a + _GROUP, stop)
        for index in range(draws.shape[1]):
            for sweep in range(first_sweep + index * thin, first_sweep + (index + 1) * thin):
                for chain in range(a, b):
                    memory = pointer(scratch.streams, (chain - a, 0))
                    seed_stream(memory, key.words, key.first + chain, sweep, np.int64(0))
                for half in range(is_halfway and sweep == first_sweep, 2):
                    is_hidden = half == 0
                    layer, own, other = (hidden, h, v.bits) if is_hidden else (visible, v, h.bits)
                    _draw_layer(weights, is_hidden, layer, own, other, betas, forced, scratch, a, b)
            if draws.shape[2]:
                for chain in range(a, b):
                    ones = pointer(v.bits, (chain, 0)), pointer(h.bits, (chain, 0))
                    out = pointer(draws, (chain, index, 0))
                    _join(ones[0], visible.n_units, ones[1], hidden.n_units, out)
