"""What all training methods share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol

from fastgibbs._checks import check_count
from fastgibbs._models import Model
from fastgibbs._samplers import Sampler, describe, resolve_sampler

MAX_SWEEPS = 2**31  # in one update


class ModelPhase(Protocol):
    """The chains that a method steers during one update."""

    def start_at_data(self) -> None:
        """Put one chain on each row of the minibatch."""

    def start_at_random(self) -> None:
        """Put every chain in a uniformly random state."""

    def advance(self, n_sweeps: int) -> None:
        """Run the chains under the present parameters."""

    def collect(self) -> None:
        """Count the present states as samples of the model."""


@dataclass(frozen=True)
class Method(ABC):
    """The base class of training methods."""

    _persistent: ClassVar[bool] = False
    """Whether the chains go on from one update to the next."""

    @abstractmethod
    def _estimate(self, chains: ModelPhase) -> None:
        """Collect the model's samples for one update."""

    @property
    @abstractmethod
    def _n_sweeps(self) -> int:
        """The sweeps that `_estimate` runs."""

    @property
    def _n_draws(self) -> int:
        """The times that `_estimate` collects."""
        return 1

    def _n_chains(self, batch_size: int) -> int:
        return getattr(self, "n_chains", None) or batch_size

    def _sampler(self, model: Model) -> Sampler:
        return resolve_sampler(model, None)

    def _check_count(self, name: str, minimum: int = 1) -> None:
        object.__setattr__(self, name, check_count(getattr(self, name), name, minimum, MAX_SWEEPS))

    def _describe(self) -> dict[str, Any]:
        """Return the class and the settings, fit for JSON."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        samplers = {k: describe(v) for k, v in settings.items() if isinstance(v, Sampler)}
        return {"class": type(self).__name__} | settings | samplers


def check_method(method: object) -> Method:
    """Return `method`, if it is one."""
    if not isinstance(method, Method):
        raise TypeError(
            f"method must be an instance such as CD(1), PCD(5) or LongRun(100, 10), got {method!r}"
        )
    return method
