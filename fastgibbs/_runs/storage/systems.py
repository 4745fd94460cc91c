"""Where the file systems of Linux, macOS and Windows differ: syncing, and files in use."""

import errno
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# What Finder and Explorer put into a folder that they have shown.
FOLDER_SETTINGS = frozenset({".DS_Store", "desktop.ini", "Thumbs.db"})
# A writer outwaits a virus scanner or a backup. A reader has only a rename to wait for.
WRITER_SECONDS = 10.0
READER_SECONDS = 0.5
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


def sync(descriptor: int) -> None:
    """Return once a file is on the disk. On macOS, `fsync` leaves it in the drive's cache."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # as on a network share
                raise


def sync_folder(folder: Path) -> None:
    """Make a rename last through a power cut, where the system can."""
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def when_free(action: Callable[[], T], seconds: float) -> T:
    """Return `action()`. On Windows, try again for some seconds while a file of it is in use.

    There an open file cannot be replaced or removed, nor its folder renamed, and a file cannot be
    opened while it is being replaced. The error is the same as for missing rights.
    """
    deadline = time.monotonic() + seconds
    pause = 0.001
    while True:
        try:
            return action()
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() >= deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 0.05)


def read_file(path: Path) -> bytes:
    """Return the content of a file that another process may be replacing."""
    return when_free(path.read_bytes, READER_SECONDS)
