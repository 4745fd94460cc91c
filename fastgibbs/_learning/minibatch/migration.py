"""The stores of fits that an earlier release began. No other module knows their form.

Such a store is known by its settings, which have no `scale_steps`, and which stay as they are. Its
checkpoint is rewritten once, in today's form, unless the fit has ended.
"""

import math
import warnings
from typing import Any

import numpy as np

from fastgibbs._learning.minibatch.session import Session
from fastgibbs._learning.minibatch.settings import QuadraticDecay, Settings
from fastgibbs._models import Model
from fastgibbs._runs.storage.codecs import prefixed, under
from fastgibbs._runs.storage.fit_store import reading_checkpoint
from fastgibbs._runs.storage.store import Store, StorePath, store_path

# What today's fit decides for itself, whatever an earlier release did.
_NOT_COMPARED = "scale_steps", "mode_jumps", "search"


def _earlier_settings(path: StorePath | None) -> dict[str, Any] | None:
    if path is None or not (store_path(path) / "zarr.json").exists():
        return None
    store = Store(path)
    return store.settings if store.kind == "fit" and "scale_steps" not in store.settings else None


def planned_epochs(path: StorePath | None) -> int | None:
    """Return the length of an earlier release's fit here, which takes the place of the default."""
    stored = _earlier_settings(path)
    return None if stored is None else stored.get("epochs")


def expected_settings(path: StorePath, today: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """Return the settings that the store here has if it is of the call that `today` describes."""
    stored = _earlier_settings(path)
    if stored is None:
        return today
    expected = today | {name: stored.get(name) for name in _NOT_COMPARED}
    rates = stored.get("learning_rate")
    if isinstance(settings.learning_rate, QuadraticDecay) and _is_default_schedule(rates):
        expected["learning_rate"] = rates  # The default began at another rate.
    return expected


def _is_default_schedule(rates: object) -> bool:
    if not isinstance(rates, list) or not rates:
        return False
    return rates == [QuadraticDecay(rates[0])(tenth / 10) for tenth in range(10)]


def trained_with(store: Store, today: Settings) -> dict[str, Any]:
    """Return the keywords in which an earlier release's finished fit differs from today's."""
    keywords: dict[str, Any] = {"scale_steps": False, "mode_jumps": False}
    rates = store.settings.get("learning_rate")
    if isinstance(today.learning_rate, QuadraticDecay) and _is_default_schedule(rates):
        keywords["learning_rate"] = QuadraticDecay(store.settings["learning_rate"][0])
    return keywords


def resume(session: Session, store: Store) -> Model | None:
    """Give a session the checkpoint of any release, to go on from.

    If an earlier release has ended the fit, return its model. That and the store stay as they are.
    """
    meta, arrays = store.read()
    with reading_checkpoint(store):
        if "scale_steps" in store.settings or "earlier" in meta:
            session.restore(meta, arrays)
            return None
        meta = {"flags": [], "earlier": None} | meta
        arrays = _with_train_scores(arrays)
        session.restore(meta, _for_todays_learner(session, meta, arrays))
    is_pilot = meta["flags"][2:] == [True]
    if not is_pilot and _has_ended(session, store):
        return session.stored_model("best", meta, arrays)
    store.write(*session.record())
    warnings.warn(
        f"resuming {store.path}, which an earlier release began. It goes on from its parameters "
        "under today's method, so it will not end as it would have then",
        RuntimeWarning,
        stacklevel=3,
    )
    return None


def _with_train_scores(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Add the scores on the training rows to each history, as unknown."""
    unknown = {
        f"{history}.train": np.full(arrays[f"{history}.weight_rms"].shape, np.nan)
        for history in ("history", "best_history")
        if under(history, arrays)
    }
    return unknown | arrays


def _for_todays_learner(
    session: Session, meta: dict[str, Any], arrays: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Start afresh, at the stored parameters, whatever state of the learner has no counterpart.

    A fit whose L1 penalty was not cumulative lacks only that penalty's arrays. A layered model that
    began on a general graph has another optimizer and other chains altogether.
    """
    stored = under("optimizer", arrays).keys()
    needed = session.run.learner.optimizer_arrays().keys()
    if stored == needed:
        return arrays
    session.run.start_at(session.stored_model("present", meta, arrays))
    state = session.run.arrays()
    fresh = prefixed("optimizer", state["optimizer"]) | prefixed("chains", state["chains"])
    return fresh | arrays if stored < needed else arrays | fresh


def _has_ended(session: Session, store: Store) -> bool:
    """Tell whether the run has made all its updates, and has its last score if it needs one.

    Whether the search wanted more runs is not asked, since today's search may want others.
    """
    run = session.run
    if run.n_done < run.n_updates:
        return False
    return store.settings.get("validation") is None or not math.isnan(run.history["validation"][-1])
