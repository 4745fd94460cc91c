"""The coupling matrix of a grid, written straight into CSR form."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._checks import check_count, check_memory
from fastgibbs._models.arrays import index_type

_MAX_SITES = 2**31 - 1


def check_shape(shape: Any) -> tuple[int, ...]:
    """Return the sides of a grid."""
    given = shape if np.iterable(shape) else [shape]
    sides = tuple(check_count(side, "each side in shape") for side in given)
    if not sides:
        raise ValueError("shape must have at least one side, such as (16, 16)")
    if math.prod(sides) > _MAX_SITES:
        raise ValueError(f"a lattice has at most {_MAX_SITES:,} sites, got shape {sides}")
    check_memory(math.prod(sides) * (24 + 34 * len(sides)), f"a {sides} lattice", "make it smaller")
    return sides


def lattice_couplings(sides: tuple[int, ...], coupling: float, periodic: bool) -> sparse.csr_array:
    """Return the canonical matrix that bonds each site to its neighbours along every axis."""
    n_sites = math.prod(sides)
    sides = tuple(side for side in sides if side > 1)
    degree = 2 * len(sides)
    index = index_type(n_sites * degree)
    sites: np.ndarray = np.arange(n_sites, dtype=index).reshape(sides)
    neighbours: np.ndarray = np.empty((*sides, degree), dtype=index)
    for axis in range(len(sides)):
        for column, shift, wrapped in ((2 * axis, 1, 0), (2 * axis + 1, -1, -1)):
            neighbours[..., column] = np.roll(sites, shift, axis)
            if not periodic:
                np.moveaxis(neighbours[..., column], axis, 0)[wrapped] = -1
    neighbours = neighbours.reshape(n_sites, degree)
    bonded = neighbours >= 0
    starts: np.ndarray = np.zeros(n_sites + 1, dtype=index)
    np.cumsum(bonded.sum(axis=1, dtype=index), out=starts[1:])
    columns = neighbours.ravel() if periodic else neighbours[bonded]
    matrix = sparse.csr_array(
        (np.full(len(columns), coupling), columns, starts), shape=(n_sites, n_sites)
    )
    matrix.sum_duplicates()
    return matrix
