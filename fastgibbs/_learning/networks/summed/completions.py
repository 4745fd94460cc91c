"""What the exact likelihood needs of a model: sums over all ways to fill in some rows."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic

import numpy as np

from fastgibbs._learning.networks.counting import blocks
from fastgibbs._learning.networks.index import Index
from fastgibbs._learning.networks.rows import CountedRows

MAX_LOG2_TERMS = 500  # Counts of terms are capped here, so that they stay finite.
_STEP = 1e-4  # of central differences


class Completions(ABC, Generic[Index]):
    """The states that agree with each of some rows in the cells that it has.

    A subclass serves one class of `ParameterIndex`.
    """

    # Well under a second for one model, so that Ctrl-C is answered.
    max_terms: ClassVar[int] = 2**27 - 1
    max_terms_means: ClassVar[str] = "as with 26 units"

    @abstractmethod
    def __init__(self, index: Index, rows: CountedRows, threads: int | None) -> None: ...

    @staticmethod
    @abstractmethod
    def n_terms(index: Index, rows: CountedRows) -> float:
        """Return the work of the sums for one model, in terms of about a nanosecond."""

    @abstractmethod
    def sums(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's log total weight, (model, row), for (model, parameter) values.

        Also return the gradient of the counted sum of those logs: the expected statistics.
        """

    def covariance(self, theta: np.ndarray) -> np.ndarray:
        """Return the Hessian of that counted sum; by default, from differences of its gradient."""
        steps = _STEP * np.eye(len(theta))
        rises = np.empty_like(steps)
        for block in blocks(len(theta), 2**16):
            rises[block] = self.sums(theta + steps[block])[1] - self.sums(theta - steps[block])[1]
        return (rises + rises.T) / (4 * _STEP)
