"""NumPy's zips of arrays."""

from typing import IO

import numpy as np

from fastgibbs._data.readers.arrays import choose_key
from fastgibbs._runs.storage.archive import DESCRIPTION
from fastgibbs._runs.storage.binary import open_zip, read_member


def read_npz(stream: IO[bytes], key: str | None) -> np.ndarray:
    """Return the array `key`, or the only one."""
    with open_zip(stream) as archive:
        members = archive.namelist()
        keys = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]
        if DESCRIPTION in members:
            raise ValueError("this file holds a model or chains, not data")
        if not keys:
            raise ValueError("this is a workbook or a zip without arrays; save the table as CSV")
        if {"data", "format", "shape"} <= set(keys):
            raise ValueError("this is a sparse matrix; read it with scipy.sparse.load_npz")
        return read_member(archive, choose_key(keys, key), records=True)
