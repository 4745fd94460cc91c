"""The model in a store that `fit` wrote."""

from typing import Any

from fastgibbs._storage.codecs import model_from_arrays
from fastgibbs._storage.store import Store, StorePath


def stored_model(path: StorePath) -> Any:
    """Return the model that the fit would return if it ended at its last checkpoint."""
    meta, arrays = Store(path).read()
    return model_from_arrays(meta.get("model", {}), arrays)
