"""Any model as one small dense quadratic form, and tables over the states of a few units."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastgibbs._models import Model, low_value


class Quadratic(NamedTuple):
    """The log-weight ``x'Mx/2 + a'x + constant`` of units that take the values `low` and 1."""

    matrix: np.ndarray
    vector: np.ndarray
    constant: float
    low: int

    @property
    def n_units(self) -> int:
        return len(self.vector)

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        """Return the log-weight of each row of `states`."""
        half_fields = times(states, self.matrix) / 2 + self.vector
        return (half_fields * states).sum(axis=1) + self.constant

    def log_odds(self, unit: int) -> np.ndarray:
        """Return, for every state, the log-odds that `unit` is on given the others."""
        return (1 - self.low) * (state_sums(self.matrix[unit], self.low) + self.vector[unit])

    def part(self, units: slice | np.ndarray) -> "Quadratic":
        """Return the terms that involve only `units`, in that order."""
        return self._replace(matrix=self.matrix[units][:, units], vector=self.vector[units])

    def scaled(self, factor: float) -> "Quadratic":
        """Return the form at `factor` times its inverse temperature."""
        return Quadratic(
            factor * self.matrix, factor * self.vector, factor * self.constant, self.low
        )


def quadratic(model: Model, beta: float) -> Quadratic:
    """Return ``-beta E`` for a small model."""
    everything = np.arange(model.n_units)
    return conditional(model, beta, everything, np.zeros(model.n_units, dtype=bool))


def conditional(model: Model, beta: float, free: np.ndarray, bits: np.ndarray) -> Quadratic:
    """Return ``-beta E`` over the units `free`, while the others keep their values in `bits`.

    The model may be large. Terms in the held units alone are left out.
    """
    low = low_value(model)
    matrix, vector, offset = model._pairwise()
    rows = matrix[free].toarray() if sparse.issparse(matrix) else matrix[free]
    held = np.where(bits, 1.0, low)
    held[free] = 0
    vector = vector[free] + (rows * held).sum(axis=1)
    return Quadratic(rows[:, free], vector, -offset, low).scaled(beta)


def times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return ``rows @ matrix`` without BLAS, whose rounding depends on its thread count."""
    if not len(matrix):  # over an empty axis, einsum multiplies stray memory by 0: perhaps a NaN
        return np.zeros((*rows.shape[:-1], matrix.shape[1]))
    return np.einsum("...i,ij->...j", rows, matrix)


def bits_of(indices: np.ndarray, n_units: int) -> np.ndarray:
    """Return the states with these indices as bools: unit i is bit i."""
    return (np.asarray(indices)[..., None] >> np.arange(n_units)) & 1 == 1


def index_of(bits: np.ndarray) -> np.ndarray:
    """Return the index of each state of bools."""
    return bits @ (1 << np.arange(bits.shape[-1]))


def states_of(indices: np.ndarray, n_units: int, low: int) -> np.ndarray:
    """Return the states with these indices as float64 values."""
    return np.where(bits_of(indices, n_units), 1.0, low)


def state_sums(coefficients: np.ndarray, low: int) -> np.ndarray:
    """Return ``sum_i coefficients[..., i] x_i`` for every state x, along the last axis.

    The table doubles with each unit, so that an entry costs one addition.
    """
    n_units = coefficients.shape[-1]
    sums = np.empty((*coefficients.shape[:-1], 1 << n_units))
    sums[..., 0] = low * coefficients.sum(axis=-1)
    for i in range(n_units):
        step = (1 - low) * coefficients[..., i, None]
        np.add(sums[..., : 1 << i], step, out=sums[..., 1 << i : 2 << i])
    return sums


def log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """Reduce the last axis, in fewer passes than SciPy's general function makes."""
    top = logs.max(axis=-1, keepdims=True)
    return np.log(np.exp(logs - top).sum(axis=-1)) + top[..., 0]
