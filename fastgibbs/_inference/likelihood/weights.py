"""Moved."""

from fastgibbs._diagnostics.weights import Mass  # noqa: F401
