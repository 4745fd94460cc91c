"""What is read from a store that `fit` wrote."""

from typing import Any

from fastgibbs._runs.storage.codecs import model_from_arrays
from fastgibbs._runs.storage.store import Store, StorePath, store_path


def stored_model(path: StorePath) -> Any:
    """Return the model that the fit would return if it ended at its last checkpoint."""
    meta, arrays = Store(path).read()
    return model_from_arrays(meta.get("model", {}), arrays)


def older_settings(path: StorePath | None) -> dict[str, Any] | None:
    """Return the settings of a fit's store here, if it began before steps could be scaled."""
    if path is None or not (store_path(path) / "zarr.json").exists():
        return None
    store = Store(path)
    return store.settings if store.kind == "fit" and "scale_steps" not in store.settings else None
