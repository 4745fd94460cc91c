"""Moved to `fastgibbs._diagnostics.estimate`."""

from fastgibbs._diagnostics.estimate import Estimate, estimate  # noqa: F401
