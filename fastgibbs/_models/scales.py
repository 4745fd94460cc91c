"""A model's size and energy scales, from which defaults are chosen."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._models.base import Model, low_value
from fastgibbs._models.rbm import RBM


def _row_sums(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of each row, and the sum of its squares."""
    if sparse.issparse(matrix):
        return matrix.sum(axis=1), matrix.power(2).sum(axis=1)
    return matrix.sum(axis=1), np.einsum("ij,ij->i", matrix, matrix)


def field_moments(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and variance, over uniformly random states, of each unit's field.

    A unit's field is the energy that turning it on saves: its log-odds at beta 1.
    """
    if isinstance(model, RBM):
        both = zip(_row_sums(model.weights), _row_sums(model.weights.T), strict=True)
        sums, squares = map(np.concatenate, both)
        bias = np.concatenate([model.visible_bias, model.hidden_bias])
    else:
        matrix, bias, _ = model._pairwise()
        sums, squares = _row_sums(matrix)
    return (2 * bias, 4 * squares) if low_value(model) else (bias + sums / 2, squares / 4)


def field_scale(model: Model) -> float:
    """Return the root mean square of the fields in random states; order sets in near 2 / this."""
    mean, variance = field_moments(model)
    return float(np.sqrt(np.mean(mean**2 + variance)))


def graded_fractions(model: Model, beta: float, positions: np.ndarray) -> np.ndarray:
    """Map positions in [0, 1] to fractions of `beta`: linearly while hot, geometrically once cold.

    The spread of the energy is constant at high temperatures and falls about like 1 / beta at low
    ones, so even steps of position change the distribution about equally.
    """
    depth = np.arcsinh(max(beta * field_scale(model) / 2, 1e-6))
    return np.sinh(depth * positions) / np.sinh(depth * np.ones_like(positions))
