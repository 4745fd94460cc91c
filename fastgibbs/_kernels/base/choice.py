"""Draws of one state out of n, with probabilities that are a softmax, in 16 lanes at once.

Fields and weights lie in memory as (state, lane). One 32-bit word decides a lane: each state but
the likeliest takes a run of `round(2^31 p)` even and odd pairs of words, in turn, and the likeliest
takes the rest. So every rare state is resolved to 2^-31, wherever it stands in the list.
"""

import numpy as np

from fastgibbs._kernels.base.jit import inline
from fastgibbs._kernels.base.logistic import decay
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Vector,
    convert,
    fma,
    load,
    opaque,
    select,
    splat,
    store,
)

LANES = 16
MOST_WEIGHTS = 256 * LANES


@inline
def likeliest(fields: Pointer, n: int) -> tuple[Vector, Vector]:
    """Return the largest field of each lane, and the first state that has it."""
    top = load(fields, 0, LANES)
    mode = splat(0, np.int32, LANES)
    k = 1
    while k < n:
        field = load(fields, LANES * k, LANES)
        is_larger = field > top
        top, mode = select(is_larger, field, top), select(is_larger, k, mode)
        k = opaque(k + 1)
    return top, mode


@inline
def weigh(fields: Pointer, n: int, scales: Vector, weights: Pointer) -> tuple[Vector, Vector]:
    """Write `exp(scales (field - largest field))` as float32; return the mode and the total.

    Fields are floats, or integers whose differences fit their type; `weights` may be their own
    memory if they are float32. A field of -inf gets the weight 2^-60, and is never drawn.
    """
    top, mode = likeliest(fields, n)
    total = splat(0, np.float32, LANES)
    k = 0
    while k < n:
        weight = decay(convert(load(fields, LANES * k, LANES) - top, np.float32) * scales)
        store(weights, LANES * k, weight)
        total += weight
        k = opaque(k + 1)
    return mode, total


@inline
def pick(weights: Pointer, n: int, mode: Vector, total: Vector, words: Vector) -> Vector:
    """Return the int32 state of each lane, given what `weigh` made and 16 uint32 random words."""
    rest = words >> 1
    per_weight = 2.0**31 / total
    state = mode
    k = 0
    while k < n:
        weight = select(mode == k, 0.0, load(weights, LANES * k, LANES))
        length = convert(fma(weight, per_weight, 0.5), np.uint32)
        state = select(rest < length, k, state)
        rest -= length  # once it wraps around, it stays above every length
        k = opaque(k + 1)
    return state
