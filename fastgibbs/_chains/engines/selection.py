"""The single-site engines that are right for a model, and what each would cost."""

import math
from collections.abc import Callable
from functools import partial

from fastgibbs._chains.contracts import Engine, EngineFactory, Setup
from fastgibbs._chains.engines.categorical import categorical_engines
from fastgibbs._chains.engines.diagonal import diagonal_engines
from fastgibbs._chains.engines.graphs import graph_of, needs_wide_fields
from fastgibbs._chains.engines.lanes import LanesEngine, SignPlanesEngine
from fastgibbs._chains.engines.scan import Order, ScanEngine
from fastgibbs._chains.engines.shared_graph import SharedGraph, has_only_signs
from fastgibbs._chains.engines.single_site import SCAN_ENGINES, WideEngine
from fastgibbs._models import Model

_USUAL_FLIPS = 0.3  # the share of updates that are taken to change their unit
_FROZEN_NS = 7.0  # the most that an update may take when none does; cached fields always pass


def scan_engines(
    model: Model, total: int, order: Callable[[], Order], *, in_classes: bool = False
) -> list[EngineFactory]:
    """Return the engines for `total` chains; `in_classes` if the order is one of colour classes."""
    _, stats = graph_of(model)

    def update_ns(kind: type[ScanEngine], flips: float) -> float:
        n_groups, size = -(-total // kind.group_size), min(total, kind.group_size)
        return n_groups * kind.step_ns(model.n_units, stats, size, flips) / total

    def cost(kind: type[ScanEngine]) -> float:
        # Beta may change in mid-run, so the choice must also serve chains that hardly move.
        return update_ns(kind, _USUAL_FLIPS) if update_ns(kind, 0.0) <= _FROZEN_NS else math.inf

    def size(kind: type[ScanEngine]) -> float:
        return (model._n_bits + 64) * (16 / kind.group_size + 4 * kind.caches_fields)

    def build(kind: type[ScanEngine], setup: Setup) -> Engine:
        return kind(setup, *order())

    def factory(kind: type[ScanEngine], cost: float) -> EngineFactory:
        return EngineFactory(kind.name, partial(build, kind), cost, kind.group_size, (), size(kind))

    if not model._coding.is_binary:
        return [
            factory(kind, kind.update_ns(model, total))
            for kind in categorical_engines(model, total)
        ]
    if isinstance(model, SharedGraph):
        only = SignPlanesEngine if has_only_signs(model.members[0]) else LanesEngine
        return [factory(only, update_ns(only, _USUAL_FLIPS))]
    return [
        factory(kind, cost(kind))
        for kind in ([WideEngine] if needs_wide_fields(model) else SCAN_ENGINES)
        if kind.suits(model.n_units, stats, in_classes)
    ] + (diagonal_engines(model) if in_classes else [])
