"""Block Gibbs for an RBM, on packed bits.

Each chain keeps, for every unit, the integer sum of the coarse weights from the units that are on.
Integer sums are exact, so they neither drift nor depend on the path taken. A coarse weight is off
by at most half a quantum, which bounds the error of the field. Where the noise leaves a decision
within that bound, the field is computed again: with the residuals, if there are any and they settle
it, and else from the float32 weights. So coarse weights only skip work: they change no decision.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import aligned_empty, aligned_zeros, n_words, to_words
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
    Pointer,
    absolute,
    convert,
    copy,
    count_ones,
    fma,
    from_bits,
    lane_sum,
    load,
    lowest_one,
    opaque,
    pointer,
    prefetch_l2,
    reinterpret,
    select,
    sign_bits,
    splat,
    stack,
    store,
    view_at,
)
from fastgibbs._kernels.rbm.sums import BUNDLE, follow_plan, list_rows, plan_size, write_plan
from fastgibbs._kernels.rbm.tables import BASE, BIAS, QUANTUM, RESIDUAL_STEPS, Layer, Tables

_GROUP = 256  # chains that pass over a panel together; it has no bearing on the result
_CACHED_WEIGHTS = 2**21  # more come from main memory in each sweep
_HALF_QUANTUM = np.float32(0.502)  # rounding to an integer, and the float32 scaling around it
_SLACK = 1e-5  # the float32 rounding of a field and a noise that nearly cancel
_SHARED = np.empty((0, 0), np.float32)


class LayerState(NamedTuple):
    """One layer of all chains."""

    bits: np.ndarray  # (chain, word) uint64
    free: np.ndarray  # (chain, word) uint64: the units that are neither clamped nor padding
    sums: np.ndarray  # (panel, chain, 64) int32: the coarse weights of `counted`, added up
    counted: np.ndarray  # (chain, word) uint64: a state of the other layer
    biases: np.ndarray  # (chain, unit) float32 in place of the model's; normally empty


class State(NamedTuple):
    """All chains of an RBM."""

    visible: LayerState
    hidden: LayerState
    betas: np.ndarray  # (chain,) float32


def make_state(n_chains: int, n_visible: int, n_hidden: int) -> State:
    """Return chains with every unit off and free, at beta 1."""

    def layer(n_units: int, n_sources: int) -> LayerState:
        return LayerState(
            aligned_zeros((n_chains, n_words(n_units)), np.uint64),
            to_words(np.ones((1, n_units), bool)).repeat(n_chains, axis=0),
            aligned_empty((n_words(n_units), n_chains, 64), np.int32),
            aligned_zeros((n_chains, n_words(n_sources)), np.uint64),
            _SHARED,
        )

    betas = np.ones(n_chains, np.float32)
    return State(layer(n_visible, n_hidden), layer(n_hidden, n_visible), betas)


def with_biases(layer: LayerState, biases: np.ndarray | None) -> LayerState:
    """Give each chain a row of biases; with None they share the model's."""
    if biases is None:
        return layer._replace(biases=_SHARED)
    padded = aligned_zeros((len(biases), 64 * len(layer.sums)), np.float32)
    padded[:, : biases.shape[1]] = biases
    return layer._replace(biases=padded)


def forget_sums(state: State) -> None:
    """Make the next sweep add its sums up afresh, as it must after a change of weights."""
    state.visible.counted.fill(0)
    state.hidden.counted.fill(0)


def sweep_ns(tables: Tables, n_chains: int) -> float:
    """Estimate the time of a sweep of all chains when half of the units change."""
    n_weights = tables.weights.size
    fetch_ns = 0.2 * n_weights if n_weights > _CACHED_WEIGHTS else 0.0
    return fetch_ns + n_chains * (200 + 0.025 * n_weights)


@inline
def make_noise(
    memory: Pointer, forced: Pointer, is_forced: bool, width: int, noise: Pointer
) -> None:
    """Fill `noise[:width]` from the stream in `memory`."""
    stream = load_stream(memory)
    k = 0
    while k < 64:
        bits, stream = draw(stream)
        words = splat(forced[0], np.uint32, 16) if is_forced else reinterpret(bits, np.uint32)
        if k < width:
            store(noise, k, logistic_noise(words))
        k += 16
    store_stream(memory, stream)


