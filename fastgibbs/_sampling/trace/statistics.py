"""Users' functions of single states, evaluated on packed draws in bounded memory."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastgibbs._models import Model, unpack

Observable: TypeAlias = Callable[[np.ndarray], Any]

# How many unpacked units, or values of a function, are in hand at once.
BLOCK_VALUES = 2**20
_WIDE_VALUES = 2**16  # the same in int64, so that they stay in the cache
_ROUNDING = 1e-5  # of a function that may sum in float32, in an order that depends on the block


def evaluate(f: Observable, model: Model, packed: np.ndarray, name: str) -> np.ndarray:
    """Apply a user's function to (..., byte) packed states, a few unpacked rows at a time.

    It gets int64. In int8, products and `einsum` wrap and `exp` has three digits; floats would not
    serve as indices.
    """
    rows = packed.reshape(-1, packed.shape[-1])
    step = max(1, min(_WIDE_VALUES // model.n_units, BLOCK_VALUES // model._n_bits))
    parts = [
        _checked_call(f, unpack(model, rows[start : start + step]).astype(np.int64), name)
        for start in range(0, len(rows), step)
    ]
    for part in parts[1:]:
        check_same_shape(parts[0].shape[1:], part.shape[1:], name)
    return np.concatenate(parts).reshape(*packed.shape[:-1], *parts[0].shape[1:])


@np.errstate(all="ignore")
def agree(kept: np.ndarray, values: np.ndarray, n_leading_axes: int) -> np.ndarray:
    """Say where two evaluations of a function are equal, but for the rounding of floats."""
    same = kept == values
    if kept.dtype.kind != "f":
        return same
    axes = tuple(range(n_leading_axes))
    scale = np.abs(kept).max(axes, initial=0, where=np.isfinite(kept)).astype(float)
    tolerance = scale * max(_ROUNDING, 4 * float(np.finfo(kept.dtype).eps))
    return same | (abs(kept - values) <= tolerance) | (np.isnan(kept) & np.isnan(values))


def check_same_shape(before: tuple[int, ...], now: tuple[int, ...], name: str) -> None:
    """Refuse a function whose values change their shape from one call to the next."""
    if before != now:
        raise ValueError(
            f"{name} gave each state a value of shape {before}, and then of shape {now}: "
            "it must map (n, unit) states to (n, ...) values, with one shape for every n"
        )


def _checked_call(f: Observable, states: np.ndarray, name: str) -> np.ndarray:
    values = np.array(f(states))  # A copy, since f may reuse its output.
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must return real numbers or bools, got dtype {values.dtype}")
    if values.shape[:1] != states.shape[:1] or not math.prod(values.shape):
        raise ValueError(
            f"{name} must map (n, unit) states to (n, ...) values, but for shape {states.shape} "
            f"it returned shape {values.shape}: reduce along axis=1, as in s.mean(axis=1)"
        )
    return values.astype(float) if values.itemsize > 8 else values
