"""Metropolis-Hastings jumps between an RBM's modes.

The proposal is a mixture. Component a has the share pi(a), and independent hidden units q(h | a).
A path leads from a component to the model over the fractions 0 = t_0 < ... < t_(n+1) = 1, and f_k
is the weight of h at t_k, with v summed out. The path is h_0, ..., h_n, where a sweep at t_k leads
to h_k. As in annealed importance sampling, its weight is

    w = r(a | h_n) f_1(h_0) / (pi(a) q(h_0 | a)) * prod_(k >= 1) f_(k+1)(h_k) / f_k(h_k)

where r(a | h) is proportional to ``pi(a) q(h | a)**sharpness``. A chain takes a component from r
and falls along a path to it, while a new path rises from the mixture. The chain moves to the end of
the new path with probability ``min(1, w_rising / w_falling)``, and its v is drawn afresh. With no
sweeps and a sharpness of 1, this is the independence sampler on the marginal of h.

A group of chains shares one random stream, and its sums round together.
"""

import math
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import helper
from fastgibbs._kernels.base.logistic import decay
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
    convert,
    copy,
    fma,
    lane_max,
    lane_sum,
    load,
    pointer,
    splat,
    stack,
    store,
    view_at,
)
from fastgibbs._kernels.rbm.block_sums import fill_rows
from fastgibbs._kernels.rbm.jump_layers import (
    PANEL_SIZE,
    PLAN_SIZE,
    ROWS,
    JumpLayer,
    LayerRows,
    Paths,
    add_panel,
    draw_hidden_panel,
    plan_layer,
    step_hidden,
    step_visible,
    weigh_hidden,
)

GROUP = ROWS // 2  # chains; each has a falling row and a rising one
FALLING, RISING = 0, 1


class Mixture(NamedTuple):
    """The proposal's density, with components padded to 64. All float32."""

    n_components: int
    log_shares: np.ndarray  # (64,): log pi
    log_odds: np.ndarray  # (hidden unit, 64)
    log_off: np.ndarray  # (hidden unit, 64): the log of the probability that the unit is off


class Route(NamedTuple):
    """The paths of a jump."""

    fractions: np.ndarray  # (n_sweeps + 2,) float64, from 0 to 1
    sharpness: float
    is_compared: bool  # if not, no path falls, and every chain moves: that is importance sampling


class JumpState(NamedTuple):
    """The chains. Bits and masks of free bits are (chain, word) uint64."""

    visible: np.ndarray
    hidden: np.ndarray
    visible_free: np.ndarray
    hidden_free: np.ndarray
    betas: np.ndarray  # (chain,) float64
    targets: np.ndarray  # (chain,) int64: the component to rise from, for a pilot; normally -1
    log_weights: np.ndarray  # (chain, 2) float64: of the last `FALLING` and `RISING` paths


@helper
def _uniform(memory: Pointer) -> float:
    """Return a number in (0, 1), of 52 random bits."""
    words = stack(np.uint64, 8)
    bits, stream = draw(load_stream(memory))
    store_stream(memory, stream)
    store(words, 0, bits)
    return (np.int64(words[0] >> np.uint64(12)) + 0.5) * 2.0**-52


@helper
def _log_all_off(mixture: Mixture, rows: LayerRows, paths: Paths, out: Pointer) -> None:
    """Write ``log q(h | a)`` for an h whose free units are all off, as (row, 64) float32."""
    n_words = len(mixture.log_off) >> 6
    one = np.int64(1)
    for row in range(paths.n_rows):
        own = pointer(out, 64 * row)
        is_like_last = row > 0
        for w in range(n_words if row else 0):
            is_like_last &= rows.free[ROWS * w + row] == rows.free[ROWS * w + row - 1]
        if is_like_last:
            store(own, 0, load(own, -64, 64))
        else:
            store(own, 0, splat(0.0, np.float32, 64))
            plan_layer(pointer(rows.free, row), n_words, one, mixture.n_components, paths.plans)
            panel = pointer(mixture.log_off, (0, 0))
            add_panel(panel, n_words, mixture.n_components, paths.plans, own)


