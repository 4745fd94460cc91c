"""Codes written as aligned sequences in FASTA."""

import gzip
import itertools
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._data.readers.alphabets import alphabet_in, alphabet_of_states, check_alphabet
from fastgibbs._data.table import Table
from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.units import Categories
from fastgibbs._runs.storage.streams import PathLike, replacing


def write_fasta(
    codes: ArrayLike,
    path: PathLike,
    *,
    alphabet: str | None = None,
    names: Sequence[object] | None = None,
) -> None:
    """Write rows of codes as aligned sequences in FASTA, one line for each.

    An earlier file is replaced only once the new one is whole.

    Parameters
    ----------
    codes : array_like or Table, shape (..., n_sites)
        Leading axes, such as a trace's chains and draws, are flattened.
    path : str or path-like
        If it ends in ``.gz``, the file is gzipped.
    alphabet : str, optional
        The letters in the order of their codes, or "protein", "rna" or "dna". By default a table
        keeps its own. For an array it is ``"-ACGU"`` if no code passes 4, and else
        ``"-ACDEFGHIKLMNPQRSTVWY"``. So give "protein" for short peptides, which may have only the
        first letters and would be written as RNA.
    names : sequence of str, optional
        One for each row; by default 1, 2, and so on. A line break or another control character
        in a name is written as a space.

    Examples
    --------
    >>> import pathlib, tempfile, fastgibbs as fg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "new.fasta")
    ...     fg.write_fasta([[11, 9, 0, 20]], path, names=["first"])
    ...     print(path.read_text())
    >first
    MK-Y
    """
    if alphabet is None and isinstance(codes, Table):
        alphabet = alphabet_in(codes._columns)
    table = as_numbers(codes, "codes")
    if not table.ndim or not table.size:
        raise ValueError(f"codes must have a row for each sequence, got shape {table.shape}")
    table = table.reshape(-1, table.shape[-1])
    alphabet = (
        alphabet_of_states(table.max() + 1.0) if alphabet is None else check_alphabet(alphabet)
    )
    if names is not None and (isinstance(names, str) or len(names) != len(table)):
        raise ValueError(f"names must be a list with one name for each of the {len(table)} rows")
    write_sequences(path, [table], alphabet, names)


def write_sequences(
    path: PathLike, blocks: Iterable[np.ndarray], alphabet: str, names: Iterable | None = None
) -> None:
    """Write blocks of (row, site) codes as `write_fasta` does."""
    letters = np.frombuffer(alphabet.encode(), np.uint8)
    titles = itertools.count(1) if names is None else map(_printable, names)
    with replacing(path) as file, ExitStack() as stack:
        if os.fspath(path).lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))  # type: ignore[arg-type]
        for block in blocks:
            coding = Categories(np.full(block.shape[1], len(letters)))
            for row in letters[coding.check(block, "codes")]:
                file.write(f">{next(titles)}\n".encode() + row.tobytes() + b"\n")


def _printable(name: object) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(name))
