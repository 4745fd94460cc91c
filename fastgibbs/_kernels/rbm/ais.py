"""Annealed importance sampling for an RBM, with the hidden layer summed out.

At the fraction t of the way, with the visible layer's `base` a and `bias` b,

    log f_t(v) = a'v + t b'v + sum_j softplus(t x_j),   where x = W'v + c.

A block sweep at beta t leaves f_t invariant. The fields x come from the float32 weights.
"""

import numpy as np

from fastgibbs._kernels.base.bits import list_ones
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.logistic import softplus
from fastgibbs._kernels.base.rng import RandomKey
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import Pointer, lane_sum, load, pointer, splat, stack, store
from fastgibbs._kernels.rbm.sweep import State, run_sweeps
from fastgibbs._kernels.rbm.tables import BIAS, Tables

_GROUP = 128  # runs that pass over a panel together; it has no bearing on the result
_ENDS = _GROUP + 1
_sweep = run_sweeps.serial


@inline
def _softplus_gain(fields: Pointer, width: int, before: float, after: float) -> float:
    """Return the sum of `softplus(after x) - softplus(before x)` over a panel's fields."""
    total = splat(0.0, np.float32, 16)
    for k in range(0, width, 16):
        x = load(fields, k, 16)
        total += softplus(x * after) - softplus(x * before)
    return lane_sum(total)


@helper
def _reweigh(
    tables: Tables,
    v: np.ndarray,
    before: float,
    after: float,
    lists: Pointer,
    log_weights: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add `log f_after(v) - log f_before(v)` to the log-weights of the runs `start:stop`."""
    weights, visible, hidden = tables
    ends = stack(np.int64, _ENDS)
    fields = stack(np.float32, 64)
    ends[0] = n = 0
    for run in range(start, stop):
        for w in range(v.shape[1]):
            n = list_ones(v[run, w], 64 * w, lists, n)
        ends[run - start + 1] = n
        bias = 0.0
        for k in range(ends[run - start], n):
            bias += pointer(visible.units, (BIAS, lists[k]))[0]
        log_weights[run] += (np.float64(after) - np.float64(before)) * bias
    for panel in range(len(weights)):
        rows = pointer(weights, (panel, 0, 0))
        width = min(64, hidden.n_units - 64 * panel)
        for run in range(start, stop):
            x = load(hidden.units, (BIAS, 64 * panel), 64)
            for k in range(ends[run - start], ends[run - start + 1]):
                x += load(rows, 64 * lists[k], 64)
            store(fields, 0, x)
            log_weights[run] += _softplus_gain(fields, width, before, after)


@Parallel
def anneal_runs(
    tables: Tables,
    state: State,
    key: RandomKey,
    first_sweep: int,
    fractions: np.ndarray,
    log_weights: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Move from each of the float32 `fractions` to the next: reweigh, then sweep."""
    lists = np.empty(min(_GROUP, stop - start) * tables.visible.n_units + 8, np.int32)
    no_draws = np.empty((len(log_weights), 1, 0), np.uint64)
    v = state.visible.bits
    for a in range(start, stop, _GROUP):
        b = min(a + _GROUP, stop)
        for k in range(len(fractions) - 1):
            before = fractions[k]
            after = fractions[k + 1]
            _reweigh(tables, v, before, after, pointer(lists, 0), log_weights, a, b)
            for run in range(a, b):
                state.betas[run] = after
            _sweep(
                tables, state, key, first_sweep + k, np.bool_(False), np.int64(1), no_draws, a, b
            )
