"""Parallel tempering, as settings."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fastgibbs._checks import check_count
from fastgibbs._models import Model
from fastgibbs._models.arrays import as_numbers
from fastgibbs._samplers.base import Sampler
from fastgibbs._samplers.scales import graded_fractions
from fastgibbs._samplers.scans import resolve_sampler

MAX_REPLICAS = 4096


@dataclass(frozen=True, eq=False)
class Tempering(Sampler):
    """Run a replica of each chain at each of several temperatures, and let neighbours swap.

    Hot replicas cross between modes, and swaps carry their states down to the last rung, which
    gives the draws. One step is a sweep of every replica, then swaps of the rungs (0, 1),
    (2, 3), ..., then swaps of (1, 2), (3, 4), ... Rungs j and k swap their states with probability
    ``min(1, exp((beta_k - beta_j) (E_k - E_j)))``, which satisfies detailed balance.

    Parameters
    ----------
    ladder : array_like, optional
        Ascending fractions of the run's `beta`, ending at 1. Without one, `sample` tunes a ladder
        in a seeded pilot run, and other callers get one from the model's energy scales. Both
        start at 0.
    sampler : RandomScan, SystematicScan or BlockGibbs, optional
        What sweeps each replica; by default the model's own default.
    n_replicas : int, optional
        The number of rungs, if there is no `ladder`. By default twice the square root of the
        number of units, and at most 64.
    keep_all : bool, default False
        Whether `sample` also keeps the draws of the hotter rungs.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> chains = fg.Chains(fg.RBM([[8.0]]), 4, sampler=fg.Tempering([0.25, 0.5, 1]), seed=0)
    >>> chains.advance(10)
    >>> chains.sampler.n_replicas, chains.sampler.sampler, chains.states.shape
    (3, BlockGibbs(), (4, 2))
    """

    ladder: Any = None
    sampler: Any = None
    _: KW_ONLY
    n_replicas: Any = None
    keep_all: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.sampler, Tempering) or not isinstance(self.sampler, Sampler | None):
            raise TypeError(
                "Tempering's sampler must be RandomScan(), SystematicScan(), BlockGibbs() or None, "
                f"got {self.sampler!r}"
            )
        if not isinstance(self.keep_all, bool | np.bool_):
            raise TypeError(f"keep_all must be True or False, got {self.keep_all!r}")
        count = self.n_replicas
        if count is not None:
            count = check_count(count, "n_replicas", 2, MAX_REPLICAS)
        if self.ladder is not None:
            object.__setattr__(self, "ladder", _check_ladder(self.ladder))
            if count not in (None, len(self.ladder)):
                raise ValueError(
                    f"the ladder has {len(self.ladder)} rungs, and n_replicas is {count}; "
                    "give only one of them"
                )
            count = len(self.ladder)
        object.__setattr__(self, "n_replicas", count)

    def _resolve(self, model: Model, beta: float) -> Sampler:
        ladder = self.ladder
        if ladder is None:
            count = self.n_replicas or min(64, math.ceil(2 * math.sqrt(model.n_units)))
            ladder = graded_fractions(model, beta, np.linspace(0, 1, count))
        return replace(self, ladder=ladder, sampler=resolve_sampler(model, self.sampler))


def _check_ladder(given: Any) -> np.ndarray:
    if isinstance(given, Sampler):
        raise TypeError(f"the first argument is the ladder; write Tempering(sampler={given!r})")
    ladder = np.array(as_numbers(given, "ladder"), dtype=np.float64)
    if ladder.ndim != 1 or not 2 <= len(ladder) <= MAX_REPLICAS:
        raise ValueError(
            f"ladder must be a list of 2 to {MAX_REPLICAS} fractions of beta, got shape "
            f"{ladder.shape}; for a number of rungs, pass n_replicas"
        )
    if not (ladder[0] >= 0 and (ladder[1:] > ladder[:-1]).all()):
        raise ValueError(
            "ladder must hold fractions of beta, not temperatures, in strictly ascending order "
            f"from at least 0; got {ladder}"
        )
    if abs(ladder[-1] - 1) > 1e-9 or ladder[-2] >= 1:
        raise ValueError(
            f"ladder must end at 1, not {ladder[-1]:g}; divide it by its last entry, "
            "and pass that as the run's beta"
        )
    ladder[-1] = 1.0
    ladder.flags.writeable = False
    return ladder


def replicated(sampler: Sampler) -> tuple[Sampler, int]:
    """Return the sampler that kernels run for a resolved one, and its replicas of each chain."""
    return (sampler.sampler, sampler.n_replicas) if isinstance(sampler, Tempering) else (sampler, 1)
