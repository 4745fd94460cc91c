"""`read_data`: training data from other people's files."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from fastgibbs._checks import check_count, check_number
from fastgibbs._data.readers.alphabets import check_alphabet
from fastgibbs._data.readers.arff import is_arff, read_arff, read_labelled_arff
from fastgibbs._data.readers.arrays import table_of_array
from fastgibbs._data.readers.fasta import is_alignment, read_alignment
from fastgibbs._data.readers.labelled import read_labelled
from fastgibbs._data.readers.levels import Columns, Table, convert, convert_codes, numbers_of
from fastgibbs._data.readers.libsvm import is_libsvm, read_libsvm
from fastgibbs._data.readers.matlab import is_matlab, read_matlab
from fastgibbs._data.readers.matrix_market import is_matrix_market, read_matrix_market
from fastgibbs._data.readers.npz import read_npz
from fastgibbs._data.readers.table import read_table
from fastgibbs._data.readers.text import Line, read_lines, refuse_options, take_sample
from fastgibbs._models.categories import encode_categories
from fastgibbs._runs.storage.binary import NPY_MAGIC, is_idx, read_idx, read_npy
from fastgibbs._runs.storage.streams import ZIP_MAGIC, PathLike, reading


def read_data(
    path: PathLike,
    *,
    scale: float | None = None,
    threshold: float | None = None,
    key: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    drop_columns: Iterable[int | str] | None = None,
    categorical: bool = False,
    n_states: int | Sequence[int] | np.ndarray | None = None,
    alphabet: str | None = None,
    return_categories: bool = False,
) -> Any:
    """Read data from a text table, a file of arrays or an alignment of sequences.

    The formats are text tables, ARFF, LIBSVM, MatrixMarket, .npy, .npz, MATLAB, MNIST's IDX,
    FASTA, A2M, A3M and Stockholm. The content decides, not the suffix, and any may be gzipped.
    Tables may use commas, semicolons, tabs, bars or spaces, and numbers, TRUE/FALSE, T/F, yes/no
    or y/n. Arrays with more than two axes are taken as images, one to a row.

    An alignment gives codes, without the insertions that A2M and A3M mark by lower case and dots.
    Letters outside the alphabet, such as X, become gaps, and T and U are one base. HH-suite's
    records of secondary structure and its consensus are left out.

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
    categorical : bool, default False
        Take each different value of a column, text or number, as a category, and return codes:
        in sorted order, or in the order that an ARFF file declares. Two files get the same codes
        only if they have the same ones. A first row is taken as names if none of its cells
        occurs below it. Empty cells are refused; NA is a category, with a warning. So are labels
        that differ only in case, such as "tea" and "Tea".
    n_states : int or sequence of int, optional
        The table holds codes from 0 already, of so many states: one number, or one a column.
    alphabet : str, optional
        An alignment's letters in the order of their codes, or "protein", "rna" or "dna". By
        default it is ``"-ACGU"`` if nine letters in ten are bases, and else
        ``"-ACDEFGHIKLMNPQRSTVWY"``.
    return_categories : bool, default False
        Whether to return what the codes stand for too.

    Returns
    -------
    data : ndarray, (row, column)
        int8 for 0/1 or -1/+1 data and for codes (int16 beyond 128 states), float32 if there are
        probabilities.
    categories : list of lists, or None
        Only with `return_categories`: code k of column i stands for ``categories[i][k]``. None
        for binary data.

    Raises
    ------
    ValueError
        For a missing cell, a ragged row, an index column, values out of range, sequences of
        unequal length or a damaged file. The message names the place and the fix.

    Examples
    --------
    >>> import pathlib, tempfile, fastgibbs as fg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "answers.csv")
    ...     _ = path.write_text("id;tea;milk\\n1;TRUE;FALSE\\n2;TRUE;TRUE\\n")
    ...     fg.read_data(path, drop_columns=["id"])
    array([[1, 0],
           [1, 1]], dtype=int8)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "orders.csv")
    ...     _ = path.write_text("drink,size\\ntea,small\\nmilk,large\\ntea,large\\n")
    ...     codes, categories = fg.read_data(path, categorical=True, return_categories=True)
    >>> codes.tolist(), categories
    ([[1, 1], [0, 0], [1, 0]], [['milk', 'tea'], ['large', 'small']])
    """
    found = read_contents(
        path, scale=scale, threshold=threshold, key=key, header=header, skip_lines=skip_lines,
        drop_columns=drop_columns, categorical=categorical, n_states=n_states, alphabet=alphabet,
    )  # fmt: skip
    return (found.values, found.labels) if return_categories else found.values


class Contents(NamedTuple):
    """All that a file of data holds."""

    values: np.ndarray
    labels: list[list[Any]] | None  # If the values are codes, what each column's stand for.
    names: list[str] | None  # of the columns
    is_alignment: bool = False

    @property
    def n_states(self) -> list[int] | None:
        return None if self.labels is None else [len(labels) for labels in self.labels]


def read_contents(
    path: PathLike,
    *,
    scale: float | None = None,
    threshold: float | None = None,
    key: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    drop_columns: Iterable[int | str] | None = None,
    categorical: bool = False,
    n_states: int | Sequence[int] | np.ndarray | None = None,
    alphabet: str | None = None,
    allow_missing: bool = False,
    alignment_only: bool = False,
) -> Contents:
    """Read as `read_data` does. With `allow_missing`, a table of numbers may have NaN."""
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
    levels = {"scale": scale, "threshold": threshold, "n_states": n_states}
    if categorical:
        refuse_options("categorical=True", **levels)
    elif n_states is not None:
        refuse_options("a table of codes", scale=scale, threshold=threshold)
    columns = Columns(drop, categorical or any(level is not None for level in levels.values()))
    alphabet = None if alphabet is None else check_alphabet(alphabet)

    with reading(path) as (stream, start):
        array = _read_array(stream, start, key)
        first_lines, lines = ([], iter(())) if array is not None else _lines(stream, skip_lines)
        if is_alignment(first_lines):
            refuse_options("an alignment", scale=scale, threshold=threshold, header=header)
            found = read_alignment(lines, alphabet, drop or (), n_states)
            return Contents(*found, is_alignment=True)
        if alignment_only:
            raise ValueError(
                "this is no FASTA, A2M or A3M file, which starts with a line '>name', "
                "and no Stockholm file"
            )
        refuse_options("a file that does not start with a line '>name'", alphabet=alphabet)
        if categorical and is_arff(first_lines):
            return Contents(*read_labelled_arff(lines, columns))
        if categorical and array is None and not _is_sparse(first_lines):
            return Contents(*read_labelled(lines, header, columns))
        if array is None:
            names, blocks = _open_text(first_lines, lines, header, columns)
        elif header or skip_lines:
            raise ValueError("this is not a text table, so give neither header nor skip_lines")
        else:
            names, blocks = table_of_array(array, columns)
        if categorical:
            found = encode_categories(np.concatenate([numbers_of(block) for block in blocks]))
            return Contents(found.codes, found.labels, names)
        if n_states is not None:
            return Contents(*convert_codes(blocks, n_states, allow_missing), names)
        return Contents(convert(blocks, scale, threshold, allow_missing), None, names)


def _check_columns(columns: Iterable[int | str]) -> tuple[int | str, ...]:
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        raise TypeError(f"drop_columns must be a list, such as [{columns!r}]")
    return tuple(
        column if isinstance(column, str) else check_count(column, "a column", minimum=-(2**62))
        for column in columns
    )


def _read_array(stream: IO[bytes], start: bytes, key: str | None) -> Any:
    """Choose the reader by the file's content. Return None for text."""
    if start.startswith(ZIP_MAGIC):
        return read_npz(stream, key)
    if is_matlab(start, stream):
        return read_matlab(stream, key)
    if key is not None:
        raise ValueError("this is not a .npz or MATLAB file, so give no key")
    if start.startswith(NPY_MAGIC):
        return read_npy(stream, records=True)
    return read_idx(stream) if is_idx(start) else None


def _lines(stream: IO[bytes], skip_lines: int) -> tuple[list[Line], Iterator[Line]]:
    """Return the first lines, by which to tell the format, and all lines."""
    rest = (line for line in read_lines(stream, keep_tabs=True) if line[0] > skip_lines)
    first_lines = take_sample(rest, lambda line: line[1].lstrip()[:1] not in "#%;")
    return first_lines, itertools.chain(first_lines, rest)


def _is_sparse(first_lines: list[Line]) -> bool:
    return is_matrix_market(first_lines) or is_libsvm(first_lines)


def _open_text(
    first_lines: list[Line], lines: Iterator[Line], header: bool | None, columns: Columns
) -> Table:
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
