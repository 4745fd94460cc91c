"""MATLAB files of versions 5 to 7, through SciPy.

Such a file is a header and one element for each variable. An element is a type, a length and its
content; a variable's content is more elements: flags, shape, name and values. SciPy's reader
trusts the types and lengths, and a wrong one can crash it. So it is given one checked variable.
"""

import io
import itertools
import re
import struct
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np
from scipy import sparse

from fastgibbs._data.readers.arrays import Matrix, choose_key, read_with_scipy

_HEADER_BYTES = 128
_NAME_BYTES = 1024  # The flags, shape and name lie within so many bytes.
_VERSION_4 = re.compile(rb"[\0-\x34]\0\0\0|\0\0[\3\4]")  # It starts with a small type code.
_BYTE_ORDERS = {b"\0\1IM": "<", b"\1\0MI": ">"}
_INT32 = 5
_UINT32 = 6
_MATRIX = 14
_COMPRESSED = 15
_NUMBER_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13}
_SPARSE_CLASS = 5
_NUMBER_CLASSES = range(5, 16)
_COMPLEX_FLAG = 0x800


def is_matlab(start: bytes, stream: IO[bytes]) -> bool:
    """Tell whether a file is MATLAB's, and no text that starts with that word."""
    if _VERSION_4.match(start):
        return True
    header = stream.peek(_HEADER_BYTES)[:_HEADER_BYTES]  # type: ignore[attr-defined]
    return start.startswith(b"MATLAB ") and b"\0" in header


def read_matlab(stream: IO[bytes], key: str | None) -> Matrix:
    """Return the variable `key`, or the only one of numbers, as a dense or a sparse array."""
    import scipy.io

    header = stream.read(_HEADER_BYTES)
    if (order := _BYTE_ORDERS.get(header[-4:])) is None:
        raise ValueError(
            "this looks like a MATLAB file of version 4 or 7.3, or a damaged one; "
            "save it again with save(..., '-v7')"
        )
    variables = {}
    for kind, content in _elements(memoryview(stream.read()), order, padded=False):
        start = _inflated(content, _NAME_BYTES) if kind == _COMPRESSED else content
        if name := _name_of_numbers(start, order):
            variables[name] = kind, content
    if not variables:
        raise ValueError(
            "this MATLAB file holds no matrix of real numbers outside cells or structs"
        )
    key = choose_key(list(variables), key)
    kind, content = variables[key]
    content = _inflated(content) if kind == _COMPRESSED else content
    _check_variable(content, order)
    checked = io.BytesIO(
        b"".join([header, struct.pack(f"{order}II", _MATRIX, len(content)), content])
    )
    try:
        array = read_with_scipy(scipy.io.loadmat, checked)[key]
        if sparse.issparse(array):
            array = sparse.coo_array(array)  # This checks the rows.
    except (LookupError, OSError, OverflowError, TypeError, ValueError) as error:
        raise EOFError(error) from None
    if array.ndim > 2 and not array.shape[0] != array.shape[1] == array.shape[2]:
        raise ValueError(
            f"{key} has shape {array.shape}, and its examples may lie along the first axis or "
            "the last; reshape it to a matrix with one example in each row"
        )
    return array


def _elements(
    data: memoryview, order: str, padded: bool = True
) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and content of each element."""
    while data:
        if len(data) < 8:
            raise EOFError("it ends inside a tag")
        kind, length = struct.unpack_from(f"{order}II", data)
        if kind >> 16:  # Up to four bytes stand inside the tag.
            length, kind = divmod(kind, 1 << 16)
            start = 4
            end = 8
        else:
            start = 8
            end = 8 + length + (-length % 8 if padded else 0)
        if start + length > min(end, len(data)):
            raise EOFError(f"an element claims {length:,} bytes, which are not all there")
        yield kind, data[start : start + length]
        data = data[end:]


def _inflated(content: memoryview, limit: int = 0) -> memoryview:
    """Return the content of the element inside a compressed one, or its start."""
    whole = zlib.decompressobj().decompress(content, limit) if limit else zlib.decompress(content)
    return memoryview(whole)[8:]


def _name_of_numbers(variable: memoryview, order: str) -> str | None:
    """Return a variable's name if it holds real numbers, and not text, cells or objects."""
    parts = (content for _, content in _elements(variable, order))
    flags = _flags(variable, order)
    if flags & 0xFF not in _NUMBER_CLASSES or flags & _COMPLEX_FLAG:
        return None
    *_, name = (bytes(next(parts, b"")) for _ in range(3))
    return name.decode("latin1")


def _flags(variable: memoryview, order: str) -> int:
    if len(variable) < 16 or struct.unpack_from(f"{order}II", variable) != (_UINT32, 8):
        raise EOFError("a variable does not start with its flags")
    return struct.unpack_from(f"{order}I", variable, 8)[0]


def _check_variable(variable: memoryview, order: str) -> None:
    """After the name come the values; in a sparse matrix, their rows and columns come first."""
    arrays = list(itertools.islice(_elements(variable, order), 3, 7))
    is_sparse = _flags(variable, order) & 0xFF == _SPARSE_CLASS
    if len(arrays) != 1 + 2 * is_sparse or any(kind not in _NUMBER_TYPES for kind, _ in arrays):
        raise EOFError("a variable's parts are not those of a matrix of numbers")
    if is_sparse:
        kind, content = arrays[1]
        starts = np.frombuffer(content, f"{order}i4", count=len(content) // 4)
        if kind not in (_INT32, _UINT32) or (starts[1:] < starts[:-1]).any():
            raise EOFError("the columns of a sparse matrix are out of order")
