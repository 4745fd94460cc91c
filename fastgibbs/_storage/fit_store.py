"""What is read from a store that `fit` wrote."""

from typing import Any

from fastgibbs._storage.codecs import model_from_arrays
from fastgibbs._storage.store import Store, StorePath, store_path


def stored_model(path: StorePath) -> Any:
    """Return the model that the fit would return if it ended at its last checkpoint."""
    meta, arrays = Store(path).read()
    return model_from_arrays(meta.get("model", {}), arrays)


def predates_pilots(path: StorePath) -> bool:
    """Tell whether there is a store here from a release whose fits had no pilots or retries."""
    return (store_path(path) / "zarr.json").exists() and Store(path).settings.get("search") is None
