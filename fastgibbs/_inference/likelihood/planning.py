"""Moved."""

from fastgibbs._inference.ais.planning import make_plan  # noqa: F401
