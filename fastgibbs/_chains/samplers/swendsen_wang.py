"""Redrawing the signs of all clusters at once."""

from dataclasses import dataclass

from fastgibbs._chains.contracts import EngineFactory, Sampler
from fastgibbs._chains.engines.clusters import bonds_of, swendsen_wang_engines
from fastgibbs._chains.samplers.user import check_compiled
from fastgibbs._models import Model


@dataclass(frozen=True, eq=False)
class SwendsenWang(Sampler):
    """Split the units into random clusters, and redraw the sign of each given its fields.

    With the model written as one of spins, each satisfied bond joins its ends with probability
    ``1 - exp(-2 beta |J|)``. A cluster with a clamped unit stays. A sweep satisfies detailed
    balance on any model, and beats single updates near the critical point of an unfrustrated one.

    A `Potts` model must be a standard one, like those of `Potts.lattice`, with couplings of 0 or
    more and any fields. Equal neighbours join with probability ``1 - exp(-beta J)``, and each
    cluster's state is drawn from the softmax of its summed fields.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> cold = fg.Ising.lattice((8, 8))
    >>> trace = fg.sample(cold, 200, beta=2, init=[1] * 64, sampler=fg.SwendsenWang(), seed=0)
    >>> bool(abs(trace.magnetization.mean()) < 0.05)  # it visits both signs
    True
    """

    def _resolve(self, model: Model, beta: float) -> Sampler:
        check_compiled(model, type(self).__name__)
        bonds_of(model)  # raises if the couplings make no clusters
        return self

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        return swendsen_wang_engines(model)
