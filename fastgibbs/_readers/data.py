"""`read_data`: training data from other people's files."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from fastgibbs._checks import check_count, check_number
from fastgibbs._readers.levels import BLOCK_CELLS, Block, convert, kept_columns
from fastgibbs._readers.table import read_table
from fastgibbs._storage.archive import DESCRIPTION
from fastgibbs._storage.binary import NPY_MAGIC, is_idx, open_zip, read_idx, read_member, read_npy
from fastgibbs._storage.streams import ZIP_MAGIC, PathLike, reading


def read_data(
    path: PathLike,
    *,
    scale: float | None = None,
    threshold: float | None = None,
    key: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    drop_columns: Iterable[int | str] | None = None,
) -> np.ndarray:
    """Read binary data from a text table, a .npy or .npz file, or MNIST's IDX format.

    The content decides the format, not the suffix, and any of them may be gzipped. Tables may
    use commas, semicolons, tabs, bars or spaces, and numbers, TRUE/FALSE or yes/no. Arrays with
    more than two axes are taken as images, one to a row.

    Parameters
    ----------
    path : str or path-like
    scale : float, optional
        Divide by this to get probabilities, such as 255 for grey levels.
    threshold : float, optional
        Read values above this as 1, and the others as 0.
    key : str, optional
        Which array of a .npz file to read, if it holds several.
    header : bool, optional
        Whether a table's first row holds names. By default, rows without a number at the top
        are taken as titles and names, and so is a first row of 0, 1, 2, ...
    skip_lines : int
        Pass over this many lines at the top of a table.
    drop_columns : list of int or str, optional
        Columns to leave out, by position (from 0) or by name. A table's column that looks like
        an index or labels is refused, unless it is dropped or this is an empty list.

    Returns
    -------
    ndarray, (row, column)
        int8 for 0/1 or -1/+1 data, float32 if there are probabilities.

    Raises
    ------
    ValueError
        For a missing cell, a ragged row, an index column, values out of range or a damaged
        file. The message names the place and the fix.

    Examples
    --------
    >>> import pathlib, tempfile, fastgibbs as fg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "answers.csv")
    ...     _ = path.write_text("id;tea;milk\\n1;TRUE;FALSE\\n2;TRUE;TRUE\\n")
    ...     fg.read_data(path, drop_columns=["id"])
    array([[1, 0],
           [1, 1]], dtype=int8)
    """
    if scale is not None and threshold is not None:
        raise ValueError("give a scale or a threshold, not both")
    if scale is not None and (scale := check_number(scale, "scale")) <= 0:
        raise ValueError(f"scale must be positive, got {scale:g}")
    if threshold is not None:
        threshold = check_number(threshold, "threshold")
    if header is not None and not isinstance(header, bool):
        raise TypeError(f"header must be True, False or None, got {header!r}")
    skip_lines = check_count(skip_lines, "skip_lines", minimum=0)
    drop = None if drop_columns is None else _check_columns(drop_columns)

    with reading(path) as (stream, start):
        if key is not None and not start.startswith(ZIP_MAGIC):
            raise ValueError("this is not a .npz file, so give no key")
        array = _read_array(stream, start, key)
        if array is None:
            any_level = scale is not None or threshold is not None
            blocks = read_table(
                stream, header=header, skip_lines=skip_lines, drop=drop, any_level=any_level
            )
        elif header or skip_lines:
            raise ValueError("this is not a text table, so give neither header nor skip_lines")
        else:
            blocks = _array_blocks(array, drop or ())
        return convert(blocks, scale, threshold)


def _check_columns(columns: Iterable[int | str]) -> tuple[int | str, ...]:
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        raise TypeError(f"drop_columns must be a list, such as [{columns!r}]")
    return tuple(
        column if isinstance(column, str) else check_count(column, "a column", minimum=-(2**62))
        for column in columns
    )


def _read_array(stream: IO[bytes], start: bytes, key: str | None) -> np.ndarray | None:
    """Return the array in a binary file, or None for any other file."""
    if start.startswith(NPY_MAGIC):
        return read_npy(stream)
    if is_idx(start):
        return read_idx(stream)
    if not start.startswith(ZIP_MAGIC):
        return None
    with open_zip(stream) as archive:
        members = archive.namelist()
        keys = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]
        if DESCRIPTION in members:
            raise ValueError("this file holds a model or chains, not data")
        if not keys:
            raise ValueError("this is a workbook or a zip without arrays; save the table as CSV")
        if {"data", "format", "shape"} <= set(keys):
            raise ValueError("this is a sparse matrix; read it with scipy.sparse.load_npz")
        if key is None and len(keys) == 1:
            key = keys[0]
        if key is None or key not in keys:
            raise ValueError(f"choose one of its arrays {keys[:20]}, as in key={keys[0]!r}")
        return read_member(archive, key)


def _array_blocks(array: np.ndarray, drop: tuple[int | str, ...]) -> Iterator[Block]:
    if array.ndim < 2 or array.size == 0:
        raise ValueError(
            f"the array has shape {array.shape}, and data needs rows and columns; "
            "labels and other single vectors are not data"
        )
    width = math.prod(array.shape[1:])
    columns = np.flatnonzero(kept_columns(width, [], drop))

    def place(first: int, row: int, index: int) -> str:
        return f"the value at [{first + row}, {columns[index]}]"

    n_rows = max(1, BLOCK_CELLS // width)
    for first in range(0, len(array), n_rows):
        rows = array[first : first + n_rows].reshape(-1, width)
        yield Block(rows.take(columns, axis=1), functools.partial(place, first))
