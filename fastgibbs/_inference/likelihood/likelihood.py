"""Moved."""

from fastgibbs._inference.likelihood import MAX_EXACT_TERMS as AFFORDABLE  # noqa: F401
