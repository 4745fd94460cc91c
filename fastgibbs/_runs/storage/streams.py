"""Opening files to read, replacing them atomically, and naming them in errors."""

import gzip
import lzma
import os
import secrets
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from fastgibbs._runs.storage.systems import (
    READER_SECONDS,
    WRITER_SECONDS,
    sync,
    sync_folder,
    when_free,
)

PathLike: TypeAlias = str | os.PathLike[str]

ZIP_MAGIC = b"PK\x03\x04"
_GZIP_MAGIC = b"\x1f\x8b"
_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(path: PathLike) -> Iterator[tuple[IO[bytes], bytes]]:
    """Open a file, gzipped or not, and yield it with its first bytes, which are still unread.

    Whatever is found wrong with its content becomes a ValueError that starts with the path.
    """
    with when_free(lambda: Path(path).expanduser().open("rb"), READER_SECONDS) as file:
        try:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file
            with stream:
                start = stream.peek(8)[:8]
                if not start:
                    raise ValueError("the file is empty")
                yield stream, start  # type: ignore[misc]
        except _DAMAGE as error:
            raise ValueError(
                f"{path}: the file is cut short or damaged ({error}); copy or save it again"
            ) from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of `path` once it is whole and on the disk."""
    target = Path(os.path.realpath(os.path.expanduser(path)))  # Write through a link.
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; give the name of a file")
    draft = target.with_name(f".fastgibbs-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists() and sys.platform != "win32":  # which cannot remove a read-only draft
                shutil.copymode(target, draft)
            yield file
            file.flush()
            sync(file.fileno())
        when_free(lambda: os.replace(draft, target), WRITER_SECONDS)
    except OSError as error:
        if error.errno is None:
            raise
        cause = error.strerror
        if isinstance(error, PermissionError) and sys.platform == "win32":
            cause = f"{cause} (if another program has the file open, close it there and try again)"
        raise OSError(error.errno, cause, os.fspath(path)) from None  # Not the draft's.
    finally:
        if os.path.exists(draft):
            when_free(draft.unlink, WRITER_SECONDS)
    sync_folder(target.parent)
