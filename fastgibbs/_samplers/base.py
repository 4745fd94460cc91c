"""What all samplers share. A sampler is immutable settings: it says what a step is, not how."""

import dataclasses
import json
from typing import Any, ClassVar

import numpy as np

from fastgibbs._models import Model


@dataclasses.dataclass(frozen=True, eq=False)
class Sampler:
    """The base class of samplers. Two samplers are equal if their settings are."""

    _kinds: ClassVar[dict[str, type["Sampler"]]] = {}

    def __init_subclass__(cls) -> None:
        Sampler._kinds.setdefault(cls.__name__, cls)

    def _resolve(self, model: Model, beta: float) -> "Sampler":
        """Check the settings against a model, and fill in those that depend on it or on beta."""
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sampler) and describe(self) == describe(other)

    def __hash__(self) -> int:
        return hash(json.dumps(describe(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (describe(self),)


def describe(sampler: Sampler) -> dict[str, Any]:
    """Return a sampler's class and settings, fit for JSON."""
    description: dict[str, Any] = {"class": type(sampler).__name__}
    for field in dataclasses.fields(sampler):
        value = getattr(sampler, field.name)
        is_sampler = isinstance(value, Sampler)
        description[field.name] = describe(value) if is_sampler else np.asarray(value).tolist()
    return description


def rebuild(description: dict[str, Any]) -> Sampler:
    """Undo `describe`."""
    settings = {k: rebuild(v) if isinstance(v, dict) else v for k, v in description.items()}
    kind = str(settings.pop("class"))
    if kind not in Sampler._kinds:
        raise ValueError(f"{kind!r} is no sampler that this version knows")
    return Sampler._kinds[kind](**settings)
