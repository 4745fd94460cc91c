"""Persistent contrastive divergence."""

from dataclasses import dataclass

from fastgibbs._models import Model
from fastgibbs._samplers import Sampler, resolve_sampler
from fastgibbs._training.methods.base import Method, ModelPhase


@dataclass(frozen=True)
class PCD(Method):
    """Persistent contrastive divergence: chains go on between updates, `k` sweeps in each.

    If the parameters change slowly the chains stay near equilibrium, and the bias is small.

    Parameters
    ----------
    k : int, default 1
        The sweeps in each update.
    n_chains : int, optional
        The batch size by default.
    sampler : sampler, optional
        The model's default sampler, or any other, such as `Tempering`.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.PCD(5, n_chains=64)
    PCD(k=5, n_chains=64, sampler=None)
    """

    k: int = 1
    n_chains: int | None = None
    sampler: Sampler | None = None

    _persistent = True

    def __post_init__(self) -> None:
        self._check_count("k")
        if self.n_chains is not None:
            self._check_count("n_chains")
        if not isinstance(self.sampler, Sampler | None):
            raise TypeError(
                f"sampler must be an instance such as Tempering(), got {self.sampler!r}"
            )

    @property
    def _n_sweeps(self) -> int:
        return self.k

    def _sampler(self, model: Model) -> Sampler:
        return resolve_sampler(model, self.sampler)

    def _estimate(self, chains: ModelPhase) -> None:
        chains.advance(self.k)
        chains.collect()
