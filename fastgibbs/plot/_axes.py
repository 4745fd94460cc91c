"""New figures."""

from typing import Any

from fastgibbs._extras import require


def new_axes(size: tuple[float, float], **options: Any) -> Any:
    """Return the axes of a new figure."""
    pyplot = require("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=size, layout="constrained", **options)[1]
