"""Gibbs updates of the units in their own order."""

from dataclasses import dataclass

import numpy as np

from fastgibbs._chains.contracts import EngineFactory, Sampler
from fastgibbs._chains.engines.graphs import ordered_scan
from fastgibbs._chains.engines.selection import scan_engines
from fastgibbs._chains.samplers.user import check_compiled
from fastgibbs._models import Model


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

    def _resolve(self, model: Model, beta: float) -> Sampler:
        check_compiled(model, type(self).__name__)
        return self

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        return scan_engines(model, total, lambda: (ordered_scan([np.arange(model.n_units)]), []))
