"""What a store needs of the file system: writes that survive a crash, and one writer at a time."""

import errno
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fastgibbs._runs.storage.streams import replacing
from fastgibbs._runs.storage.systems import read_file, sync_folder

DRAFTS = ".fastgibbs-*.tmp"  # what `replacing` leaves behind if it is killed

_LOCK_SECONDS = 0.25  # how long a child that has just been forked may take to let go

_lock_files: set[IO[bytes]] = set()
_no_fork = threading.RLock()  # held while a lock file is open but not in that set


def _close_inherited_locks() -> None:
    while _lock_files:
        _lock_files.pop().close()
    _no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_no_fork.acquire,
        after_in_parent=_no_fork.release,
        after_in_child=_close_inherited_locks,
    )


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


def update_json(path: Path, content: Any) -> None:
    """Write a JSON file durably, unless it has that content already."""
    with suppress(FileNotFoundError, ValueError):
        if json.loads(read_file(path)) == content:
            return
    with durable_file(path) as file:
        file.write(json.dumps(content, indent=2).encode())


def _has_record_lock(file: IO[bytes]) -> bool:
    """Tell whether a writer of version 0.2 or earlier is at work. Linux hides it from `flock`."""
    if sys.platform != "linux":
        return False
    try:
        os.lockf(file.fileno(), os.F_TEST, 0)
    except (BlockingIOError, PermissionError):
        return True
    return False


@contextmanager
def writer_lock(path: Path, store: Path) -> Iterator[None]:
    """Hold the file `path` locked, or raise if another writer of `store` does.

    The lock belongs to the open file. A POSIX record lock would belong to the process, which loses
    it on closing any handle of the file, as a backup does. Forked children close their copies, so
    that the lock ends with its process although the workers of a killed run live on.
    """
    import filelock

    with _no_fork:
        file = path.open("ab", buffering=0)
        _lock_files.add(file)
    try:
        deadline = time.monotonic() + _LOCK_SECONDS
        while _has_record_lock(file) or not filelock.lock_descriptor(file.fileno(), blocking=False):
            if time.monotonic() > deadline:
                raise ValueError(
                    f"another run is writing to the store {store}: wait for it, stop it, or choose "
                    "another path. fastgibbs.load can read a store while it is being written"
                )
            time.sleep(0.01)
        try:
            yield
        finally:
            if not file.closed:  # A child that was forked outside Python still has a copy.
                filelock.unlock_descriptor(file.fileno())
    finally:
        with _no_fork:
            _lock_files.discard(file)
            file.close()
