"""A search for a model's modes: regions that a Gibbs chain does not soon leave.

Short chains start from many states. Each is summed up by its *profile*: how often each unit was on
in the first half of its draws, and in the second. Two chains are in different modes if they differ
from each other by more than their halves do. Independent units with a mode's means give a lower
bound on log Z, the mean-field bound, which is near that mode's share if it is tight.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._chains import packed_energy, resume, start_gibbs
from fastgibbs._checks import derive_seed
from fastgibbs._models import Model, low_value, pack, unpack_bits
from fastgibbs._models.arrays import product
from fastgibbs._models.marginals import mean_energy
from fastgibbs._models.scales import field_moments

MAX_MODES = 32
_HALF = 32  # draws
_MARGIN = _HALF**4 / 2  # half the `_distance` that one frozen unit makes
_HELD_SWEEPS = 3
_MAX_ROUNDS = 8
_MAX_VALUES = 2**22  # chains x units that are in hand at once
_MEAN_FIELD_STEPS = 3


@dataclass(frozen=True)
class Modes:
    """Modes, from the highest bound down."""

    centres: np.ndarray  # (mode, unit) int16: the mean half of its chains' profiles
    radii: np.ndarray  # (mode,): the `_distance` within which nearly all such halves lie
    log_odds: np.ndarray  # (mode, unit), of independent units that resemble it
    bounds: np.ndarray  # (mode,)

    def __len__(self) -> int:
        return len(self.bounds)

    def contain(self, profiles: np.ndarray) -> np.ndarray:
        """Say which chains spent the first half of their draws in one of these modes."""
        inside = np.zeros(len(profiles), bool)
        for part in _parts(len(profiles), max(1, _MAX_VALUES // profiles.shape[-1])):
            first = profiles[part, 0].astype(np.int16)
            for centre, radius in zip(self.centres, self.radii, strict=True):
                inside[part] |= _distance(first, centre) < radius
        return inside

    def nearest(self, bits: np.ndarray) -> np.ndarray:
        """Return the mode whose centre is nearest to each (..., unit) state."""
        centres = self.centres.astype(np.float64)  # whole numbers, so BLAS rounds nothing
        return np.argmax(bits @ centres.T - (centres**2).sum(axis=1) / (2 * _HALF), axis=-1)


class Search:
    """Short chains at `beta`. Those from far-fetched starts get `burn_in` sweeps to settle."""

    def __init__(
        self, model: Model, beta: float, burn_in: int, seed: int, threads: int | None
    ) -> None:
        self.model, self.beta, self.threads = model, beta, threads
        self._burn_in, self._rng = burn_in, np.random.default_rng(derive_seed(seed, "modes"))
        self._at_once = max(8, _MAX_VALUES // model._n_bits)

    @cached_property
    def _form(self) -> tuple[Any, np.ndarray, float]:
        return self.model._pairwise()

    def profiles(self, packed: np.ndarray, held: np.ndarray | None = None) -> np.ndarray:
        """Run a chain from each state.

        Given a packed mask, the chains first settle: with those units held, and then all free.
        """
        parts = _parts(len(packed), max(64, self._at_once))
        runs = (self._draws(packed[p], None if held is None else held[p]) for p in parts)
        return np.concatenate([self._profiles(draws) for draws in runs])

    def weigh(self, packed: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the profiles of a few chains, and an upper bound on their region's log weight.

        No distribution has more entropy than independent units with its means.
        """
        draws = self._draws(packed, None)
        profiles, energies = self._profiles(draws), packed_energy(self.model, draws, self.threads)
        entropy = self.independent(self._log_odds(profiles))[1]
        return profiles, float(entropy - self.beta * energies.mean())

    def _draws(self, packed: np.ndarray, held: np.ndarray | None) -> np.ndarray:
        seed = int(self._rng.integers(2**63))
        chains = resume(
            start_gibbs(self.model, len(packed), beta=self.beta, seed=seed), self.threads
        )
        chains.set_packed(packed)
        if held is not None:
            chains.set_clamp(held)
            chains.advance(_HELD_SWEEPS)
            chains.set_clamp(None)
            chains.advance(self._burn_in)
        return chains.record(2 * _HALF, 1)

    def _profiles(self, draws: np.ndarray) -> np.ndarray:
        profiles = np.zeros((len(draws), 2, self.model._n_bits), np.uint8)
        for k in range(2 * _HALF):
            profiles[:, k // _HALF] += unpack_bits(self.model, draws[:, k])
        return profiles

    def label(self, modes: Modes, packed: np.ndarray) -> np.ndarray:
        """Return the mode of each state, or ``len(modes)`` if a chain from it is in none."""
        labels = np.empty(len(packed), int)
        for part in _parts(len(packed), max(64, self._at_once)):
            nearest = modes.nearest(unpack_bits(self.model, packed[part]))
            labels[part] = np.where(modes.contain(self.profiles(packed[part])), nearest, len(modes))
        return labels

    def group(self, profiles: np.ndarray) -> Modes:
        """Sort chains into modes, and return the best `MAX_MODES`."""
        parts = _parts(len(profiles), self._at_once)
        bounds = np.concatenate([self._bound(self._log_odds(profiles[p, None]))[0] for p in parts])
        noises = _distance(profiles[:, 0].astype(np.int16), profiles[:, 1])
        # A chain that changes its mode on the way is a poor example of either.
        left = np.argsort(noises / _MARGIN - bounds, kind="stable")
        found: list[tuple[Any, ...]] = []
        while len(left) and len(found) < min(MAX_MODES, self._at_once):
            apart = _apart(profiles[left], noises[left])
            members, left = left[~apart], left[apart]
            noise = min(np.median(noises[members]), _MARGIN + 2 * noises[members[0]])
            alike = profiles[members[noises[members] <= _MARGIN + 2 * noise]]
            centre = alike.mean(axis=(0, 1)).round().astype(np.int16)
            found.append((centre, _MARGIN + 3 * noise, self._log_odds(alike)))
        centres, radii, log_odds = map(np.array, zip(*found, strict=True))
        fitted, bound = self._fit(log_odds)
        order = np.argsort(-bound, kind="stable")
        return Modes(centres[order], radii[order], fitted[order], bound[order])

    def explore(self, profiles: np.ndarray, n_starts: int, log_z: float = -np.inf) -> Modes:
        """Look for more modes near those of these chains, while that adds to the known `log_z`."""
        n_starts = min(n_starts, self._at_once)
        modes = self.group(profiles)
        for _ in range(_MAX_ROUNDS):
            before = np.logaddexp.reduce(modes.bounds)
            states, held = self._starts(modes, n_starts)
            found = self.profiles(pack(states), pack(held))
            if not (new := ~modes.contain(found)).any():
                break
            profiles = np.concatenate([profiles, found[new]])
            modes = self.group(profiles)
            after = np.logaddexp.reduce(modes.bounds)
            gain = np.logaddexp(after, log_z) - np.logaddexp(before, log_z)
            if gain < (1e-4 if after > log_z + 0.1 else 0.01):  # go far if modes were missed
                break
        return modes

    def _starts(self, modes: Modes, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Return n changed copies of the modes, at least 8, and the units to hold in each."""
        coding, weights = self.model._coding, np.exp(modes.bounds - modes.bounds[0]) + 0.01
        known = coding.likeliest(modes.log_odds)
        states = known[self._rng.choice(len(modes), n, p=weights / weights.sum())]
        if not coding.is_binary:
            return self._categorical_starts(states, np.logical_or.reduce(known))
        held = np.zeros_like(states)
        # All off, all on, random, and mirror images.
        plain = max(5, n // 8)
        states[:plain] ^= True
        states[0], states[1], states[2] = False, True, self._rng.random(states.shape[1]) < 0.5
        # The difference between two modes, made to a third: groups of units may tip separately.
        a, b = (index[: n // 4] for index in np.tril_indices(len(modes) * (len(modes) > 2), -1))
        mixed = plain + len(a)
        states[plain:mixed] ^= known[a] ^ known[b]
        held[3:mixed:2, self.model._widths[-1] :] = True  # or an RBM's sweep would forget h
        held[mixed:] = self._tip(states[mixed:])
        return states, held

    def all_alike(self) -> tuple[np.ndarray, np.ndarray]:
        """Return for each code a packed state with it in all units that allow it, and a mask."""
        coding = self.model._coding
        states = [
            pack(coding.likeliest(unpack_bits(self.model, m) - 0.5)) for m in coding.state_masks
        ]
        return np.array(states), np.tile(np.bitwise_or.reduce(coding.state_masks), (len(states), 1))

    def _categorical_starts(
        self, states: np.ndarray, used: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `_starts`: one code in all units, random codes, and one changed unit, supported.

        Every other change prefers a state that no known mode has `used`.
        """
        coding, rng, n = self.model._coding, self._rng, len(states)
        strengths = np.zeros(coding.n_bits)
        strengths[coding.allowed] = self._strengths + np.finfo(float).tiny
        scores = strengths * ~states * rng.random(states.shape) ** 4
        scores[::2, used] /= 100
        bits = np.argmax(scores, axis=1)
        push = self._support(bits, np.ones(n))
        push[coding.unit_of == coding.unit_of[bits, None]] = 0
        push[np.arange(n), bits] = 2
        push[abs(push) < rng.uniform(0, 0.5, (n, 1))] = 0
        plain = max(5, min(n // 3, len(coding.state_masks) + 1))
        codes = np.resize(rng.permutation(len(coding.state_masks)), plain - 1)
        push[0] = rng.normal(size=coding.n_bits)
        push[1:plain] = unpack_bits(self.model, coding.state_masks[codes])
        held = coding.spread(np.logical_or.reduceat(push != 0, coding.starts[:-1], axis=1))
        return coding.likeliest(push + 1e-3 * (states - 0.5)), held

    def _support(self, bits: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Return in turn the pull of a bit on all others: direct, none, and through two others."""
        matrix = self._form[0]
        push = matrix[bits].toarray() if sparse.issparse(matrix) else matrix[bits]
        push = _scaled(push) * signs[:, None]
        push[1::3] = 0
        for _ in range(2):
            push[2::3] = _scaled(product(push[2::3], matrix))
        return push

    def _tip(self, states: np.ndarray) -> np.ndarray:
        """Flip one unit of each state, strong units first, and return the units to hold.

        In two states of three, the units that bear on it, directly or through two others, are set
        to support the flip. That tips a whole group of cooperating units, whatever their signs.
        """
        rng, rows = self._rng, np.arange(len(states))
        order = np.argsort(-self._strengths / rng.exponential(size=states.shape[1]), kind="stable")
        units = np.resize(order, len(states))
        values = ~states[rows, units]
        push = self._support(units, np.where(values, 1, -1))
        held = abs(push) > rng.uniform(0, 0.5, (len(states), 1))
        states[held] = push[held] > 0
        states[rows, units], held[rows, units] = values, True
        return held

    @cached_property
    def _strengths(self) -> np.ndarray:
        return field_moments(self.model)[1]

    def independent(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like `independent_units`, also where a row has a log weight for each state of a unit."""
        if (coding := self.model._coding).is_binary:
            return independent_units(log_odds)
        on, normalisers = coding.softmax(log_odds)
        return on, normalisers.sum(axis=-1) - (on * log_odds).sum(axis=-1)

    def _log_odds(self, profiles: np.ndarray) -> np.ndarray:
        """Pool (..., chain, half, bit) profiles into finite log-odds, or log weights of states."""
        on, coding = profiles.sum(axis=(-3, -2), dtype=np.int64), self.model._coding
        off = profiles.shape[-3] * 2 * _HALF - on
        off[..., : coding.n_bits - coding.n_binary] = 1
        return np.log((on + 0.1) / (off + 0.1))

    def _fit(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the best of a few mean-field steps, which remove the noise, and its bound."""
        best, (top, trial) = log_odds, self._bound(log_odds)
        for _ in range(_MEAN_FIELD_STEPS):
            bound, following = self._bound(trial)
            best, top = np.where((bound > top)[:, None], trial, best), np.maximum(bound, top)
            trial = following
        return best, top

    def _bound(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bound of each row of independent units, and the log-odds that they exert."""
        (on, entropy), low = self.independent(log_odds), low_value(self.model)
        energy, fields = mean_energy(self._form, low + (1 - low) * on)
        return entropy - self.beta * energy, self.beta * (1 - low) * fields


def independent_units(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities of (..., unit) independent units, and each row's entropy."""
    size = abs(log_odds)
    odds = np.exp(-size)
    rare = odds / (1 + odds)
    return np.where(log_odds > 0, 1 - rare, rare), (np.log1p(odds) + rare * size).sum(axis=-1)


def _parts(n: int, step: int) -> list[slice]:
    return [slice(first, first + step) for first in range(0, n, step)]


def _scaled(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(abs(rows).max(axis=1, keepdims=True), np.finfo(float).tiny)


def _distance(halves: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Sum fourth powers, in which a few frozen units stand out from thousands of noisy ones."""
    return _squares((halves - other) ** 2)


def _apart(profiles: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Say which chains differ from the first, in both halves, by more than their noise."""
    first, second = (profiles.astype(np.int16) - profiles[0]).swapaxes(0, 1)
    return _squares(np.maximum(first * second, 0)) > _MARGIN + noise + noise[0]


def _squares(counts: np.ndarray) -> np.ndarray:
    return np.square(counts, dtype=np.int32).sum(axis=-1, dtype=np.int64)
