"""Samplers from their stored descriptions. No user's class is ever imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastgibbs._chains.contracts import EngineFactory, Sampler
from fastgibbs._chains.samplers.user import USER, UserSampler
from fastgibbs._models import Model


@dataclass(frozen=True, eq=False)
class StoredSampler(Sampler):
    """What a file knows of a user's sampler."""

    name: str
    settings: str
    _is_users = True

    def _describe(self) -> dict[str, Any]:
        return super()._describe() | {"class": USER}

    def _engines(self, model: Model, total: int) -> Sequence[EngineFactory]:
        raise ValueError(
            f"these chains ran {self.name} with the settings {self.settings}, and no file holds "
            "its code; pass such an object as sampler="
        )


def rebuild(stored: Any, given: Sampler | None = None) -> Any:
    """Undo `Sampler._describe`, with the user's own samplers taken from within `given`."""
    if isinstance(stored, list):
        return [rebuild(item, given) for item in stored]
    if not isinstance(stored, dict):
        return stored
    settings = {name: rebuild(value, given) for name, value in stored.items()}
    if (name := str(settings.pop("class"))) == USER:
        parts = () if given is None else given._parts()
        return next((p for p in parts if p._describe() == stored), StoredSampler(**settings))
    kinds = [Sampler]
    for kind in kinds:  # the list grows, to hold all subclasses but those of users
        if kind.__name__ == name:
            return kind._from_settings(settings)
        kinds += [sub for sub in kind.__subclasses__() if sub is not UserSampler]
    raise ValueError(f"{name!r} is no sampler that this version knows")
