"""Arrays in binary files (.npy, zips of .npy, IDX), read without trusting the sizes they claim."""

import io
import math
import struct
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.lib import format as npy

NPY_MAGIC = npy.MAGIC_PREFIX
_CHUNK_BYTES = 1 << 22
_MAX_HEADER_BYTES = 1 << 16
_NPY_VERSIONS = {(1, 0): (2, "latin1"), (2, 0): (4, "latin1"), (3, 0): (4, "utf8")}
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_npy(stream: IO[bytes], size: int | None = None, *, records: bool = False) -> np.ndarray:
    """Read one array of numbers in NumPy's format from a stream of `size` bytes, if known.

    With `records`, it may have named fields that each hold one number.
    """
    try:
        shape, fortran_order, dtype = _read_npy_header(stream)
    except (LookupError, RecursionError, SyntaxError, TypeError, ValueError, tokenize.TokenError):
        raise ValueError("the header of an array is damaged, or not that of numbers") from None
    fields = [dtype[name] for name in dtype.names] if records and dtype.names else [dtype]
    if any(field.kind not in "biuf" for field in fields):
        raise ValueError(
            f"the array holds {dtype} values, not plain numbers; save it with a numeric dtype"
        )
    flat = _read_values(stream, shape, dtype, size)
    return flat.reshape(shape, order="F" if fortran_order else "C")


def _read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The versions differ in the bytes of the header's length, and in its encoding."""
    n_bytes, encoding = _NPY_VERSIONS[npy.read_magic(stream)]
    length = int.from_bytes(stream.read(n_bytes), "little")
    header = stream.read(min(length, _MAX_HEADER_BYTES))
    if len(header) < length:
        raise ValueError("the header is too long")
    header = header.decode(encoding).encode("ascii", "backslashreplace")
    as_version_2 = io.BytesIO(struct.pack("<I", len(header)) + header)
    return npy.read_array_header_2_0(as_version_2, max_header_size=_MAX_HEADER_BYTES)


def is_idx(start: bytes) -> bool:
    """Tell whether a file that starts so is in MNIST's format."""
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES


def read_idx(stream: IO[bytes]) -> np.ndarray:
    """Read an IDX file: two zeros, a type, a number of axes, their lengths, and the values."""
    _, _, code, n_axes = stream.read(4)
    lengths = stream.read(4 * n_axes)
    if len(lengths) < 4 * n_axes:
        raise EOFError("it ends inside its header")
    shape = struct.unpack(f">{n_axes}I", lengths)
    return _read_values(stream, shape, np.dtype(_IDX_TYPES[code]), None).reshape(shape)


@contextmanager
def open_zip(stream: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """Open a zip, and report the many ways in which zipfile meets damage as one."""
    try:
        with zipfile.ZipFile(stream) as archive:
            yield archive
    except (RuntimeError, OSError, OverflowError, UnicodeDecodeError) as error:
        raise zipfile.BadZipFile(str(error)) from None


def read_member(archive: zipfile.ZipFile, name: str, *, records: bool = False) -> np.ndarray:
    """Read the array `name` from a zip of .npy files, and check its checksum."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as stream:
        return read_npy(stream, member.file_size, records=records)


def _read_values(
    stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, size: int | None
) -> np.ndarray:
    """Read the rest of a stream. Memory grows with the bytes that come, not with the claim."""
    n_bytes = math.prod(shape) * dtype.itemsize
    too_short = EOFError(f"its header claims an array of shape {shape}, which is not all there")
    if min(shape, default=0) < 0 or (size is not None and n_bytes > size):
        raise too_short
    content = bytearray()
    while len(content) < n_bytes:
        chunk = stream.read(min(_CHUNK_BYTES, n_bytes - len(content)))
        if not chunk:
            raise too_short
        content += chunk
    if stream.read(1):
        raise ValueError(f"more data follows the array of shape {shape} that the header declares")
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="), copy=False)
