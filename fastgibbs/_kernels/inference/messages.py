"""Belief propagation between spins, with every message as log-odds.

A unit whose log-odds are L without one neighbour's message sends that neighbour, over a bond of
strength K = 2 beta J, `log((1 + exp(L + K)) / (exp(L) + exp(K)))`. With a = |L| and b = |K|, its
size is `min(a, b) + log((1 + exp(-a - b)) / (1 + exp(-|a - b|)))`, in which nothing can overflow.

Messages are made a few hundred at a time, so that this runs on vectors.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.exponential import artanh_factor, exp_of_negative
from fastgibbs._kernels.base.jit import helper
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import (
    Pointer,
    absolute,
    fma,
    lane_max,
    load,
    maximum,
    opaque,
    pointer,
    select,
    splat,
    stack,
    store,
)

_AT_ONCE = 256
_ROOM = _AT_ONCE + 16
_PENDING = 3 * _ROOM


class Network(NamedTuple):
    """A graph in CSR form. Entry k of row i stands for the message from its column into i."""

    starts: np.ndarray  # (site + 1,) int64
    strengths: np.ndarray  # float64: K
    opposite: np.ndarray  # int64: the entry of the same bond in the other row
    order: np.ndarray  # int64: the sites that send, in turn
    is_strict: bool  # whether each site's messages arrive before the next site sends


@helper
def _send(messages: Pointer, pending: Pointer, targets: Pointer, n: int, damping: float) -> float:
    """Send `n` messages, and return the largest undamped change, relative to 1 + |message|.

    The three rows of `pending` hold L, K and the old message.
    """
    for k in range(3):
        store(pending, _ROOM * k + n, splat(0.0, np.float64, 16))
    change = splat(0.0, np.float64, 16)
    for k in range(0, n, 16):
        cavity = load(pending, k, 16)
        strength = load(pending, _ROOM + k, 16)
        a = absolute(cavity)
        b = absolute(strength)
        old = load(pending, 2 * _ROOM + k, 16)
        p = exp_of_negative(-(a + b))
        q = exp_of_negative(-absolute(a - b))
        z = (p - q) / (2.0 + p + q)
        size = fma(z, artanh_factor(z), select(a < b, a, b))
        new = select((cavity < 0.0) ^ (strength < 0.0), -size, size)
        change = maximum(change, absolute(new - old) / (1.0 + size))
        store(pending, k, fma(old, damping, new * (1 - damping)))
    for k in range(n):
        messages[targets[k]] = pending[k]
    return lane_max(change)


@Parallel
def pass_messages(
    network: Network,
    damping: float,
    messages: np.ndarray,
    own: np.ndarray,
    changes: np.ndarray,
    tolerance: float,
    n_sweeps: int,
    start: int,
    stop: int,
) -> None:
    """Sweep each row of `messages`, (row, entry), while its change passes `tolerance`.

    `own` is (row, site): the log-odds of each unit by itself, infinite where it is clamped.
    """
    starts, opposite = pointer(network.starts, 0), pointer(network.opposite, 0)
    strengths = pointer(network.strengths, 0)
    pending, targets = stack(np.float64, _PENDING), stack(np.int64, _ROOM)
    for row in range(start, stop):
        into, alone = pointer(messages, (row, 0)), pointer(own, (row, 0))
        for _ in range(n_sweeps):
            if changes[row] <= tolerance:
                break
            change, n = 0.0, 0
            for site in network.order:
                belief = alone[site]
                first = starts[site]
                end = starts[site + 1]
                k = first
                while k < end:
                    belief = belief + into[k]
                    k = opaque(k + 1)
                for k in range(first, end):
                    pending[n] = belief - into[k]
                    pending[_ROOM + n] = strengths[k]
                    pending[2 * _ROOM + n] = into[opposite[k]]
                    targets[n] = opposite[k]
                    n += 1
                    if n == _AT_ONCE or (network.is_strict and k == end - 1):
                        change = max(change, _send(into, pending, targets, n, damping))
                        n = 0
            changes[row] = max(change, _send(into, pending, targets, n, damping))
