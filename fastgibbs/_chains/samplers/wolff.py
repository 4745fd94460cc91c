"""Flipping one cluster at a time."""

from dataclasses import dataclass

from fastgibbs._chains.contracts import EngineFactory, Sampler
from fastgibbs._chains.engines.clusters import bonds_of, wolff_engines
from fastgibbs._chains.samplers.user import check_compiled
from fastgibbs._checks import check_count
from fastgibbs._models import Model

MAX_CLUSTERS = 2**20


@dataclass(frozen=True, eq=False)
class Wolff(Sampler):
    """Grow a cluster from a random unit, and flip it, subject to its fields.

    With the model written as one of spins, the cluster grows along each satisfied bond with
    probability ``1 - exp(-2 beta |J|)``. It flips with probability
    ``min(1, exp(-2 beta sum h s))``, and stays if it holds a clamped unit. Each such step satisfies
    detailed balance on any model. It is the fastest sampler at a ferromagnet's critical point.

    A `Potts` model must be a standard one, like those of `Potts.lattice`, with couplings of 0 or
    more and any fields. Equal neighbours join with probability ``1 - exp(-beta J)``. One of the
    other states is proposed for the cluster, and taken by Metropolis's rule on its summed fields.

    Parameters
    ----------
    n_clusters : int, default 1
        The steps in a sweep. The number is fixed, since one that depended on the sizes of the
        clusters would bias the draws. Where clusters are small, raise it.

    Notes
    -----
    Flip about as many units in a sweep as the model has: 3 clusters at the critical point in two
    dimensions. After a random start clusters are small, so start ordered or burn in for longer. In
    a very cold model each step turns all spins over, and an even `n_clusters` or `thin` sees one
    sign. At beta 0 each step flips one spin, so that the chain is periodic and does not converge.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> critical = fg.Ising.lattice((16, 16), coupling=0.4406868)
    >>> trace = fg.sample(critical, 200, sampler=fg.Wolff(3), seed=0)
    >>> round(trace.expectation("energy").value / 256, 2)
    -0.64
    """

    n_clusters: int = 1

    def __post_init__(self) -> None:
        count = check_count(self.n_clusters, "n_clusters", 1, MAX_CLUSTERS)
        object.__setattr__(self, "n_clusters", count)

    def _resolve(self, model: Model, beta: float) -> Sampler:
        check_compiled(model, type(self).__name__)
        bonds_of(model)  # raises if the couplings make no clusters
        return self

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        return wolff_engines(model, self.n_clusters)
