"""The Gibbs samplers, which differ only in the order in which they redraw units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._kernels.sites.colouring import colour_graph
from fastgibbs._models import RBM, Model, matrix_of
from fastgibbs._models.arrays import as_numbers
from fastgibbs._samplers.base import Sampler


@dataclass(frozen=True, eq=False)
class RandomScan(Sampler):
    """Pick a unit at random and redraw it given the others. A sweep is ``n_units`` such steps.

    Each step satisfies detailed balance. Groups of up to 64 chains visit the units in the same
    random order, but each decides with its own random numbers.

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
        q = self.site_probabilities
        if q is not None and len(q) != model.n_units:
            raise ValueError(
                f"site_probabilities has {len(q)} entries; "
                f"give one for each of the model's {model.n_units} units"
            )
        return self


@dataclass(frozen=True, eq=False)
class SystematicScan(Sampler):
    """Redraw units 0, 1, 2, ... in turn. A sweep keeps p stationary, without detailed balance.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.SystematicScan()
    SystematicScan()
    """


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


def resolve_sampler(model: Model, sampler: object, beta: float = 1.0) -> Sampler:
    """Check a sampler against a model; None stands for the model's default."""
    if sampler is None:
        in_blocks = isinstance(model, RBM) or sparse.issparse(matrix_of(model))
        return BlockGibbs() if in_blocks else SystematicScan()
    if not isinstance(sampler, Sampler):
        raise TypeError(
            f"sampler must be an instance such as BlockGibbs() or RandomScan(), got {sampler!r}"
        )
    return sampler._resolve(model, beta)


def colour_classes(model: Model) -> list[np.ndarray]:
    """Return the sets of units that `BlockGibbs` redraws, in order."""
    if isinstance(model, RBM):
        return [np.arange(model.n_visible, model.n_units), np.arange(model.n_visible)]
    graph = sparse.csr_array(matrix_of(model))
    colours = colour_graph(graph.indptr.astype(np.int64), graph.indices.astype(np.int64))
    return np.split(np.argsort(colours, kind="stable"), np.cumsum(np.bincount(colours))[:-1])
