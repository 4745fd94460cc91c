"""The one progress bar."""

import functools
import threading
from typing import Any

from fastgibbs._kernels.base.notice import is_watched


@functools.cache
def _bar_class() -> Any:
    from tqdm import tqdm

    # tqdm's own lock would fix the start method of multiprocessing, and its monitor is a thread
    # that outlives the bar.
    return type("Bar", (tqdm,), {"_lock": threading.RLock(), "monitor_interval": 0})


def progress_bar(total: int, description: str, unit: str, progress: bool | None) -> Any:
    """Return a tqdm bar; with `progress=None`, only for long work in a terminal or notebook."""
    options: dict[str, Any] = {"disable": not progress}
    if progress is None:
        options = {"disable": not is_watched(), "delay": 1.0}
    return _bar_class()(total=total, desc=description, unit=unit, miniters=1, **options)
