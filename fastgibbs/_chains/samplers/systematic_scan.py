"""Gibbs updates of the units in their own order."""

from dataclasses import dataclass

import numpy as np

from fastgibbs._chains.contracts import EngineFactory, GibbsPart, Sampler
from fastgibbs._chains.engines.graphs import ordered_scan
from fastgibbs._chains.engines.selection import scan_engines
from fastgibbs._models import Model
from fastgibbs.exact._enumeration.gibbs import in_turn
from fastgibbs.exact._enumeration.space import Space


@dataclass(frozen=True, eq=False)
class SystematicScan(Sampler):
    """Redraw units 0, 1, 2, ... in turn. A sweep keeps p stationary, without detailed balance.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.SystematicScan()
    SystematicScan()
    """

    _mixes_models = True

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        return scan_engines(model, total, lambda: (ordered_scan([np.arange(model.n_units)]), []))

    def _matrix(self, space: Space, kernel: str | None = None) -> np.ndarray:
        return in_turn(space.form(), range(space.n_free))

    def _gibbs_parts(self, kernel: str) -> list[GibbsPart]:
        return [GibbsPart(self, kernel)]
