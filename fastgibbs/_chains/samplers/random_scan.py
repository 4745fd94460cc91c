"""Gibbs updates of units picked at random."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgibbs._chains.contracts import EngineFactory, Sampler
from fastgibbs._chains.engines.graphs import random_scan
from fastgibbs._chains.engines.selection import scan_engines
from fastgibbs._chains.samplers.user import check_compiled
from fastgibbs._models import Model
from fastgibbs._models.arrays import as_numbers


@dataclass(frozen=True, eq=False)
class RandomScan(Sampler):
    """Pick a unit at random and redraw it given the others. A sweep is ``n_units`` such steps.

    Each step satisfies detailed balance. Groups of up to 64 chains (256 on some Potts models)
    visit the units in the same random order, but each decides with its own random numbers.
    Picking a clamped unit counts as a step.

    Parameters
    ----------
    site_probabilities : array_like, shape (n_units,), optional
        The probability of picking each unit, uniform by default. A unit whose probability is 0
        never changes.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.RandomScan([0.25, 0.75])
    RandomScan(site_probabilities=array([0.25, 0.75]))
    """

    site_probabilities: Any = None
    _single_steps = True
    _mixes_models = True

    def __post_init__(self) -> None:
        if self.site_probabilities is None:
            return
        name = "site_probabilities"
        q = np.array(as_numbers(self.site_probabilities, name), dtype=np.float64)
        if q.ndim != 1:
            raise ValueError(f"{name} must be 1-D, with an entry for each unit, got {q.shape}")
        if not np.isfinite(q).all():
            raise ValueError(f"{name} holds NaN or infinity; give each unit a finite probability")
        if (q < 0).any():
            raise ValueError(f"{name}[{q.argmin()}] is negative; make every entry at least 0")
        if abs(q.sum() - 1) > 1e-6:
            raise ValueError(f"{name} must sum to 1, not {q.sum():g}; divide it by its sum")
        q.flags.writeable = False
        object.__setattr__(self, name, q)

    def _resolve(self, model: Model, beta: float) -> Sampler:
        check_compiled(model, type(self).__name__)
        q = self.site_probabilities
        if q is not None and len(q) != model.n_units:
            raise ValueError(
                f"site_probabilities has {len(q)} entries; "
                f"give one for each of the model's {model.n_units} units"
            )
        return self

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        q = self.site_probabilities
        factories = scan_engines(model, total, lambda: (random_scan(model.n_units, q), []))
        return [
            factory._replace(shared_orders=(factory.group_size,) if factory.group_size > 1 else ())
            for factory in factories
        ]
