"""Ctrl-C while the `fastgibbs` command is still importing. A library's user is left alone.

The package imports this first, since both ways to start the command import the package first.
"""

import os
import signal
import sys


def _leave(*_: object) -> None:
    os.write(2, b"fastgibbs: interrupted\n")
    os._exit(130)


def _is_command() -> bool:
    if sys.argv[:1] == ["-m"]:  # Python is still looking for the module that follows
        return sys.orig_argv[-len(sys.argv)] in ("fastgibbs", "-mfastgibbs")
    return os.path.basename("".join(sys.argv[:1])) in ("fastgibbs", "fastgibbs.exe")


def imports_done() -> None:
    """Let Ctrl-C raise KeyboardInterrupt again."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


if _is_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _leave)
