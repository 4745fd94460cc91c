"""`read_data`: training data from other people's files."""

import itertools
from collections.abc import Iterable
from typing import IO

import numpy as np

from fastgibbs._checks import check_count, check_number
from fastgibbs._readers.arff import is_arff, read_arff
from fastgibbs._readers.arrays import table_of_array
from fastgibbs._readers.levels import Columns, Table, convert
from fastgibbs._readers.libsvm import is_libsvm, read_libsvm
from fastgibbs._readers.matlab import is_matlab, read_matlab
from fastgibbs._readers.matrix_market import is_matrix_market, read_matrix_market
from fastgibbs._readers.npz import read_npz
from fastgibbs._readers.table import read_table
from fastgibbs._readers.text import read_lines, take_sample
from fastgibbs._storage.binary import NPY_MAGIC, is_idx, read_idx, read_npy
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
    """Read binary data from a text table or a file of arrays.

    The formats are text tables, ARFF, LIBSVM, MatrixMarket, .npy, .npz, MATLAB and MNIST's IDX.
    The content decides, not the suffix, and any of them may be gzipped. Tables may use commas,
    semicolons, tabs, bars or spaces, and numbers, TRUE/FALSE, T/F, yes/no or y/n. Arrays with
    more than two axes are taken as images, one to a row.

    Parameters
    ----------
    path : str or path-like
    scale : float, optional
        Divide by this to get probabilities, such as 255 for grey levels.
    threshold : float, optional
        Read values above this as 1, and the others as 0.
    key : str, optional
        Which array of a .npz or MATLAB file to read, if it holds several.
    header : bool, optional
        Whether a table's first row holds names. By default, rows without a value at the top
        are taken as titles and names, and a first row that could be either is refused.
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
    return _read(path, scale, threshold, key, header, skip_lines, drop_columns, False)[0]


def read_named_data(
    path: PathLike,
    *,
    scale: float | None = None,
    threshold: float | None = None,
    key: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    drop_columns: Iterable[int | str] | None = None,
) -> tuple[np.ndarray, list[str] | None]:
    """Read as `read_data` does, with NaN for missing cells, and return the columns' names too."""
    return _read(path, scale, threshold, key, header, skip_lines, drop_columns, True)


def _read(
    path: PathLike,
    scale: float | None,
    threshold: float | None,
    key: str | None,
    header: bool | None,
    skip_lines: int,
    drop_columns: Iterable[int | str] | None,
    allow_missing: bool,
) -> tuple[np.ndarray, list[str] | None]:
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
    columns = Columns(drop, any_level=scale is not None or threshold is not None)

    with reading(path) as (stream, start):
        names, blocks = _open_table(stream, start, key, header, skip_lines, columns)
        return convert(blocks, scale, threshold, allow_missing), names


def _check_columns(columns: Iterable[int | str]) -> tuple[int | str, ...]:
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        raise TypeError(f"drop_columns must be a list, such as [{columns!r}]")
    return tuple(
        column if isinstance(column, str) else check_count(column, "a column", minimum=-(2**62))
        for column in columns
    )


def _open_table(
    stream: IO[bytes],
    start: bytes,
    key: str | None,
    header: bool | None,
    skip_lines: int,
    columns: Columns,
) -> Table:
    """Choose the reader by the file's content."""
    if start.startswith(ZIP_MAGIC):
        array = read_npz(stream, key)
    elif is_matlab(start, stream):
        array = read_matlab(stream, key)
    elif key is not None:
        raise ValueError("this is not a .npz or MATLAB file, so give no key")
    elif start.startswith(NPY_MAGIC):
        array = read_npy(stream, records=True)
    elif is_idx(start):
        array = read_idx(stream)
    else:
        return _open_text(stream, header, skip_lines, columns)
    if header or skip_lines:
        raise ValueError("this is not a text table, so give neither header nor skip_lines")
    return table_of_array(array, columns)


def _open_text(stream: IO[bytes], header: bool | None, skip_lines: int, columns: Columns) -> Table:
    rest = (line for line in read_lines(stream, keep_tabs=True) if line[0] > skip_lines)
    first_lines = take_sample(rest, lambda line: line[1].lstrip()[:1] not in "#%")
    lines = itertools.chain(first_lines, rest)
    if is_arff(first_lines):
        return read_arff(lines, columns)
    if is_matrix_market(first_lines):
        read = read_matrix_market
    elif is_libsvm(first_lines):
        read = read_libsvm
    else:
        return read_table(lines, header, columns)
    if header:
        raise ValueError("this is a MatrixMarket or LIBSVM file, so give no header")
    return table_of_array(read(lines), columns)
