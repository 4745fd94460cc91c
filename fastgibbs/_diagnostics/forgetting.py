"""How many sweeps do chains need to forget their start? Fits ask this of their inner chains."""

from collections.abc import Callable
from functools import singledispatch
from typing import TypeAlias

import numpy as np

from fastgibbs._chains import Ensemble, packed_energy
from fastgibbs._models import Coding, Model, pack
from fastgibbs._models.units import Categories
from fastgibbs._models.units.binary import BinaryUnits

MAX_REMEMBERED = 0.02  # the share of a variance that the start may explain, beyond a test's noise
_NOISE = 3.5  # standard errors; with MAX_REMEMBERED, about one false alarm in 1e5 quantities
_N_PROBES = 4096
# Of every four probes, the first two start from given rows, and the others from such states:
_RANDOM = 2
_ORDERED = 3

# From packed states, and a packed mask of the bits that are held, to running chains.
StartChains: TypeAlias = Callable[[np.ndarray, np.ndarray | None], Ensemble]


def sweeps_to_forget(
    model: Model,
    rows: np.ndarray,
    held: np.ndarray | None,
    start_chains: StartChains,
    max_sweeps: int,
    rng: np.random.Generator,
    threads: int | None,
) -> int:
    """Return the sweeps after which a state has lost nine tenths of its correlations.

    The answer is 0 if `max_sweeps` are not enough. `rows` and `held` are packed, (row, byte).

    Chains go in threes: two from one start, and one from its opposite. The starts are some of the
    rows, random states, and states whose units are all alike, so that a phase which no row shows is
    probed too. While the start matters, the first two stay closer than the first and third.
    """
    chosen = rng.integers(len(rows), size=_N_PROBES)
    rows = rows[chosen]
    free = pack(np.ones(model._n_bits, bool))
    if held is not None:
        free = free & ~held[chosen]
        held = np.tile(held[chosen], (3, 1))
    one, other = (rows & ~free | bits & free for bits in _opposite_starts(model._coding, rows, rng))
    chains = start_chains(np.vstack([one, one, other]), held)
    done = 0
    while 2 * (target := max(done + 1, 3 * done // 2)) <= max_sweeps:
        chains.advance(target - done)
        done = target
        if not _remember_start(model, chains.packed(), threads):
            return 2 * done  # the test sees the square of a correlation
    return 0


def remembered_share(earlier: np.ndarray, later: np.ndarray, n_values: np.ndarray) -> float:
    """Return the share of the variance of (unit, chain) codes that earlier codes explain.

    Three standard errors are taken off. This test suits models that are too large for probes.
    """
    n_units, n_chains = later.shape
    equal_by_chance = sum(
        np.bincount(a, minlength=q) @ np.bincount(b, minlength=q)
        for a, b, q in zip(earlier, later, n_values, strict=True)
    )
    variance = n_units - equal_by_chance / n_chains**2
    changed = (earlier != later).sum(axis=0)
    noise = 3 * changed.std() / n_chains**0.5
    return float((variance - changed.mean() - noise) / (variance + 1e-9))


def _mix_starts(rows: np.ndarray, random: np.ndarray, ordered: np.ndarray | int) -> np.ndarray:
    kind = np.arange(len(rows))[:, None] % 4
    return np.where(kind == _RANDOM, random, np.where(kind == _ORDERED, ordered, rows))


@singledispatch
def _opposite_starts(
    coding: Coding, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return packed starts, and states that differ from them in every unit."""
    raise TypeError(f"units of the kind {type(coding).__name__} have no opposite states")


@_opposite_starts.register
def _(
    coding: BinaryUnits, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    starts = _mix_starts(rows, coding.random_packed(len(rows), rng), 0)
    return starts, ~starts


@_opposite_starts.register
def _(
    coding: Categories, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    n_values = coding.n_values
    random = rng.integers(n_values, size=(len(rows), coding.n_units))
    ordered = rng.integers(n_values.max(), size=(len(rows), 1))
    codes = _mix_starts(coding.unpack(rows), random, ordered)
    moved = codes + rng.integers(1, np.maximum(n_values, 2), size=codes.shape)
    one, other = (pack(coding.to_bits(x % n_values, "starts")) for x in (codes, moved))
    return one, other


def _remember_start(model: Model, packed: np.ndarray, threads: int | None) -> bool:
    """Judge threes of chains by each bit, the energy, and the direction in which most differ."""
    states = model._coding.unpack_bits(packed).astype(np.float32).reshape(3, _N_PROBES, -1)
    energy = packed_energy(model, packed, threads).reshape(3, _N_PROBES)
    near = states[0] - states[1]
    far = states[0] - states[2]
    # The direction comes from some of the chains and is tested on the others.
    n_leading = _N_PROBES // 8
    direction = _widest_direction(far[:n_leading])
    for to_twin, to_opposite in (
        (near, far),
        (energy[0] - energy[1], energy[0] - energy[2]),
        (near[n_leading:] @ direction, far[n_leading:] @ direction),
    ):
        excess = to_opposite**2 - to_twin**2
        allowed = MAX_REMEMBERED * (to_opposite**2).mean(axis=0)
        if (excess.mean(axis=0) > allowed + _NOISE * excess.std(axis=0) / len(excess) ** 0.5).any():
            return True
    return False


def _widest_direction(differences: np.ndarray) -> np.ndarray:
    """Return about the first principal axis of (chain, bit) differences, by the power method."""
    sizes = np.abs(differences)
    direction = sizes.sum(axis=0) * np.sign(differences[sizes.sum(axis=1).argmax()])
    for _ in range(4):
        direction = (differences @ direction) @ differences
        direction /= np.abs(direction).max() + 1e-30
    return direction
