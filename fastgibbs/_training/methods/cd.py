"""Contrastive divergence."""

from dataclasses import dataclass

from fastgibbs._training.methods.base import Method, ModelPhase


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

    def __post_init__(self) -> None:
        self._check_count("k")

    @property
    def _n_sweeps(self) -> int:
        return self.k

    def _estimate(self, chains: ModelPhase) -> None:
        chains.start_at_data()
        chains.advance(self.k)
        chains.collect()
