"""The three forms of a state: the model's own values, bools, and packed bits."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.base import Model
from fastgibbs._models.data import check_values, check_width


def to_bits(model: Model, states: Any, name: str, width: int | None = None) -> np.ndarray:
    """Check states of shape (..., width) and return new bools, true where a unit is on."""
    array = as_numbers(states.toarray() if sparse.issparse(states) else states, name)
    check_width(array.shape, name, model.n_units if width is None else width)
    if array.dtype == bool and not model._low:
        return array.copy()
    bits = np.ascontiguousarray(array == 1)
    if np.count_nonzero(bits) + np.count_nonzero(array == model._low) != array.size:
        check_values(array, name, model._low)
    return bits


def returned_bits(model: Model, result: Any, n_rows: int, name: str) -> np.ndarray:
    """Check the states that the user's function `name` returned, and return them as bools."""
    if np.shape(result) != (shape := (n_rows, model.n_units)):
        found = "None" if result is None else f"shape {np.shape(result)}"
        raise ValueError(f"{name} must return the new states, of shape {shape}, got {found}")
    return to_bits(model, result, f"the states that {name} returns")


def from_bits(model: Model, bits: np.ndarray) -> np.ndarray:
    """Return new int8 states in the model's own values."""
    return _own_values(model, np.array(bits, dtype=np.int8))


def pack(bits: np.ndarray) -> np.ndarray:
    """Pack the last axis, so that unit i is bit ``i % 8`` of byte ``i // 8``."""
    return np.packbits(bits, axis=-1, bitorder="little")


def unpack(model: Model, packed: np.ndarray) -> np.ndarray:
    """Return the int8 states, in the model's own values, of (..., byte) packed ones."""
    bits = np.unpackbits(packed, axis=-1, count=model.n_units, bitorder="little")
    return _own_values(model, bits.view(np.int8))


def _own_values(model: Model, bits: np.ndarray) -> np.ndarray:
    if model._low:
        bits *= 2
        bits -= 1
    return bits
