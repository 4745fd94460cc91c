"""The three forms of a model's state: its own values, bools, and packed bits."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.base import Model
from fastgibbs._models.data import check_width


def to_bits(model: Model, states: Any, name: str, width: int | None = None) -> np.ndarray:
    """Check states of shape (..., width) and return new bools: true where on, or one-hot."""
    array = as_numbers(states.toarray() if sparse.issparse(states) else states, name)
    check_width(array.shape, name, model.n_units if width is None else width)
    coding = model._coding
    return coding.check_allowed(coding.to_bits(array, name), name)


def returned_bits(model: Model, result: Any, n_rows: int, name: str) -> np.ndarray:
    """Check the states that the user's function `name` returned, and return them as bools."""
    if np.shape(result) != (shape := (n_rows, model.n_units)):
        found = "None" if result is None else f"shape {np.shape(result)}"
        raise ValueError(f"{name} must return the new states, of shape {shape}, got {found}")
    return to_bits(model, result, f"the states that {name} returns")


def from_bits(model: Model, bits: np.ndarray) -> np.ndarray:
    """Return new states in the model's own values."""
    return model._coding.from_bits(bits)


def unpack(model: Model, packed: np.ndarray) -> np.ndarray:
    """Return the states, in the model's own values, of (..., byte) packed ones."""
    return model._coding.unpack(packed)


def unpack_bits(model: Model, packed: np.ndarray) -> np.ndarray:
    """Return the (..., bit) bools of (..., byte) packed states or masks."""
    return model._coding.unpack_bits(packed)


def unpack_mask(model: Model, packed: np.ndarray) -> np.ndarray:
    """Return the (..., unit) bools of a packed mask, which has all the bits of its units on."""
    return model._coding.of_units(unpack_bits(model, packed))


def check_packed(model: Model, packed: np.ndarray, name: str) -> None:
    """Raise unless (..., byte) packed states give each unit one allowed value."""
    model._coding.check_packed(packed, name)
