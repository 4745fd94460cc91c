"""Checked, read-only float64 copies of the arrays that a model is built from."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = Any  # an ndarray or a scipy.sparse.csr_array


def as_numbers(value: Any, name: str) -> np.ndarray:
    """Return `value` as an array of bools, integers or floats, without a needless copy."""
    if sparse.issparse(value):
        raise TypeError(f"{name} must be dense; pass {name}.toarray()")
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill them in or drop them")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular, with rows of one length") from error
    if array.dtype == object:
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{name} must be an array of numbers, with no text or missing values: {error}"
            ) from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, got dtype {array.dtype}")
    return array


def freeze(matrix: Matrix) -> Matrix:
    """Return a dense or CSR array that nobody else holds as a read-only one, without a copy.

    Kernels keep tables for each model, and would miss an edit. So these are views of read-only
    arrays, which `setflags(write=True)` cannot open again.
    """
    if sparse.issparse(matrix):
        parts = matrix.data, matrix.indices, matrix.indptr
        matrix.data, matrix.indices, matrix.indptr = map(freeze, parts)
        return matrix
    view = matrix.view()
    view.flags.writeable = view.base.flags.writeable = False
    return view


def own_matrix(value: Any, name: str, axes: str) -> np.ndarray:
    """Copy a dense matrix; `axes` describes its shape in an error."""
    matrix = as_numbers(value, name)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(
            f"{name} must be a matrix of shape {axes} with no empty axis, got shape {matrix.shape}"
        )
    return freeze(_finite(np.array(matrix, dtype=np.float64, order="C"), name))


def own_vector(value: Any, name: str, length: int) -> np.ndarray:
    """Copy one number for each unit. None stands for zeros, and a scalar for all units."""
    vector = as_numbers(0.0 if value is None else value, name)
    if vector.shape not in ((), (length,)):
        raise ValueError(
            f"{name} must have shape ({length},), one value for each unit, got {vector.shape}"
        )
    return freeze(_finite(np.full(length, vector, dtype=np.float64), name))


def own_symmetric(value: Any, name: str) -> Matrix:
    """Copy a dense or sparse matrix that must be symmetric with a zero diagonal."""
    is_sparse = sparse.issparse(value)
    matrix: Matrix = own_csr(value, name) if is_sparse else own_matrix(value, name, "(n, n)")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"{name} must be square, got shape {matrix.shape}; "
            "for weights between two layers use RBM"
        )
    diagonal = matrix.diagonal()
    if diagonal.any():
        i = np.flatnonzero(diagonal)[0]
        fix = f"{name}.setdiag(0)" if is_sparse else f"np.fill_diagonal({name}, 0)"
        raise ValueError(
            f"{name} must have a zero diagonal, but [{i}, {i}] is {diagonal[i]:g}; "
            f"clear it with {fix}, and put a unit's own term in the bias or field"
        )
    mirror = matrix.T.tocsr() if is_sparse else matrix.T
    differs = matrix != mirror
    if differs.sum():
        i, j = (axis[0] for axis in differs.nonzero())
        raise ValueError(
            f"{name} must be symmetric, but [{i}, {j}] is {matrix[i, j]} and [{j}, {i}] is "
            f"{matrix[j, i]}; pass {name} + {name}.T if each pair is listed once, "
            f"or ({name} + {name}.T) / 2 to average the two"
        )
    return freeze(_as_graph(matrix, mirror) if is_sparse else matrix)


def _finite(array: np.ndarray, name: str) -> np.ndarray:
    if not np.isfinite(array).all():
        raise ValueError(
            f"{name} must be finite, but holds NaN or infinity; replace those entries with numbers"
        )
    return array


def own_csr(value: Any, name: str) -> sparse.csr_array:
    """Copy a sparse matrix into canonical CSR form."""
    if value.ndim != 2 or 0 in value.shape:
        raise ValueError(f"{name} must be a square matrix, got shape {value.shape}")
    if value.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, got dtype {value.dtype}")
    copy = value.copy()
    if hasattr(copy, "check_format"):
        # SciPy builds compressed matrices without a look at their indices; kernels trust them.
        try:
            copy.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    matrix = sparse.csr_array(copy.astype(np.float64, copy=False))
    matrix.sum_duplicates()
    _finite(matrix.data, name)
    return matrix


def _as_graph(matrix: sparse.csr_array, mirror: sparse.csr_array) -> sparse.csr_array:
    """Store every edge in both directions and no loop. Only stored zeros can break that."""
    if not matrix.data.all():
        entries, mirrored = matrix.tocoo(), mirror.tocoo()
        rows = np.concatenate([entries.row, mirrored.row])
        columns = np.concatenate([entries.col, mirrored.col])
        values = np.concatenate([entries.data, np.zeros(mirrored.nnz)])
        edge = rows != columns
        matrix = sparse.csr_array((values[edge], (rows[edge], columns[edge])), shape=matrix.shape)
    index = index_type(max(matrix.nnz, matrix.shape[0]))
    matrix.indices = matrix.indices.astype(index, copy=False)
    matrix.indptr = matrix.indptr.astype(index, copy=False)
    return matrix


def index_type(largest: int) -> type:
    """Return the narrowest index type of SciPy's that holds `largest`."""
    return np.int32 if largest < 2**31 else np.int64


def product(rows: np.ndarray, matrix: Matrix) -> np.ndarray:
    """Return ``rows @ matrix`` without BLAS, whose rounding depends on its thread count."""
    return rows @ matrix if sparse.issparse(matrix) else sparse.csr_array(rows) @ matrix
