"""One line on a terminal that explains a long wait for the compiler."""

import functools
import sys
import threading
import time
from typing import Any

from fastgibbs._kernels.base.internals import CompileListener, listening

SILENT_SECONDS = 1.0
_CACHED = "This happens once: they are kept on disk."
_UNCACHED = "To have this happen only once, set NUMBA_CACHE_DIR to a writable folder."


class _Notice(CompileListener):
    """Adds up the time that this process spends compiling. Reading the cache does not count."""

    def __init__(self) -> None:
        self.advice = _CACHED
        self.was_given = False
        self._depth = 0
        self._seconds = 0.0

    def on_start(self, _: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._began = time.monotonic()
            self._timer = threading.Timer(SILENT_SECONDS - self._seconds, self._give)
            self._timer.start()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._timer.cancel()
            self._timer.join()
            self._seconds += time.monotonic() - self._began

    def _give(self) -> None:
        if not self.was_given:
            self.was_given = True
            message = f"fastgibbs is compiling kernels for this CPU. {self.advice}"
            print(message, file=sys.stderr, flush=True)


_notice = _Notice()


def is_watched() -> bool:
    """Tell whether someone sees stderr as it is written: in a terminal or a notebook."""
    isatty = getattr(sys.stderr, "isatty", None)
    return "ipykernel" in sys.modules or (isatty is not None and isatty())


def announce_compiling(dispatcher: Any, is_cached: bool) -> None:
    """Have a kernel count towards the notice. Numba is listened to only while it compiles that."""
    compile_silently = dispatcher.compile

    @functools.wraps(compile_silently)
    def compile_aloud(signature: Any) -> Any:
        if _notice.was_given or not is_watched():
            return compile_silently(signature)
        with listening(_notice):
            _notice.advice = _CACHED if is_cached else _UNCACHED
            return compile_silently(signature)

    dispatcher.compile = compile_aloud
