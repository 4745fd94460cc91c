"""Files and stores under the documented rules of macOS and Windows, played on any system."""

import errno
import functools
import itertools
import os
import shutil
import stat
import struct
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import filelock  # noqa: F401  # It must be imported before another system is played.
import pytest
import zarr

import fastgibbs as fg
from fastgibbs._runs.storage import streams, systems
from fastgibbs._runs.storage.store_disk import writer_lock
from tests.run_helpers import EVERYTHING, assert_same_trace, small_rbm

OPTIONS = {"n_chains": 3, "burn_in": 2, "seed": 1, **EVERYTHING}
F_FULLFSYNC = 51
posix_only = pytest.mark.skipif(os.name != "posix", reason="opens a folder")


def pretend(monkeypatch, platform):
    for module in (streams, systems):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform=platform))


def macos(monkeypatch, fcntl):
    pretend(monkeypatch, "darwin")
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC=F_FULLFSYNC))


def fail(code, *_):
    raise OSError(code, os.strerror(code))


@posix_only
def test_macos_flushes_the_drive_before_the_rename_and_after_it(monkeypatch, tmp_path):
    path, flushes = tmp_path / "model.fg", []

    def fcntl(descriptor, command):
        flushes.append((command, stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    macos(monkeypatch, fcntl)
    fg.save(small_rbm(), path)
    assert flushes == [(F_FULLFSYNC, False, False), (F_FULLFSYNC, True, True)]


def test_macos_does_without_a_full_sync_but_reports_a_failed_one(monkeypatch, tmp_path):
    macos(monkeypatch, functools.partial(fail, errno.ENOTSUP))
    fg.save(small_rbm(), tmp_path / "model.fg")
    macos(monkeypatch, functools.partial(fail, errno.EIO))
    with pytest.raises(OSError, match=r"model\.fg"):
        fg.save(small_rbm(2, 2), tmp_path / "model.fg")
    assert fg.load(tmp_path / "model.fg").n_units == 13


def open_files():
    return [Path(file.path) for file in pytest.importorskip("psutil").Process().open_files()]


@pytest.fixture
def windows(monkeypatch):
    """No file that this process has open can be moved, replaced or removed, nor its folder."""
    pretend(monkeypatch, "win32")

    def unless_open(function, *paths, **options):
        if any(file.is_relative_to(path) for file in open_files() for path in paths):
            fail(errno.EACCES)
        return function(*paths, **options)

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, functools.partial(unless_open, getattr(os, name)))


@pytest.mark.usefixtures("windows")
def test_windows_waits_for_a_reader_to_close_the_checkpoint(tmp_path):
    fg.sample(small_rbm(), 2, store=tmp_path / "run", **OPTIONS)
    with (tmp_path / "run" / "records" / "checkpoint.zip").open("rb") as reader:
        threading.Timer(0.5, reader.close).start()
        trace = fg.sample(small_rbm(), 5, store=tmp_path / "run", **OPTIONS)
        assert reader.closed
    assert_same_trace(trace, fg.sample(small_rbm(), 5, **OPTIONS))


@pytest.mark.usefixtures("windows")
def test_windows_names_a_file_that_stays_open_and_keeps_it(monkeypatch, tmp_path):
    monkeypatch.setattr(streams, "WRITER_SECONDS", 0.02)
    fg.save(small_rbm(), path := tmp_path / "model.fg")
    with path.open("rb"), pytest.raises(PermissionError, match=r"has the file open.*model\.fg"):
        fg.save(small_rbm(2, 2), path)
    assert (os.listdir(tmp_path), fg.load(path).n_units) == (["model.fg"], 13)


def test_windows_refuses_every_first_try_to_read_or_move(monkeypatch, tmp_path):
    pretend(monkeypatch, "win32")
    expected = fg.sample(small_rbm(), 5, **OPTIONS)

    def refuse_first(owner, name, is_ours):
        function, refusals = getattr(owner, name), itertools.cycle([True, False])

        def call(*args, **options):
            if is_ours(*args) and next(refusals):
                fail(errno.EACCES)
            return function(*args, **options)

        monkeypatch.setattr(owner, name, call)

    for owner, name in (os, "rename"), (os, "replace"), (zarr.Array, "__getitem__"):
        refuse_first(owner, name, lambda *_: True)
    refuse_first(zarr, "open_array", lambda *_: True)
    for name in "open", "read_bytes":  # Zarr reads on threads of its own.
        refuse_first(Path, name, lambda path, *mode, name=name: (
            threading.current_thread() is threading.main_thread()
            and path.is_relative_to(tmp_path) and mode == ("rb",) * (name == "open")
        ))  # fmt: skip
    for n_draws in (2, 5):
        fg.sample(small_rbm(), n_draws, store=tmp_path / "run", **OPTIONS)
    assert_same_trace(fg.load(tmp_path / "run"), expected)


def test_elsewhere_missing_rights_are_not_waited_for(monkeypatch):
    pretend(monkeypatch, "linux")
    with pytest.raises(PermissionError):
        systems.when_free(functools.partial(fail, errno.EACCES), 1e6)


@posix_only
def test_the_lock_outlasts_a_backup_and_ends_with_its_holder(tmp_path):
    lock = functools.partial(writer_lock, tmp_path / "lock", tmp_path)
    for _ in range(2):
        with lock():
            shutil.copy(tmp_path / "lock", tmp_path / "backup")
            with pytest.raises(ValueError, match="another run is writing"), lock():
                pass


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux had this kind of lock")
def test_a_writer_of_an_earlier_release_keeps_others_out(tmp_path):
    import fcntl

    with (tmp_path / "lock").open("ab") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("h62x", fcntl.F_WRLCK))
        with (
            pytest.raises(ValueError, match="another run is writing"),
            writer_lock(tmp_path / "lock", tmp_path),
        ):
            pass


@pytest.mark.parametrize("name", [".DS_Store", "desktop.ini"])
def test_a_folder_that_a_file_manager_has_shown_is_still_empty(tmp_path, name):
    (tmp_path / name).touch()
    assert fg.sample(small_rbm(), 2, store=tmp_path, **OPTIONS).n_draws == 2
