"""The one progress bar."""

import sys
from typing import Any


def progress_bar(total: int, description: str, unit: str, progress: bool | None) -> Any:
    """Return a tqdm bar; with `progress=None`, only for long work in a terminal or notebook."""
    from tqdm import tqdm

    if progress is None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return tqdm(total=total, desc=description, unit=unit, delay=1.0, disable=not watched)
    return tqdm(total=total, desc=description, unit=unit, disable=not progress)
