"""Gibbs updates of whole sets of units."""

from dataclasses import dataclass

from fastgibbs._chains.contracts import EngineFactory, Sampler
from fastgibbs._chains.engines.selection import block_engines
from fastgibbs._chains.samplers.user import check_compiled
from fastgibbs._models import Model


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

    _draws_layers = True
    _mixes_models = True

    def _resolve(self, model: Model, beta: float) -> Sampler:
        check_compiled(model, type(self).__name__)
        return self

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        return block_engines(model, total)