@helper
def _residual_sum(residuals: Pointer, other: Pointer, n_words: int) -> int:
    total = splat(0, np.int32, 32)
    w = 0
    while w < 2 * n_words:
        is_on = from_bits(other[w >> 1] >> 32 * (w & 1), 32)
        total += convert(select(is_on, load(residuals, 32 * w, 32), 0), np.int32)
        w = opaque(w + 1)
    return lane_sum(total)


@helper
def _fine_sum(
    weights: Pointer, word_step: int, bit_step: int, other: Pointer, n_words: int
) -> float:
    """Add up, in float64, the float32 weights that reach a unit from the units that are on."""
    total = 0.0
    rows = stack(np.int32, 1040)
    w = 0
    while w < n_words:
        n = k = 0
        while w < n_words and n <= 960:  # listed first, so that the cache misses overlap
            n = n + list_rows(other[w], 2048 * w, pointer(rows, n))
            w = w + 1
        while k < n:
            total += weights[(rows[k] >> 11) * word_step + (rows[k] >> 5 & 63) * bit_step]
            k = opaque(k + 1)
    return total


@helper
def _plan_group(
    now: Pointer, before: Pointer, n_chains: int, n_words: int, plans: Pointer, errors: Pointer
) -> None:
    """Write each bundle's plan, and a bound on the error of each chain's sums, in quanta."""
    chain = 0
    while chain < n_chains:
        if not chain & BUNDLE - 1:
            size = BUNDLE if chain + BUNDLE < n_chains else n_chains - chain
            plans = pointer(plans, write_plan(now, before, size, n_words, plans))
        n_on = w = 0
        while w < n_words:
            word = now[w]
            before[w] = word
            n_on += count_ones(word)
            w = opaque(w + 1)
        errors[chain] = _HALF_QUANTUM * n_on
        now = pointer(now, n_words)
        before = pointer(before, n_words)
        chain = chain + 1


@helper
def _draw_layer(
    weights: np.ndarray,
    is_hidden: bool,
    layer: Layer,
    own: LayerState,
    other: Pointer,
    betas: Pointer,
    forced: np.ndarray,
    streams: Pointer,
    start: int,
    stop: int,
) -> None:
    """Redraw one layer of the chains `start:stop`, given the words of the other.

    The chains' `streams` are followed by room for their errors and plans.
    """
    (n_units, coarse, units, residuals) = layer
    n_chains = stop - start
    bits, free, all_sums, counted, biases = own
    errors = view_at(streams, STREAM_WORDS * n_chains, np.float32)
    plans = view_at(errors, n_chains, np.int32)
    n_words = counted.shape[1]
    now = pointer(other, start * n_words)
    noise = stack(np.float32, 64)
    unit = 0
    _plan_group(now, pointer(counted, (start, 0)), n_chains, n_words, plans, errors)
    store(noise, 0, splat(0.0, np.float32, 64))
    # Many chains read nearly every row, so each asks for some lines of the next panel.
    n_ahead = 128 * n_words // n_chains if n_chains > 4 * n_words else 0
    while unit < n_units:
        panel = unit >> 6
        width = 64 if unit + 64 < n_units else n_units - unit
        plan = plans
        c = 0
        quanta, bases = pointer(units, (QUANTUM, unit)), pointer(units, (BASE, unit))
        while c < n_chains:
            chain = start + c
            sums = pointer(all_sums, (panel, chain, 0))
            beta = betas[chain]
            if not c & BUNDLE - 1:
                size = BUNDLE if c + BUNDLE < n_chains else n_chains - c
                plan = pointer(plan, follow_plan(plan, pointer(coarse, (panel, 0, 0)), size, sums))
            k = c * n_ahead
            while k < (c + 1) * n_ahead:
                prefetch_l2(coarse, (panel + 1, 0, 16 * k))
                k = opaque(k + 1)
            stream = pointer(streams, STREAM_WORDS * c)
            make_noise(stream, pointer(forced, chain), forced.size > 0, width, noise)

            bias = pointer(biases, (chain, unit)) if biases.size else pointer(units, (BIAS, unit))
            error = beta * errors[c]
            on = np.uint64(0)
            close = np.uint64(0)
            k = 0
            while k < width:
                quantum = load(quanta, k, 32)
                field = fma(convert(load(sums, k, 32), np.float32), quantum, load(bias, k, 32))
                margin = fma(field, beta, load(noise, k, 32) + load(bases, k, 32))
                on |= sign_bits(0.0 - margin) << k
                close |= sign_bits(absolute(margin) - fma(quantum, error, _SLACK)) << k
                k += 32

            is_free = pointer(free, (chain, panel))[0]
            close &= is_free
            while close:
                k = lowest_one(close)
                bit = close & -close
                sources = pointer(now, c * n_words)
                rest = np.float64(beta) * bias[k] + bases[k] + noise[k]
                finer = bound = 0.0
                if residuals.size:
                    step = quanta[k] / RESIDUAL_STEPS * beta
                    more = _residual_sum(pointer(residuals, (unit + k, 0)), sources, n_words)
                    finer = (sums[k] * RESIDUAL_STEPS + more) * step + rest
                    bound = errors[c] * step
                if -bound <= finer <= bound:
                    first = pointer(weights, (panel, 0, k) if is_hidden else (0, unit + k, 0))
                    word_step, bit_step = (4096, 64) if is_hidden else (64 * weights.shape[1], 1)
                    finer = beta * _fine_sum(first, word_step, bit_step, sources, n_words) + rest
                on = on | bit if finer > 0.0 else on & ~bit
                close = close ^ bit
            word = pointer(bits, (chain, panel))
            word[0] = on & is_free | word[0] & ~is_free
            c += 1
        unit += 64


