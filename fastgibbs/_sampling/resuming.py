"""Does a call that resumes a store bring the same observables and the same user's sampler?

A store holds no code, and equal code could read other globals. So functions are compared by what
they do: an observable must repeat the values of some stored draws, and a sampler a few stored
sweeps. A function that does not even repeat itself has random numbers of its own, and passes.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastgibbs._chains import Snapshot, resume
from fastgibbs._chains.batch import Batch
from fastgibbs._runs.storage.store import Store, StorePath, stored_settings
from fastgibbs._runs.storage.store_settings import fingerprint
from fastgibbs._sampling.measure import Measure
from fastgibbs._sampling.trace import stored
from fastgibbs._sampling.trace.draws import Draws
from fastgibbs._sampling.trace.statistics import agree

_SAMPLER = "sampler"  # the record
_TRIAL_CHAINS = 64
_TRIAL_MOVES = 128  # chains x sweeps
# What an observable may have returned when it was given int8 states, for each type of today.
_NARROWER = {"int64": ("int8", "int16", "int32"), "float64": ("float16", "float32")}


def with_stored_types(path: StorePath, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with an existing store's types of observables, where it has narrower."""
    there = stored_settings(path).get("observables") or {}
    types = dict(settings["observables"])
    for name, description in types.items():
        dtype, bracket, shape = description.partition("[")
        if there.get(name) in [narrow + bracket + shape for narrow in _NARROWER.get(dtype, ())]:
            types[name] = there[name]
    return settings | {"observables": types}


def check_same_functions(store: Store, draws: Draws, measure: Measure) -> None:
    """Refuse a call whose functions are not those that made the store's `draws`."""
    if measure.functions:
        for span, packed in _known_draws(store, draws):
            for name in measure.functions:
                _check_observable(
                    store, measure, name, packed, draws.read(measure.keys[name], span)
                )
    end = draws.end
    _check_sampler(store, end.member(end.model.largest) if isinstance(end, Batch) else end)


def _known_draws(store: Store, draws: Draws) -> Iterator[tuple[range, np.ndarray]]:
    """Yield the first and the last few draws, as far as their states are known."""
    span, end = draws.span, draws.end
    if not span:
        return
    if "packed" in draws.columns:
        n = stored.n_compared_draws(draws)
        for part in filter(None, (span[:n], span[n:][-n:])):
            yield part, draws.read("packed", part)
        return
    if (first := stored.read_first_draws(store)) is not None:
        yield span[: first.shape[1]], first[:, :, draws.rung] if end.sampler._kept_rungs else first
    if end.sweeps_done == draws.burn_in + len(span) * draws.thin and not end.sampler._kept_rungs:
        yield span[-1:], end.arrays["packed"][:, None]


def _check_observable(
    store: Store, measure: Measure, name: str, packed: np.ndarray, kept: np.ndarray
) -> None:
    values = measure.observe(name, packed)
    same = agree(kept, values, packed.ndim - 1)
    if same.all() or not agree(values, measure.observe(name, packed), packed.ndim - 1).all():
        return
    raise ValueError(
        f"the store {store.path} holds a different run: the observable {name!r} gave "
        f"{kept[~same][0]:.7g} for a stored draw, and gives {values[~same][0]:.7g} in this call. "
        "Repeat the original call to resume, or choose another path. If the function is the same, "
        "the stored values overflowed in int8 under an earlier release, and are wrong"
    )


def _check_sampler(store: Store, chains: Snapshot) -> None:
    """Compare a user's sampler with the store's trial of it, or make that trial if none counts."""
    if not any(part._is_users for part in chains.sampler._parts()):
        return
    if not (store.has(_SAMPLER) and chains.steps_done):
        packed = chains.arrays["packed"][:_TRIAL_CHAINS]
        store.write({"sweeps": _trial(chains, packed)}, {"packed": packed}, _SAMPLER)
        return
    meta, arrays = store.read(_SAMPLER)
    found = _trial(chains, arrays["packed"])
    if found == meta["sweeps"] or found != _trial(chains, arrays["packed"]):
        return
    if meta["written_by"]["numpy"] == np.__version__:  # Another may draw other random numbers.
        raise ValueError(
            f"the store {store.path} holds a different run: its sampler made other moves than "
            f"{chains.sampler!r} does from the same states and random numbers. Repeat the original "
            "call to resume, or choose another path"
        )


def _trial(chains: Snapshot, packed: np.ndarray) -> str:
    """Return a digest of some sweeps by each of the user's samplers, without any compiled one."""
    n = len(packed)
    arrays = {"packed": packed}
    if "clamp" in chains.arrays:
        arrays["clamp"] = chains.arrays["clamp"][:n]
    start = replace(chains, steps_done=0, arrays=arrays, first=0, total=n)
    own = [replace(start, sampler=part) for part in chains.sampler._parts() if part._is_users]
    return fingerprint(*(resume(each).record(math.ceil(_TRIAL_MOVES / n), 1) for each in own))