@helper
def _log_densities(
    mixture: Mixture, rows: LayerRows, paths: Paths, all_off: Pointer, out: Pointer
) -> None:
    """Write ``log q(h | a)`` of the free hidden units, as (row, 64) float32."""
    n_words = len(mixture.log_odds) >> 6
    width = mixture.n_components
    words = stack(np.uint64, ROWS)
    copy(out, all_off, 64 * paths.n_rows)
    for w in range(n_words):
        store(words, 0, load(rows.bits, ROWS * w, ROWS) & load(rows.free, ROWS * w, ROWS))
        plan_layer(words, np.int64(1), paths.n_rows, width, pointer(paths.plans, PLAN_SIZE * w))
    add_panel(pointer(mixture.log_odds, (0, 0)), n_words, width, paths.plans, out)


@helper
def _weigh_components(mixture: Mixture, log_q: Pointer, sharpness: float, out: Pointer) -> float:
    """Write r(a | h) times a constant, and return their sum. None is 0, not even for padding."""
    logs = fma(load(log_q, 0, 64), sharpness, load(mixture.log_shares, 0, 64))
    weights = decay(logs - lane_max(logs))
    store(out, 0, weights)
    return lane_sum(convert(weights, np.float64))


@helper
def _pick_component(mixture: Mixture, weights: Pointer, rest: float) -> int:
    label = 0
    while label < mixture.n_components - 1 and rest >= weights[label]:
        rest -= weights[label]
        label += 1
    return label


@helper
def _propose(layer: JumpLayer, mixture: Mixture, rows: LayerRows, paths: Paths, first: int) -> None:
    """Draw a component and its h_0 in the rows from `first` on."""
    zeros = stack(np.float32, PANEL_SIZE)
    weights = stack(np.float32, 64)
    fill_rows(splat(0.0, np.float32, 64), paths.n_rows, zeros)
    total = _weigh_components(mixture, zeros, 0.0, weights)
    for row in range(first, paths.n_rows):
        if paths.labels[row] < 0:
            paths.labels[row] = _pick_component(mixture, weights, total * _uniform(paths.stream))
        paths.upper[row] = 0.0
    for panel in range(len(layer.allowed)):
        draw_hidden_panel(layer, rows, paths, panel, zeros, first)


@helper
def _weigh_ends(
    mixture: Mixture, log_q: Pointer, sharpness: float, paths: Paths, is_first_end: bool
) -> None:
    """Add each path's factor for h_0 or h_n, whichever it is at. Falling ones pick a component."""
    weights = stack(np.float32, 64)
    for row in range(paths.n_rows):
        own = pointer(log_q, 64 * row)
        label = paths.labels[row]
        if paths.is_rising[row] == is_first_end:
            paths.log_weights[row] -= np.float64(mixture.log_shares[label]) + own[label]
            continue
        total = _weigh_components(mixture, own, sharpness, weights)
        if is_first_end:
            label = _pick_component(mixture, weights, total * _uniform(paths.stream))
            paths.labels[row] = label
        paths.log_weights[row] += math.log(weights[label] / total)


