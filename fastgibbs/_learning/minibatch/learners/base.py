"""The contract between the training loop and a model's changing parameters."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastgibbs._chains.contracts import Sampler
from fastgibbs._kernels.learning.ascent import Step
from fastgibbs._learning.minibatch.learners.phases import Phases, SamplerPhases
from fastgibbs._models import Model

TRACKING = 0.01  # the hidden offsets are a moving average over about 100 updates


class Learner(ABC):
    """An update is calls of `add`, for rows of data and of samples, then one `ascend`."""

    n_weights: int
    offset = 0.0
    """What the model's energies have beyond those of `as_rbm`."""

    def __init__(self, threads: int | None, momentum: float) -> None:
        self.threads, self._momentum, self._tracking = threads, float(momentum), 0.0

    def phases(self, sampler: Sampler | None, first: Model | None, n: int, seed: int) -> Phases:
        """Return the fastest `n` chains. The sampler's defaults follow from the model `first`."""
        return SamplerPhases(self, sampler, first or self.model(), n, seed)

    @property
    def as_rbm(self) -> Any:
        """The `RBMLearner` that holds the parameters, or None if the model is no two layers."""
        return None

    def complete(self, rows: np.ndarray) -> np.ndarray:
        """Return the means of that RBM's visible units, given (row, unit) values of the data."""
        return rows

    def keep_to_graph(self) -> bool:
        """Clear that RBM's weights that stand for no edge, and tell whether there are any."""
        return False

    def _step(self, rate: float, l2: float, l1: float, keeps_velocity: bool) -> Step:
        shrink = rate * l1 / (1 - self._momentum)  # as if it had gone through the velocity
        return Step(float(rate), self._momentum, float(l2), shrink, self._tracking, keeps_velocity)

    @abstractmethod
    def center(self, visible_mean: np.ndarray) -> None:
        """Take centered steps from now on, around the share of the data that has each unit on."""

    @abstractmethod
    def add(self, rows: np.ndarray, share: float) -> None:
        """Count (row, word) uint64 states: with 1 / count for data, and -1 / count for samples."""

    @abstractmethod
    def ascend(self, rate: float, l2: float = 0.0, l1: float = 0.0) -> None:
        """Step along the gradient of what was added, less ``l2 W^2 / 2 + l1 |W|``."""

    @abstractmethod
    def take_gradient(self) -> Any:
        """Return the gradient of what was added, in place of the first step."""

    @abstractmethod
    def model(self) -> Model:
        """Return the present parameters as a model."""

    @abstractmethod
    def weight_rms(self) -> float:
        """Return the root mean square of the weights."""

    @abstractmethod
    def optimizer_arrays(self) -> dict[str, np.ndarray]:
        """Return what a checkpoint needs beside `model`, free of the kernels' layout."""

    @abstractmethod
    def restore_optimizer(self, arrays: dict[str, np.ndarray]) -> None:
        """Take `optimizer_arrays` back. Call `center` first."""