@helper
def join_layers(
    visible: Pointer, n_visible: int, hidden: Pointer, n_hidden: int, out: Pointer
) -> None:
    """Write one chain's visible bits, and its hidden bits right behind them."""
    n_whole = n_visible >> 6
    shift = n_visible & 63
    w = 0
    copy(out, visible, n_whole)
    carry = visible[n_whole] if shift else np.uint64(0)
    while 64 * w < shift + n_hidden:
        word = hidden[w] if 64 * w < n_hidden else np.uint64(0)
        out[n_whole + w] = carry | word << shift
        carry = word >> 1 >> (63 - shift)
        w = opaque(w + 1)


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
    (weights, visible, hidden) = tables
    (v, h, betas) = state
    (words, first, forced) = key
    n_visible = visible.n_units
    n_hidden = hidden.n_units
    (_, n_draws, n_out) = draws.shape
    size = stop - start if stop - start < _GROUP else _GROUP
    room = BUNDLE * (STREAM_WORDS + 1) + (plan_size(n_visible + n_hidden) >> 1)  # for a bundle
    scratch = np.empty((size // BUNDLE + 1) * room, np.uint64)
    streams, all_betas = pointer(scratch, 0), pointer(betas, 0)
    v_bits, h_bits = pointer(v.bits, (0, 0)), pointer(h.bits, (0, 0))
    while start < stop:
        end = start + size if start + size < stop else stop
        sweep = first_sweep
        index = 0
        while index < n_draws:
            while sweep < first_sweep + (index + 1) * thin:
                chain = start
                while chain < end:
                    stream = pointer(streams, STREAM_WORDS * (chain - start))
                    seed_stream(stream, words, first + chain, sweep, np.int64(0))
                    chain += 1
                half = 1 if is_halfway and sweep == first_sweep else 0
                while half < 2:
                    layer, own, other = (visible, v, h_bits) if half else (hidden, h, v_bits)
                    _draw_layer(
                        weights, not half, layer, own, other, all_betas, forced, streams, start, end
                    )
                    half = opaque(half + 1)
                sweep += 1
            chain = start if n_out else end
            while chain < end:
                ones = pointer(v.bits, (chain, 0)), pointer(h.bits, (chain, 0))
                join_layers(
                    ones[0], n_visible, ones[1], n_hidden, pointer(draws, (chain, index, 0))
                )
                chain += 1
            index += 1
        start = end
    scratch[0] = 0  # Numba frees an array after its last use, and knows nothing of pointers
