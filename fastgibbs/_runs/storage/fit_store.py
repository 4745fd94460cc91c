"""What is read from a store that `fit` wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastgibbs._runs.storage.codecs import model_from_arrays
from fastgibbs._runs.storage.store import Store, StorePath, damaged


def stored_model(path: StorePath) -> Any:
    """Return the model that the fit would return if it ended at its last checkpoint."""
    meta, arrays = Store(path).read()
    return model_from_arrays(meta.get("model", {}), arrays)


@contextmanager
def reading_checkpoint(store: Store) -> Iterator[None]:
    """Report any flaw in a checkpoint, whichever check meets it first, as damage to the store."""
    try:
        yield
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise damaged(store.path, error) from None
