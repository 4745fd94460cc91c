"""Moved."""

from fastgibbs._inference.likelihood import log_marginals  # noqa: F401
