"""Users' functions of single states, evaluated on packed draws in bounded memory."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastgibbs._models import Model, unpack

Observable: TypeAlias = Callable[[np.ndarray], Any]

# How many unpacked units, or values of a function, are in hand at once.
BLOCK_VALUES = 2**20


def evaluate(f: Observable, model: Model, packed: np.ndarray, name: str) -> np.ndarray:
    """Apply a user's function to (..., byte) packed states, a few unpacked rows at a time."""
    rows = packed.reshape(-1, packed.shape[-1])
    step = max(1, BLOCK_VALUES // model._n_bits)
    parts = [
        _checked_call(f, unpack(model, rows[start : start + step]), name)
        for start in range(0, len(rows), step)
    ]
    for part in parts[1:]:
        check_same_shape(parts[0].shape[1:], part.shape[1:], name)
    return np.concatenate(parts).reshape(*packed.shape[:-1], *parts[0].shape[1:])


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
