"""Reading and writing: our own formats, and other people's."""

from fastgibbs._io.codecs import (
    model_from_arrays,
    model_to_arrays,
    snapshot_from_arrays,
    snapshot_to_arrays,
)
from fastgibbs._io.data import read_data
from fastgibbs._io.models import read_model

__all__ = [
    "model_from_arrays",
    "model_to_arrays",
    "read_data",
    "read_model",
    "snapshot_from_arrays",
    "snapshot_to_arrays",
]
