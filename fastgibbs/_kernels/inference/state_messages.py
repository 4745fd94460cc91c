"""Belief propagation between categorical units. A message is a log weight for each state.

A unit whose log weights are L without one neighbour's message sends that neighbour, over the block
K = beta J, `m(a) = log sum_b exp(L(b) + K(b, a))`. Factors exp(K) are made beforehand, and a sum
that would lose its digits to underflow is done again in logs.
"""

import math
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import helper, inline, kernel
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import Pointer, pointer, stack

MOST_STRENGTH = 300.0  # of a multiple of the identity, so that no underflow can matter
_TINY = 1e-280
_ROOM = 256  # states


class Blocks(NamedTuple):
    """A graph in CSR form. Edge k of row i has the message from its column into i, and a block."""

    starts: np.ndarray  # (unit + 1,) int64
    opposite: np.ndarray  # (edge,) int64: the same bond in the other row
    slots: np.ndarray  # (unit + 1,) int64: the first state of each unit
    places: np.ndarray  # (edge + 1,) int64: the start of each message
    corners: np.ndarray  # (edge + 1,) int64: of each block; empty if all are K times the identity
    strengths: np.ndarray  # float64: each block by rows, or its one K
    tops: np.ndarray  # (edge,) float64: the greatest K of each block, or 0 for an identity
    factors: np.ndarray  # float64: exp(K - top)
    order: np.ndarray  # int64: the units that send, in turn
    is_strict: bool  # whether the graph is a forest


@inline
def _gather(blocks: Blocks, unit: int, own: Pointer, messages: Pointer, belief: Pointer) -> None:
    q = blocks.slots[unit + 1] - blocks.slots[unit]
    for b in range(q):
        belief[b] = own[blocks.slots[unit] + b]
    for k in range(blocks.starts[unit], blocks.starts[unit + 1]):
        message = pointer(messages, blocks.places[k])
        for b in range(q):
            belief[b] += message[b]


@helper
def _sum_logs(cavity: Pointer, strengths: Pointer, n_from: int, stride: int) -> float:
    top = -np.inf
    total = 0.0
    for b in range(n_from):
        top = max(top, cavity[b] + strengths[b * stride])
    for b in range(n_from):
        total += math.exp(cavity[b] + strengths[b * stride] - top)
    return top + math.log(total)


@helper
def _make_message(blocks: Blocks, k: int, belief: Pointer, messages: Pointer, out: Pointer) -> int:
    """Write what edge k's row sends to its column, not normalised, and return its length."""
    cavity, weights = stack(np.float64, _ROOM), stack(np.float64, _ROOM)
    places = pointer(blocks.places, k)
    back = pointer(blocks.places, blocks.opposite[k])
    n_from = places[1] - places[0]
    n_to = back[1] - back[0]
    top = -np.inf
    best = 0
    for b in range(n_from):
        cavity[b] = belief[b] - messages[places[0] + b]
        best = b if cavity[b] > top else best
        top = max(top, cavity[b])
    rest = 0.0
    for b in range(n_from):
        weights[b] = math.exp(cavity[b] - top)
        rest += 0.0 if b == best else weights[b]
    if not len(blocks.corners):
        for a in range(n_to):
            others = rest if a == best else 1 + (rest - weights[a])
            out[a] = top + math.log(others + blocks.factors[k] * weights[a])
        return n_to
    for a in range(n_to):
        out[a] = 0.0
    for b in range(n_from):
        factors = pointer(blocks.factors, blocks.corners[k] + b * n_to)
        weight = weights[b]
        for a in range(n_to):
            out[a] += weight * factors[a]
    for a in range(n_to):
        if out[a] > _TINY:
            out[a] = top + blocks.tops[k] + math.log(out[a])
        else:
            out[a] = _sum_logs(
                cavity, pointer(blocks.strengths, blocks.corners[k] + a), n_from, n_to
            )
    return n_to


@Parallel
def pass_state_messages(
    blocks: Blocks,
    damping: float,
    messages: np.ndarray,
    own: np.ndarray,
    changes: np.ndarray,
    tolerance: float,
    n_sweeps: int,
    start: int,
    stop: int,
) -> None:
    """Sweep each row of `messages` while its change passes `tolerance`.

    `own` is (row, slot): each unit's own log weights, and -inf for a state it cannot take.
    """
    belief, out = stack(np.float64, _ROOM), stack(np.float64, _ROOM)
    for row in range(start, stop):
        into, alone = pointer(messages, (row, 0)), pointer(own, (row, 0))
        for _ in range(n_sweeps):
            if changes[row] <= tolerance:
                break
            change = 0.0
            for unit in blocks.order:
                _gather(blocks, unit, alone, into, belief)
                for k in range(blocks.starts[unit], blocks.starts[unit + 1]):
                    n = _make_message(blocks, k, belief, into, out)
                    top = -np.inf
                    for a in range(n):
                        top = max(top, out[a])
                    old = pointer(into, blocks.places[blocks.opposite[k]])
                    for a in range(n):
                        new = out[a] - top
                        change = max(change, abs(new - old[a]) / (1 - new))
                        old[a] = old[a] * damping + new * (1 - damping)
            changes[row] = change


@kernel
def next_messages(blocks: Blocks, messages: np.ndarray, own: np.ndarray, out: np.ndarray) -> None:
    """Write the messages that follow from one row of them, all at once and not normalised."""
    belief = stack(np.float64, _ROOM)
    into = pointer(messages, 0)
    for unit in range(len(blocks.starts) - 1):
        _gather(blocks, unit, pointer(own, 0), into, belief)
        for k in range(blocks.starts[unit], blocks.starts[unit + 1]):
            _make_message(blocks, k, belief, into, pointer(out, blocks.places[blocks.opposite[k]]))
