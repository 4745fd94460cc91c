"""Fresh chains for every update."""

from dataclasses import dataclass

from fastgibbs._training.methods.base import Method, ModelPhase


@dataclass(frozen=True)
class LongRun(Method):
    """At each update chains start at random, burn in, and their next draws are averaged.

    This is the textbook estimate. Its bias vanishes as `burn_in` grows, at a price in time.

    Parameters
    ----------
    burn_in : int
        The sweeps that are thrown away.
    n_draws : int
        The draws from each chain, one after each further sweep.
    n_chains : int, optional
        The batch size by default.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.LongRun(100, 10)
    LongRun(burn_in=100, n_draws=10, n_chains=None)
    """

    burn_in: int
    n_draws: int
    n_chains: int | None = None

    def __post_init__(self) -> None:
        self._check_count("burn_in", minimum=0)
        self._check_count("n_draws")
        if self.n_chains is not None:
            self._check_count("n_chains")

    @property
    def _n_sweeps(self) -> int:
        return self.burn_in + self.n_draws

    @property
    def _n_draws(self) -> int:
        return self.n_draws

    def _estimate(self, chains: ModelPhase) -> None:
        chains.start_at_random()
        chains.advance(self.burn_in)
        for _ in range(self.n_draws):
            chains.advance(1)
            chains.collect()
