"""What all training methods share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from fastgibbs._chains.samplers import Sampler
from fastgibbs._checks import check_count
from fastgibbs._learning.minibatch.learners import Learner, Phases
from fastgibbs._learning.minibatch.learners.exact_phases import ExactPhases
from fastgibbs._learning.minibatch.limits import check_chain_units
from fastgibbs._models import Model

MAX_SWEEPS = 2**31  # in one update


@dataclass(frozen=True)
class Method(ABC):
    """An update's two phases, and what a checkpoint keeps of them. By default, nothing."""

    _starts_at_data: ClassVar[bool] = False
    _persists: ClassVar[bool] = False

    @abstractmethod
    def _update(self, phases: Phases, batch: np.ndarray, values: Any, update: int) -> None:
        """Add both phases of one update. The arguments are those of `Phases.add_data`."""

    @abstractmethod
    def _expected_phases(
        self, exact: ExactPhases, batch: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distributions whose moments the last update adds and subtracts, for `verify`.

        The arguments are the distributions of its rows, and of those on which `_begin` puts chains.
        """

    @property
    @abstractmethod
    def _n_sweeps(self) -> int:
        """The sweeps of a chain in one update."""

    def _n_chains(self, n_rows: int, batch_size: int) -> int:
        """Return the number of chains, for updates of `n_rows` out of at most `batch_size`."""
        return n_rows

    def _phases(self, learner: Learner, first: Model | None, n_chains: int, seed: int) -> Phases:
        if first is not None:
            check_chain_units(n_chains, first._n_bits)
        return learner.phases(getattr(self, "sampler", None), first, n_chains, seed)

    @contextmanager
    def _phases_once(
        self, learner: Learner, model: Model, n_rows: int, seed: int, chains: object
    ) -> Iterator[Phases]:
        """Yield the phases of a single gradient, given the user's `chains`."""
        if chains is not None:
            name = type(self).__name__
            raise ValueError(f"{name} starts its own chains; leave chains out, or use PCD")
        yield self._phases(learner, model, self._n_chains(n_rows, n_rows), seed)

    def _begin(self, place: Callable[[], None]) -> None:  # noqa: B027
        """Before the first update, call `place` if the chains need somewhere to go on from."""

    def _arrays(self, phases: Phases) -> dict[str, np.ndarray]:
        return {}

    def _restore(self, phases: Phases, arrays: dict[str, np.ndarray], n_updates: int) -> None:  # noqa: B027
        """Take `_arrays` back, after `_begin`."""

    def _check_count(self, name: str, minimum: int = 1) -> None:
        object.__setattr__(self, name, check_count(getattr(self, name), name, minimum, MAX_SWEEPS))

    def _describe(self) -> dict[str, Any]:
        """Return the class and the settings, fit for JSON."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        samplers = {k: v._describe() for k, v in settings.items() if isinstance(v, Sampler)}
        return {"class": type(self).__name__} | settings | samplers


def check_method(method: object) -> Method:
    """Return `method`, if it is one."""
    if not isinstance(method, Method):
        raise TypeError(
            f"method must be an instance such as CD(1), PCD(5) or LongRun(100, 10), got {method!r}"
        )
    return method
