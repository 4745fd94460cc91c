"""Moved."""

from fastgibbs._inference.ais.weights import Mass  # noqa: F401
