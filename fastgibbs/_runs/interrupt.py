"""Ctrl-C that loses nothing: the signal waits until the driver has a whole state in hand."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


class Interrupted(KeyboardInterrupt):
    """Raised on Ctrl-C by the calls that sample, search or train, after any last checkpoint.

    Attributes
    ----------
    result
        What the call would have returned, up to the interrupt.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> try:
    ...     trace = fg.sample(fg.RBM([[1.0]]), 100)
    ... except fg.Interrupted as stop:
    ...     trace = stop.result
    """

    def __init__(self, result: Any, message: str = "the work so far is in .result") -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result, str(self))


@dataclass
class Stop:
    """Whether Ctrl-C has been pressed."""

    requested: bool = False


@contextmanager
def deferred_interrupt() -> Iterator[Stop]:
    """Turn the first Ctrl-C into `stop.requested`; a second one raises at once.

    The caller looks at the flag between slices of work, and once more after the block.
    Outside the main thread, or where the program has its own handler, nothing changes.
    """
    stop = Stop()
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield stop
        return

    def request(*_: object) -> None:
        if stop.requested:
            raise KeyboardInterrupt
        stop.requested = True

    signal.signal(signal.SIGINT, request)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
