"""Samplers in turn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from fastgibbs._chains.contracts import EngineFactory, GibbsPart, Sampler
from fastgibbs._chains.engines.cycle import CycleEngine
from fastgibbs._chains.samplers.user import check_sampler
from fastgibbs._models import Model
from fastgibbs.exact._enumeration.space import Space


@dataclass(frozen=True, eq=False, init=False)
class Cycle(Sampler):
    """Make one sweep of each sampler in turn. That keeps p stationary, without detailed balance.

    Parameters
    ----------
    *samplers : sampler
        Any but `Tempering`, which goes outside: ``Tempering(sampler=Cycle(...))``.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.Cycle(fg.BlockGibbs(), fg.SystematicScan())
    Cycle(samplers=(BlockGibbs(), SystematicScan()))
    """

    samplers: tuple[Sampler, ...]

    def __init__(self, *samplers: Sampler) -> None:
        if not samplers or not all(isinstance(sampler, Sampler) for sampler in samplers):
            raise TypeError(
                f"write Cycle(BlockGibbs(), RandomScan()), with instances; got {samplers}"
            )
        if any(sampler._has_replicas for sampler in samplers):
            raise TypeError("replicas cannot take turns; write Tempering(sampler=Cycle(...))")
        flat = (part for sampler in samplers for part in sampler._parts())
        object.__setattr__(self, "samplers", tuple(p for p in flat if not isinstance(p, Cycle)))

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> Sampler:
        return cls(*settings["samplers"])

    def _parts(self) -> Iterator[Sampler]:
        yield from (self, *self.samplers)

    def _resolve(self, model: Model, beta: float) -> Sampler:
        return Cycle(*(check_sampler(part)._resolve(model, beta) for part in self.samplers))

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        """Combine the fastest of each part, the second fastest, and so on, until all have run."""
        ranked = [sorted(s._engines(model, total), key=lambda f: f.cost) for s in self.samplers]
        rows = ([each[k % len(each)] for each in ranked] for k in range(max(map(len, ranked))))
        return [
            EngineFactory(
                "+".join(f.name for f in row),
                partial(CycleEngine, row),
                sum(f.cost for f in row),
                math.lcm(*(f.group_size for f in row)),
                sum((f.shared_orders for f in row), ()),
                sum(f.chain_bytes for f in row),
            )
            for row in rows
        ]

    def _named(self, kernel: str | None) -> Iterator[tuple[Sampler, Any]]:
        names = kernel.split("+") if kernel else [None] * len(self.samplers)
        return zip(self.samplers, names, strict=True)

    def _matrix(self, space: Space, kernel: str | None = None) -> np.ndarray | None:
        return self._sweep_matrix([space], None)

    def _sweep_matrix(self, spaces: Sequence[Space], kernel: str | None) -> np.ndarray | None:
        sweeps: list[Any] = [part._sweep_matrix(spaces, name) for part, name in self._named(kernel)]
        return None if any(sweep is None for sweep in sweeps) else reduce(np.matmul, sweeps)

    def _gibbs_parts(self, kernel: str) -> list[GibbsPart]:
        return [found for part, name in self._named(kernel) for found in part._gibbs_parts(name)]
