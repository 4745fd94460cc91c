"""Redrawing the signs of all clusters at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastgibbs._chains.contracts import EngineFactory, GibbsPart, Sampler
from fastgibbs._chains.engines.clusters import bonds_of, swendsen_wang_engines
from fastgibbs._models import Model
from fastgibbs.exact._enumeration.clusters import swendsen_wang_matrix
from fastgibbs.exact._enumeration.space import Space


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

    _flips_clusters = True

    def _resolve(self, model: Model, beta: float) -> Sampler:
        bonds_of(model)
        return self

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        return swendsen_wang_engines(model)

    def _matrix(self, space: Space, kernel: str | None = None) -> np.ndarray:
        return swendsen_wang_matrix(space)

    def _gibbs_parts(self, kernel: str) -> list[GibbsPart]:
        return [GibbsPart(self, kernel)]

    def _flip_chance(self, gain: np.ndarray) -> np.ndarray:
        from scipy.special import expit

        return expit(gain)

    def _colour_chances(
        self, fields: np.ndarray, old: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        from scipy.special import softmax

        chances = np.tile(softmax(fields), (len(old), 1))
        yield chances, chances * (1 - chances)
