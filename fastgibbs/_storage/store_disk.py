"""What a store needs of the file system: writes that survive a crash, and one writer at a time."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fastgibbs._storage.streams import replacing, sync_folder

DRAFTS = ".fastgibbs-*.tmp"  # what `replacing` leaves behind if it is killed

# A POSIX record lock belongs to the process, so it does not keep out a second thread.
_held: dict[tuple[int, Path], object] = {}


@contextmanager
def durable_file(path: Path) -> Iterator[IO[bytes]]:
    """Replace `path` in one step, and return only once the new content is on the disk."""
    try:
        if not path.parent.is_dir():
            path.parent.mkdir()
            sync_folder(path.parent.parent)
        with replacing(path) as file:
            yield file
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"the disk is full ({error.strerror}) at {path}. The last checkpoint is intact: "
            "free some space or move the store, then repeat the call to resume",
        ) from None


@contextmanager
def writer_lock(path: Path, store: Path) -> Iterator[None]:
    """Hold the file `path` locked, or raise if another writer of `store` does.

    The system drops the lock when its process dies. Unlike `flock`, `lockf` is not inherited by
    forked children, so the orphaned workers of a killed run do not keep its store locked.
    """
    busy = ValueError(
        f"another run is writing to the store {store}: wait for it, stop it, or choose "
        "another path. fastgibbs.load can read a store while it is being written"
    )
    key, token = (os.getpid(), path.resolve()), object()
    if _held.setdefault(key, token) is not token:
        raise busy
    try:
        with path.open("ab") as file:
            try:
                if sys.platform == "win32":
                    import msvcrt

                    msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                else:
                    import fcntl

                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise busy from None
            yield
    finally:
        del _held[key]
