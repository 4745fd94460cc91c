"""The contract between the chains and a kernel."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from fastgibbs._kernels.base.rng import RandomKey
from fastgibbs._models import Model
from fastgibbs._samplers import Sampler


class Engine(ABC):
    """One kernel, with its tables for a model and its own layout of the chains' states.

    Nothing is checked here. States come and go in the public packed layout, (chain, byte) uint8.
    Time is counted in steps, ``n_units`` to a sweep, and is the caller's to keep: the random
    numbers of a step follow from the key's key, the chain's number and the step's number.
    A new engine has every unit off and free, and every beta at 1.
    """

    name: ClassVar[str]
    group_size: ClassVar[int] = 1
    """Chains that share streams or a site order. ``key.first`` is a multiple of it."""

    sweep_ns: float
    """A pessimistic estimate of the time that one thread takes for a sweep of all chains."""

    field_error: float
    """A bound on the absolute error of any unit's field, at beta 1."""

    def __init__(
        self, model: Model, sampler: Sampler, n_chains: int, key: RandomKey, threads: int | None
    ) -> None:
        self.model, self.sampler, self.n_chains = model, sampler, n_chains
        self.key, self.threads = key, threads

    @abstractmethod
    def load(self, packed: np.ndarray) -> None:
        """Replace the states."""

    @abstractmethod
    def packed(self) -> np.ndarray:
        """Return a copy of the states."""

    @abstractmethod
    def hold(self, mask: np.ndarray | None) -> None:
        """Clamp the units whose bits are set in a packed (chain, byte) mask, and free the rest."""

    @abstractmethod
    def set_betas(self, betas: float | np.ndarray) -> None:
        """Set one inverse temperature for all chains, or one for each. This must be cheap."""

    @abstractmethod
    def run(self, first_step: int, n_steps: int) -> None:
        """Take steps. Only a random scan may start or stop inside a sweep."""

    @abstractmethod
    def record(self, first_step: int, n_draws: int, thin: int) -> np.ndarray:
        """Run, and return the states after every `thin` sweeps as (chain, draw, byte)."""

    @abstractmethod
    def energies(self) -> np.ndarray:
        """Return each chain's energy, offset included, at least as precisely as its fields."""

    def force(self, words: np.ndarray | None) -> None:
        """Make every decision of chain c use the random word ``words[c]``; None undoes that.

        A unit turns on when the word, over 2^32, is below its probability. So bisecting the word
        reads a conditional probability out of the compiled code. Sites are still picked at random.
        """
        self.key = self.key._replace(forced=np.array([] if words is None else words, np.uint32))
