"""Gibbs updates of whole sets of units."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastgibbs._chains.contracts import EngineFactory, GibbsPart, Sampler
from fastgibbs._chains.engines.categorical_rbm import CategoricalRBMEngine
from fastgibbs._chains.engines.graphs import colour_classes, ordered_scan
from fastgibbs._chains.engines.layered import layered_engines
from fastgibbs._chains.engines.rbm import RBMEngine
from fastgibbs._chains.engines.scan import Order
from fastgibbs._chains.engines.selection import scan_engines
from fastgibbs._models import RBM, CategoricalRBM, Model
from fastgibbs.exact._enumeration.gibbs import in_turn
from fastgibbs.exact._enumeration.space import Space


@dataclass(frozen=True, eq=False)
class BlockGibbs(Sampler):
    """Redraw, one set after another, sets of units that are independent given the rest.

    For an RBM a sweep draws all of h given v, then all of v given h. For other models the sets
    are the classes of a greedy colouring of the graph, such as a lattice's checkerboard.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.Chains(fg.RBM([[1.0]]), 4).sampler
    BlockGibbs()
    """

    _draws_layers = _mixes_models = True

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        def order() -> Order:
            classes = colour_classes(model)
            return ordered_scan(classes), [len(sites) for sites in classes]

        if isinstance(model, RBM):
            return [EngineFactory("rbm", RBMEngine, chain_bytes=4.5 * (model.n_units + 128))]
        if isinstance(model, CategoricalRBM):
            build = partial(CategoricalRBMEngine, total=total)
            return [EngineFactory("rbm", build, chain_bytes=4.5 * (model._n_bits + 128))]
        return scan_engines(model, total, order, in_classes=True) + layered_engines(model)

    def _matrix(self, space: Space, kernel: str | None = None) -> np.ndarray:
        # The units of a class do not see each other, so at once is the same as in turn.
        order = np.concatenate(colour_classes(space.model))
        return in_turn(space.form(), np.searchsorted(space.free, order[~space.held[order]]))

    def _gibbs_parts(self, kernel: str) -> list[GibbsPart]:
        return [GibbsPart(self, kernel)]