@helper
def _follow_paths(
    weights: np.ndarray,
    layers: tuple[JumpLayer, JumpLayer],
    mixture: Mixture,
    route: Route,
    rows: tuple[LayerRows, LayerRows],
    paths: Paths,
    n_down: int,
) -> None:
    """Take the first `n_down` rows from the model to a component, and the rest the other way."""
    (visible, hidden) = layers
    (v, h) = rows
    n_sweeps = len(route.fractions) - 2
    all_off, log_q = stack(np.float32, PANEL_SIZE), stack(np.float32, PANEL_SIZE)
    _propose(hidden, mixture, h, paths, n_down)
    _log_all_off(mixture, h, paths, all_off)
    _log_densities(mixture, h, paths, all_off, log_q)
    _weigh_ends(mixture, log_q, route.sharpness, paths, np.bool_(True))
    for step in range(n_sweeps + 1):
        for row in range(paths.n_rows):
            level = step if paths.is_rising[row] else n_sweeps - step
            paths.lower[row] = route.fractions[level]
            paths.upper[row] = route.fractions[level + 1]
        weigh_hidden(hidden, h, paths)
        step_visible(weights, visible, v, h.bits, paths)
        if step < n_sweeps:
            step_hidden(weights, hidden, h, v.bits, paths)
    if n_sweeps:
        _log_densities(mixture, h, paths, all_off, log_q)
    _weigh_ends(mixture, log_q, route.sharpness, paths, np.bool_(False))


@helper
def _copy_in(source: np.ndarray, chain: int, rows: Pointer, row: int) -> None:
    for w in range(source.shape[1]):
        rows[ROWS * w + row] = source[chain, w]


@helper
def _copy_out(rows: Pointer, row: int, target: np.ndarray, chain: int) -> None:
    for w in range(target.shape[1]):
        target[chain, w] = rows[ROWS * w + row]


@Pinned
def jump_groups(
    weights: np.ndarray,
    layers: tuple[JumpLayer, JumpLayer],
    mixture: Mixture,
    route: Route,
    state: JumpState,
    key: RandomKey,
    sweep: int,
    start: int,
    stop: int,
) -> None:
    """Make one jump in every chain of some groups."""
    n_v, n_h = state.visible.shape[1], state.hidden.shape[1]
    n_plans = PLAN_SIZE * max(n_v, n_h)
    n_turned = ROWS * 64 * n_v if len(layers[0].starts) else 0
    memory = np.zeros(2 * ROWS * (n_v + n_h) + n_plans + n_turned, np.uint64)
    v = LayerRows(pointer(memory, 0), pointer(memory, ROWS * n_v))
    h = LayerRows(pointer(v.free, ROWS * n_v), pointer(v.free, ROWS * (n_v + n_h)))
    plans = pointer(h.free, ROWS * n_h)
    betas, log_weights = stack(np.float64, ROWS), stack(np.float64, ROWS)
    lower, upper = stack(np.float64, ROWS), stack(np.float64, ROWS)
    labels, is_rising = stack(np.int64, ROWS), stack(np.uint8, ROWS)
    stream = stack(np.uint64, STREAM_WORDS)
    for first in range(GROUP * start, GROUP * stop, GROUP):
        n_chains = min(GROUP, len(state.betas) - first)
        n_down = n_chains if route.is_compared else 0
        paths = Paths(
            n_down + n_chains, labels, betas, lower, upper, log_weights, is_rising, stream, plans,
            view_at(plans, n_plans, np.float32),
        )  # fmt: skip
        seed_stream(stream, key.words, key.first + first, sweep, np.int64(0))
        for row in range(paths.n_rows):
            chain = first + row % n_chains
            _copy_in(state.visible, chain, v.bits, row)
            _copy_in(state.visible_free, chain, v.free, row)
            _copy_in(state.hidden, chain, h.bits, row)
            _copy_in(state.hidden_free, chain, h.free, row)
            paths.betas[row] = state.betas[chain]
            log_weights[row] = 0.0
            labels[row] = state.targets[chain]
            is_rising[row] = row >= n_down
        _follow_paths(weights, layers, mixture, route, (v, h), paths, n_down)
        for row in range(n_chains):
            falling = paths.log_weights[row] if n_down else -np.inf
            rising = paths.log_weights[n_down + row]
            state.log_weights[first + row, FALLING] = falling
            state.log_weights[first + row, RISING] = rising
            if math.log(_uniform(stream)) < rising - falling:
                _copy_out(v.bits, n_down + row, state.visible, first + row)
                _copy_out(h.bits, n_down + row, state.hidden, first + row)
    memory[0] = 0  # Numba frees an array after its last use, and knows nothing of pointers
