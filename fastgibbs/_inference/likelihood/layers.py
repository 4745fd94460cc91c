"""Moved."""

from fastgibbs._inference.likelihood import layer_features, variational_bound  # noqa: F401
