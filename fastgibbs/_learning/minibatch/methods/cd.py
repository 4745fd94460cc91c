"""Contrastive divergence."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgibbs._learning.minibatch.learners import Phases
from fastgibbs._learning.minibatch.learners.exact_phases import ExactPhases
from fastgibbs._learning.minibatch.methods.base import Method


@dataclass(frozen=True)
class CD(Method):
    """Contrastive divergence: chains start at the minibatch and run exactly `k` sweeps.

    The estimate is biased, since the chains stay near the data. It learns features well, but
    `PCD` gives far better likelihoods for the same work.

    Parameters
    ----------
    k : int, default 1
        The sweeps in each update.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.CD(10)
    CD(k=10)
    """

    k: int = 1
    _starts_at_data = True

    def __post_init__(self) -> None:
        self._check_count("k")

    @property
    def _n_sweeps(self) -> int:
        return self.k

    def _update(self, phases: Phases, batch: np.ndarray, values: Any, update: int) -> None:
        phases.add_data(batch, values, update, self.k)
        phases.start_at_data()
        phases.advance(self.k)
        phases.collect()

    def _expected_phases(
        self, exact: ExactPhases, batch: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        data = exact.at_data(batch, self.k)
        return data, exact.counted(exact.advance(data, self.k))
