"""Which products of units have a parameter, and where each stands in one flat vector."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastgibbs._models import BoltzmannMachine


class Layout(NamedTuple):
    """Parameter k multiplies ``x[i[k]] * x[j[k]]``: first the biases (i = j), then the edges."""

    n_units: int
    i: np.ndarray
    j: np.ndarray

    @property
    def size(self) -> int:
        return len(self.i)

    @property
    def n_bits(self) -> int:
        return self.n_units

    @property
    def is_edge(self) -> np.ndarray:
        return self.i != self.j

    def keep(self, chosen: np.ndarray) -> "Layout":
        """Return the layout of a mask of parameters, which must include the biases."""
        return Layout(self.n_units, self.i[chosen], self.j[chosen])

    def square(self, values: np.ndarray) -> np.ndarray:
        """Return (..., parameter) values as symmetric matrices, with the biases on the diagonal."""
        matrix = np.zeros((*values.shape[:-1], self.n_units, self.n_units), values.dtype)
        matrix[..., self.i, self.j] = matrix[..., self.j, self.i] = values
        return matrix

    def flat(self, matrix: np.ndarray) -> np.ndarray:
        """Undo `square`."""
        return matrix[..., self.i, self.j]

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights, with a zero diagonal, and the biases."""
        matrix, units = self.square(values), np.arange(self.n_units)
        matrix[..., units, units] = 0
        return matrix, values[..., : self.n_units].copy()

    def model(self, values: np.ndarray) -> BoltzmannMachine:
        """Return the model with these parameters."""
        return BoltzmannMachine(*self.split(values))

    def by_unit(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each unit, return its parameters, bias first, and the other unit of each."""
        numbers = self.square(np.arange(1, self.size + 1))
        parameters = [np.sort(row[row > 0]) - 1 for row in numbers]
        return [(k, self.i[k] + self.j[k] - unit) for unit, k in enumerate(parameters)]


def layout_of(allowed: np.ndarray) -> Layout:
    """Return the layout of a symmetric boolean matrix of edges."""
    units = np.arange(len(allowed))
    i, j = np.nonzero(np.triu(allowed, 1))
    return Layout(len(allowed), np.concatenate([units, i]), np.concatenate([units, j]))


def check_graph(graph: Any, shape: tuple[int, int], symmetric: bool = True) -> np.ndarray:
    """Return the boolean matrix of the couplings allowed. None allows all."""
    if graph is None:
        return np.ones(shape, bool)
    matrix = np.asarray(graph.toarray() if sparse.issparse(graph) else graph)
    if matrix.shape != shape:
        found = repr(graph) if matrix.ndim == 0 else f"shape {matrix.shape}"
        raise ValueError(f"graph must be a boolean matrix of shape {shape}, got {found}")
    if matrix.dtype.kind not in "biuf" or not np.isin(matrix, (0, 1)).all():
        raise ValueError("graph must hold only True and False; of weights, pass weights != 0")
    allowed = matrix.astype(bool)
    if symmetric and (allowed != allowed.T).any():
        i, j = np.argwhere(allowed != allowed.T)[0]
        raise ValueError(
            f"graph must be symmetric, but [{i}, {j}] and [{j}, {i}] differ; pass graph | graph.T"
        )
    return allowed
