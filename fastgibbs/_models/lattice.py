"""The coupling matrix of a grid, written straight into CSR form."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._checks import check_count, check_memory, check_number
from fastgibbs._models.arrays import as_numbers, index_type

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


def check_bonds(coupling: Any, sides: tuple[int, ...], periodic: bool) -> np.ndarray:
    """Return (axis, *sides) couplings, of each site with its next along each axis."""
    n_axes = len(sides)
    n_sites = math.prod(sides)
    full = (len(sides), *sides)
    if not np.iterable(coupling) and not isinstance(coupling, np.ndarray):
        return np.broadcast_to(check_number(coupling, "coupling"), full)
    if (padded := _with_ends(coupling, sides)) is not None and not periodic:
        coupling = padded
    elif padded is not None and np.size(padded) > 2:
        raise ValueError(
            "coupling lacks the bonds that wrap around: add them, or pass periodic=False"
        )
    bonds = as_numbers(coupling, "coupling")
    if bonds.dtype == bool:
        raise TypeError("coupling must hold numbers, not bools; for signs use np.where(b, 1, -1)")
    if not np.isfinite(bonds).all():
        raise ValueError("coupling must be finite, but holds NaN or infinity")
    if bonds.shape in (full, (n_axes, n_sites)):
        return bonds.reshape(full)
    if bonds.shape in ((*sides, n_axes), (n_sites, n_axes)) or (n_axes, bonds.shape) == (1, sides):
        return bonds.reshape(n_sites, n_axes).T.reshape(full)
    if bonds.shape in ((), (n_axes,)):
        return np.broadcast_to(bonds.reshape(-1, *[1] * n_axes), full)
    raise ValueError(
        f"coupling must be a number, one for each axis, or an array of shape {full}, whose entry "
        f"[axis, *site] is the bond from that site to its next along that axis; got {bonds.shape}"
        + "; for a matrix over all sites use Ising(couplings)"
        * (bonds.shape == (n_sites,) * 2)
    )


def _with_ends(coupling: Any, sides: tuple[int, ...]) -> Any:
    """Add the bonds that would wrap, if each axis has an array without them; else return None."""
    ends = np.eye(len(sides), dtype=int)
    shapes = [tuple(sides - end) for end in ends]
    for axes in coupling, [coupling]:
        is_list = isinstance(axes, list | tuple) or np.ndim(axes) > 1
        if is_list and len(axes) == len(sides):
            arrays = [as_numbers(axis, "coupling") for axis in axes]
            if [array.shape for array in arrays] == shapes:
                return [
                    np.pad(a, np.outer(end, (0, 1))) for a, end in zip(arrays, ends, strict=True)
                ]
    return None


def lattice_couplings(
    sides: tuple[int, ...], bonds: np.ndarray, periodic: bool
) -> sparse.csr_array:
    """Return the canonical matrix that bonds each site to its neighbours along every axis."""
    n_sites = math.prod(sides)
    axes = [bonds[axis].squeeze() for axis, side in enumerate(sides) if side > 1]
    sides = tuple(side for side in sides if side > 1)
    degree = 2 * len(sides)
    index = index_type(n_sites * degree)
    sites: np.ndarray = np.arange(n_sites, dtype=index).reshape(sides)
    neighbours: np.ndarray = np.empty((*sides, degree), dtype=index)
    values = np.empty((*sides, degree))
    for axis, onward in enumerate(axes):
        values[..., 2 * axis] = np.roll(onward, 1, axis)
        values[..., 2 * axis + 1] = onward
        for column, shift, wrapped in ((2 * axis, 1, 0), (2 * axis + 1, -1, -1)):
            neighbours[..., column] = np.roll(sites, shift, axis)
            if not periodic:
                np.moveaxis(neighbours[..., column], axis, 0)[wrapped] = -1
    neighbours = neighbours.reshape(n_sites, degree)
    bonded = neighbours >= 0
    starts: np.ndarray = np.zeros(n_sites + 1, dtype=index)
    np.cumsum(bonded.sum(axis=1, dtype=index), out=starts[1:])
    columns = neighbours.ravel() if periodic else neighbours[bonded]
    values = values.ravel() if periodic else values.reshape(bonded.shape)[bonded]
    matrix = sparse.csr_array((values, columns, starts), shape=(n_sites, n_sites))
    matrix.sum_duplicates()
    if 2 in sides and not np.isfinite(matrix.data).all():
        raise ValueError(
            "coupling is so large that the two bonds of a side of 2 add up to infinity"
        )
    return matrix
