"""Parallel tempering."""

import math
import operator
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial, reduce
from statistics import NormalDist
from typing import Any

import numpy as np

from fastgibbs._chains.contracts import EngineFactory, GibbsPart, Sampler, Snapshot
from fastgibbs._chains.engines.houdayer import SECOND, HoudayerEngine
from fastgibbs._chains.engines.tempering import TemperedEngine, tempering_arrays
from fastgibbs._chains.samplers.defaults import gibbs_sampler, resolve_sampler
from fastgibbs._checks import check_count, derive_seed
from fastgibbs._models import Model
from fastgibbs._models.arrays import Matrix, as_numbers
from fastgibbs._models.base import check_binary
from fastgibbs._models.scales import graded_fractions
from fastgibbs.exact._enumeration.clusters import houdayer_matrices
from fastgibbs.exact._enumeration.replicas import in_each_of_two, swap_matrices
from fastgibbs.exact._enumeration.space import Space

MAX_REPLICAS = 4096
_PILOT_CHAINS = 16
_PILOT_ROUNDS = (8, 8, 16, 32, 64, 128, 256)  # sweeps; early rounds need only be roughly right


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
    sampler : sampler, optional
        What sweeps each replica, any but `Tempering`; by default the model's Gibbs sampler.
    n_replicas : int, optional
        The number of rungs, if there is no `ladder`. By default twice the square root of the
        number of units, and at most 64.
    keep_all : bool, default False
        Whether `sample` also keeps the draws of the hotter rungs.
    houdayer : bool, default False
        Give each chain a second ladder, and end each step with Houdayer's move on every rung: a
        connected cluster of the units in which the two replicas differ is flipped in both. The
        draws come from the first ladder. This speeds up spin glasses in two dimensions.

    Notes
    -----
    Aim at `Trace.swap_rates` between 0.2 and 0.8, by changing `n_replicas`. A chain learns the
    weights of the modes only through `Trace.round_trips`, which stay rare across a strong
    first-order transition whatever the ladder. Pass ``trace.sampler`` to another call to reuse a
    tuned ladder.

    All replicas of a chain start at its `init`, and share its clamp. The ladder of `Chains` stays
    when the model changes. In three dimensions or more, Houdayer's cluster holds nearly all units
    that differ, and does little.

    The fixed order of the swaps breaks detailed balance, which helps: a replica keeps its direction
    along the ladder until a swap fails. The pilot of `sample` takes 512 sweeps on up to 16 chains,
    and moves the rungs until all pairs swap about equally often. The run then starts afresh.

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
    houdayer: bool = False
    _has_replicas = True

    def __post_init__(self) -> None:
        inner = self.sampler
        if inner is not None and (not isinstance(inner, Sampler) or inner._has_replicas):
            raise TypeError(f"Tempering's sampler must be None or any other sampler, got {inner!r}")
        for name in "keep_all", "houdayer":
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, got {flag!r}")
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
        if self.houdayer:
            check_binary(model, "Tempering(houdayer=True)")
        ladder = self.ladder
        if ladder is None:
            count = self.n_replicas or min(64, math.ceil(2 * math.sqrt(model.n_units)))
            ladder = graded_fractions(model, beta, np.linspace(0, 1, count))
        inner = resolve_sampler(model, self.sampler or gibbs_sampler(model), beta)
        return replace(self, ladder=ladder, sampler=inner)

    def _settings(self) -> dict[str, Any]:
        # Stores compare their settings, and those of plain tempering have no such key.
        return {k: v for k, v in super()._settings().items() if k != "houdayer" or v}

    def _parts(self) -> Iterator[Sampler]:
        yield self
        yield from () if self.sampler is None else self.sampler._parts()

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        ladders = [
            inner._replace(
                build=partial(TemperedEngine, inner, self.ladder, self.keep_all),
                group_size=inner.group_size // math.gcd(inner.group_size, self.n_replicas),
                chain_bytes=self.n_replicas * (inner.chain_bytes + 64),
            )
            for inner in self.sampler._engines(model, total * len(self._fractions))
        ]
        if not self.houdayer:
            return ladders
        return [
            one._replace(
                build=partial(HoudayerEngine, one),
                group_size=one.group_size // math.gcd(one.group_size, 2),
                chain_bytes=2 * one.chain_bytes + self.n_replicas * (model.n_units + 64) / 2,
            )
            for one in ladders
        ]

    def _matrix(self, space: Space, kernel: str | None = None) -> np.ndarray | None:
        sweep = self.sampler._sweep_matrix([space.at(part) for part in self._fractions], kernel)
        swaps = reduce(operator.matmul, self._swap_matrices(space))
        return None if sweep is None else np.ascontiguousarray(sweep @ swaps)

    def _swap_matrices(self, space: Space) -> list[Matrix]:
        swaps = swap_matrices(space.form(), self.ladder)
        if not self.houdayer:
            return swaps
        return in_each_of_two(swaps) + houdayer_matrices(space, self.n_replicas)

    def _gibbs_parts(self, kernel: str) -> list[GibbsPart]:
        parts = self.sampler._gibbs_parts(kernel)
        return [part._replace(fraction=fraction) for fraction in self.ladder for part in parts]

    def _two_rungs(self, fraction: float) -> Sampler:
        """Return the sampler in which one swap can be read out alone."""
        return Tempering([fraction, 1], self.sampler)

    @property
    def _fractions(self) -> np.ndarray:
        return np.tile(self.ladder, 2) if self.houdayer else self.ladder

    @property
    def _kept_rungs(self) -> tuple[float, ...]:
        return tuple(self.ladder.tolist()) if self.keep_all else ()

    def _new_arrays(self, packed: np.ndarray) -> dict[str, np.ndarray]:
        arrays = tempering_arrays(packed, self.n_replicas)
        if self.houdayer:
            arrays |= {SECOND + k: v.copy() for k, v in (arrays | {"packed": packed}).items()}
        return arrays

    def _check_arrays(self, arrays: dict[str, np.ndarray], held: np.ndarray) -> None:
        shown = arrays["packed"][:, None]
        for name, array in arrays.items():
            if name.endswith("slots") and (np.sort(array) != np.arange(self.n_replicas)).any():
                raise ValueError(f"{name} does not put one replica on each rung")
            if name.endswith(("hotter", "packed")):
                states = array.reshape(len(array), -1, array.shape[-1])
                if ((states ^ shown) & held[:, None]).any():
                    raise ValueError(
                        f"{name} differs from packed in a clamped unit or in the padding"
                    )

    @property
    def _left_to_pilot(self) -> tuple[str, ...]:
        return ("ladder",) if self.ladder is None else ()

    def _tuned(self, snapshot: Snapshot, threads: int | None) -> Sampler:
        """Move the inner rungs, so that all pairs swap equally often."""
        count, n_units = min(snapshot.n_chains, _PILOT_CHAINS), snapshot.model.n_units
        chosen = np.arange(count) * snapshot.n_chains // count
        arrays = {name: array[chosen] for name, array in snapshot.arrays.items()}
        seed, step, before = derive_seed(snapshot.seed, "pilot"), 0, arrays["swaps"]
        plain = replace(self, houdayer=False)  # swap rates are the same
        pilot: Any = replace(snapshot, sampler=plain, seed=seed, arrays=arrays, total=count)
        pilot = pilot.engine(threads)
        for n_sweeps in _PILOT_ROUNDS:
            pilot.run(step, n_sweeps * n_units)
            swaps = pilot.save()["swaps"]
            rates = ((swaps - before).sum(axis=0) + 0.5) / (count * n_sweeps + 1)  # never 0 or 1
            pilot.ladder = _check_ladder(_level(pilot.ladder, rates))
            step, before = step + n_sweeps * n_units, swaps
        return replace(self, ladder=pilot.ladder)


def _level(ladder: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Place the rungs at equal distances.

    For Gaussian energies of spread s, rungs that differ by d swap at the rate
    ``2 Phi(-d s / sqrt 2)``. Inverting this gives a distance that adds up along the ladder.
    """
    distances = [-NormalDist().inv_cdf(rate / 2) for rate in rates]
    marks = np.concatenate([[0.0], np.cumsum(distances)])
    return np.interp(np.linspace(0, marks[-1], len(ladder)), marks, ladder)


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
