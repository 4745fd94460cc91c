"""Dense, sparse and record arrays as tables."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeAlias

import numpy as np
import scipy.sparse

from fastgibbs._data.readers.cells import MissingMarks
from fastgibbs._data.readers.ids import IdFinder, id_error
from fastgibbs._data.readers.levels import BLOCK_CELLS, Block, table_of_numbers
from fastgibbs._data.readers.options import ReadOptions
from fastgibbs._data.table import Table

Matrix: TypeAlias = Any  # a NumPy array or a SciPy sparse array

# The zeros of a sparse matrix take memory that no byte of its file accounts for.
_SPARE_CELLS = 100_000_000
_CELLS_PER_ENTRY = 1000
_SPARE_LENGTH = 1_000_000


def check_sparse_size(n_rows: int, width: int, n_entries: int) -> None:
    """Refuse a shape that is out of all proportion to the entries that a file holds."""
    if (
        n_rows * width > _SPARE_CELLS + _CELLS_PER_ENTRY * n_entries
        or max(n_rows, width) > _SPARE_LENGTH + n_entries
    ):
        raise ValueError(
            f"the file claims {n_rows:,} rows of {width:,} columns for {n_entries:,} entries, "
            f"which as an array would take {n_rows * width:,} bytes; correct the size, or read "
            "it as a sparse matrix with SciPy or scikit-learn, and pass that to fit"
        )


def read_with_scipy(read: Callable[..., Any], stream: IO[bytes]) -> Any:
    """Call a reader of `scipy.io`. Old ones lack `spmatrix`; from 1.18 they warn without it."""
    has_keyword = "spmatrix" in inspect.signature(read).parameters
    return read(stream, spmatrix=False) if has_keyword else read(stream)


def choose_key(keys: list[str], key: str | None) -> str:
    """Return the name of the array to read, among those of a file."""
    if key is None and len(keys) == 1:
        return keys[0]
    if key is None or key not in keys:
        raise ValueError(f"choose one of its arrays {keys[:20]}, as in key={keys[0]!r}")
    return key


def table_of_array(array: Matrix, options: ReadOptions) -> Table:
    """Return the table whose rows lie along the first axis."""
    names = list(array.dtype.names or ())
    if scipy.sparse.issparse(array):
        check_sparse_size(array.shape[0], array.shape[1], array.nnz)
        array = scipy.sparse.csr_array(array)
    elif names and array.ndim == 1:
        array = np.column_stack([array[name] for name in names])
    if array.ndim < 2 or 0 in array.shape or array.dtype.names:
        raise ValueError(
            f"the array has shape {array.shape}, and data needs rows and columns; "
            "labels and other single vectors are not data"
        )
    width = math.prod(array.shape[1:])
    kept = np.flatnonzero(options.kept_columns(width, names))
    kept_names = [names[column] for column in kept] if names else None
    ids = IdFinder(kept_names, options) if kept_names else None

    def place(first: int, row: int, index: int) -> str:
        name = f" ({kept_names[index]!r})" if kept_names else ""
        return f"the value at [{first + row}, {kept[index]}]{name}"

    def blocks() -> Iterator[Block]:
        n_rows = max(1, BLOCK_CELLS // width)
        for first in range(0, array.shape[0], n_rows):
            rows = array[first : first + n_rows]
            rows = rows.toarray() if scipy.sparse.issparse(rows) else rows.reshape(-1, width)
            values = _as_floats(rows.take(kept, axis=1), options.missing)
            if ids and (index := ids.find(values)) is not None:
                raise id_error(place(first, 0, index), kept[index], options)
            yield Block(values, functools.partial(place, first))

    return table_of_numbers(blocks(), kept_names, options)


def _as_floats(rows: np.ndarray, missing: MissingMarks) -> np.ndarray:
    """Return the rows as float64, with NaN for the marks of no answer."""
    with np.errstate(invalid="ignore", over="ignore"):  # A signalling NaN is missing too.
        values = rows.astype(np.float64)
        if missing.numbers:
            # In float32, the mark -9.9 is the number nearest to it.
            marks = np.array([*missing.numbers], rows.dtype if rows.dtype.kind == "f" else float)
            values[np.isin(values, marks)] = np.nan
    return values
