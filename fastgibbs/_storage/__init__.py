"""Our own archives and stores."""

from fastgibbs._storage.codecs import (
    model_from_arrays,
    model_to_arrays,
    snapshot_from_arrays,
    snapshot_to_arrays,
)

__all__ = ["model_from_arrays", "model_to_arrays", "snapshot_from_arrays", "snapshot_to_arrays"]
