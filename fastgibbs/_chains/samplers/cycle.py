"""Samplers in turn."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastgibbs._chains.contracts import EngineFactory, Sampler
from fastgibbs._chains.engines.cycle import CycleEngine
from fastgibbs._chains.samplers.user import check_sampler
from fastgibbs._models import Model

_BETWEEN_KERNELS = "+"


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
        ranked = [
            sorted(part._engines(model, total), key=lambda factory: factory.cost)
            for part in self.samplers
        ]
        return [
            _in_turn([factories[rank % len(factories)] for factories in ranked])
            for rank in range(max(map(len, ranked)))
        ]

    def _kernels_in(self, kernel: str) -> list[str]:
        """Return the name of each sampler's engine, given that of the cycle's."""
        return kernel.split(_BETWEEN_KERNELS)


def _in_turn(parts: list[EngineFactory]) -> EngineFactory:
    return EngineFactory(
        name=_BETWEEN_KERNELS.join(part.name for part in parts),
        build=partial(CycleEngine, parts),
        cost=sum(part.cost for part in parts),
        group_size=math.lcm(*(part.group_size for part in parts)),
        shared_orders=sum((part.shared_orders for part in parts), ()),
        chain_bytes=sum(part.chain_bytes for part in parts),
    )
