"""SIGTERM, with which a scheduler ends a job: first keep the work, then end as the signal says."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_ECHO_SECONDS = 1.0  # `timeout` signals a process and then its group, which is one request


class _Handler:
    def __init__(self, stop: Callable[[], None]) -> None:
        self.received_at: float | None = None
        self._stop = stop

    def __call__(self, *_: object) -> None:
        if self.received_at is None:
            self.received_at = time.monotonic()
            self._stop()
        elif time.monotonic() - self.received_at > _ECHO_SECONDS:
            _end_process()


@contextmanager
def delayed_sigterm(stop: Callable[[], None]) -> Iterator[None]:
    """Answer SIGTERM by calling `stop`, and let the signal end the process after the block.

    Nothing changes in another thread, or if the program or an outer block handles the signal.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    handler = _Handler(stop)
    try:
        signal.signal(signal.SIGTERM, handler)
        yield
    finally:
        try:
            _remove_handler()
        finally:
            if handler.received_at is not None:
                _end_process()


def _remove_handler() -> None:
    if isinstance(signal.getsignal(signal.SIGTERM), _Handler):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _end_process() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # It may be closed, missing, or in the middle of a write.
            stream.flush()
    signal.raise_signal(signal.SIGTERM)


if hasattr(os, "register_at_fork"):  # A pool's workers have no work of their own to keep.
    os.register_at_fork(after_in_child=_remove_handler)
