"""Probabilities read out of the compiled code.

A kernel takes a decision by comparing a random 32-bit word with a threshold. With the word forced,
32 rounds of bisection find the threshold, and so the very probability that the kernel uses. In a
categorical model each state of a unit takes one run of words, whose ends are found in turn.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._chains import Ensemble, resume, start
from fastgibbs._chains.contracts import Sampler
from fastgibbs._models import from_bits, pack, unpack_bits
from fastgibbs.exact._enumeration.clusters import bond_strengths, spin_rows
from fastgibbs.exact._enumeration.potts_clusters import potts_rows
from fastgibbs.exact._enumeration.space import Space
from fastgibbs.exact._enumeration.sums import log_probabilities

MAX_CHAINS = 2**14
_WORD_ERROR = 2.0**-31
_LOG_ERROR = 4e-5  # in the log-odds, so at most 1e-5 in a probability
_WORST_LOG_ERROR = 4e-3
_LAST_WORD = 2**32 - 1


class Reading(NamedTuple):
    """Whether some probabilities are farther from float64 than allowed, and the largest error."""

    faulty: bool
    error: float


def open_chains(
    space: Space, sampler: Sampler, kernel: str | None, n_chains: int, seed: int = 0
) -> Ensemble:
    """Return production chains on the named kernel, with the space's units clamped."""
    snapshot = start(
        space.model,
        n_chains,
        sampler=sampler,
        beta=space.beta,
        init=from_bits(space.model, space.whole_states(np.array(0))),
        clamp=space.held if space.held.any() else None,
        seed=seed,
    )
    if kernel is not None:  # some kernels are offered only to a run of many chains
        snapshot = replace(snapshot, total=MAX_CHAINS)
    return resume(snapshot, kernel=kernel)


class _LoneUnit:
    """Chains in some states of a space, in which only the free unit number `bit` can move."""

    def __init__(
        self, space: Space, sampler: Sampler, kernel: str, bit: int, states: np.ndarray
    ) -> None:
        self.unit = space.free[bit]
        alone = np.arange(space.model.n_units) == self.unit
        self.space, self.before = space.holding(~alone), space.whole_states(states)
        self._chains = open_chains(self.space, sampler._for_unit(alone), kernel, len(states))
        self._n_steps = 1 if sampler._single_steps else space.model.n_units
        self._packed, self._own = pack(self.before), space.model._coding.spread(alone)
        self._choices = self.space.whole_states(np.arange(self.space.n_states))[:, self._own]
        self.engine: Any = self._chains.engine
        self.rounding = space.beta * self.engine.field_error
        self.old = self._digit(self.before)

    def _digit(self, states: np.ndarray) -> np.ndarray:
        digits = self.space.digits.index(states[:, self.space.free_bits]) % len(self._choices)
        return np.where((self._choices[digits] == states[:, self._own]).all(axis=1), digits, -1)

    def step(self, *forced: Any) -> np.ndarray:
        """Return the unit's digit after a forced step, or -1 if it is in no allowed state."""
        self._chains.set_packed(self._packed)
        self.engine.force(*forced)
        self._chains.step(self._n_steps)
        return self._digit(unpack_bits(self.space.model, self._chains.packed()))

    def moves(self, *forced: Any) -> np.ndarray:
        """Tell whether a forced step changes the unit."""
        return self.step(*forced) != self.old


def read_conditional(
    space: Space, sampler: Sampler, kernel: str, bit: int, states: np.ndarray
) -> list[Reading]:
    """Read the probabilities of the free unit number `bit`, from each of some states."""
    lone, table = _LoneUnit(space, sampler, kernel, bit, states), space.form().conditionals(bit)
    slower, _, faster = np.unravel_index(states, table.shape)
    chances, paths = table[slower, :, faster], lone.engine.code_paths()
    if not space.model._coding.is_binary:
        return [_compare_runs(lone.step, chances, lone.rounding) for _ in paths]
    off, on = chances.T
    return [_compare(lambda w: lone.step(w) == 1, on, on * off, lone.rounding) for _ in paths]


def read_cluster(
    space: Space, sampler: Sampler, kernel: str, bit: int, states: np.ndarray
) -> list[Reading]:
    """Read the probabilities that a free unit's strongest bond opens, and that it changes alone.

    All other units are clamped, so it changes just if its word says so and no bond opens.
    """
    lone = _LoneUnit(space, sampler, kernel, bit, states)
    if not space.model._coding.is_binary:
        return _read_potts_cluster(lone, sampler)
    before, unit, (couplings, fields) = lone.before, lone.unit, spin_rows(lone.space)
    opens = -np.expm1(-bond_strengths(couplings, before == before[:, [unit]]).max(axis=1))
    turns = sampler._flip_chance(np.where(before[:, unit], -2, 2) * fields)
    # Where one of the two is beyond any word, the unit never flips, and the other cannot be read.
    can_turn, can_close = turns > 2 * _WORD_ERROR, opens < 1 - 2 * _WORD_ERROR
    rounding = lone.rounding
    return [
        _compare(lambda w: ~lone.moves(w, 0, unit), opens, opens * (1 - opens), rounding, can_turn),
        _compare(lambda w: lone.moves(_LAST_WORD, w, unit), turns, turns, rounding, can_close),
    ]


def _read_potts_cluster(lone: _LoneUnit, sampler: Sampler) -> list[Reading]:
    """An engine's forced seed is the unit, plus `n_units` times the number of the proposal."""
    model, ((strengths,), (fields,)) = lone.space.model, potts_rows(lone.space)
    colours = from_bits(model, lone.before).astype(np.intp)
    opens = -np.expm1(-(strengths * (colours == colours[:, [lone.unit]])).max(axis=1))
    can_close, readings = opens < 1 - 2 * _WORD_ERROR, []
    for k, (chances, slopes) in enumerate(sampler._colour_chances(fields, colours[:, lone.unit])):
        seed, allowed = lone.unit + model.n_units * k, np.isfinite(fields)
        draw = partial(lambda seed, words: lone.step(_LAST_WORD, words, seed), seed)
        readings.append(
            _compare_runs(draw, chances[:, allowed], lone.rounding, slopes[:, allowed], can_close)
        )
    # The first word or the last moves the unit, unless its fields leave no word to other colours.
    words = np.where(lone.moves(_LAST_WORD, 0, lone.unit), 0, _LAST_WORD).astype(np.uint32)
    can_move = lone.moves(_LAST_WORD, words, lone.unit)

    def stays(bond_words: np.ndarray) -> np.ndarray:
        return ~lone.moves(bond_words, words, lone.unit)

    return [*readings, _compare(stays, opens, opens * (1 - opens), lone.rounding, can_move)]


def read_swaps(space: Space, sampler: Any, kernel: str, pairs: np.ndarray) -> list[Reading]:
    """Read the probability that each two neighbouring rungs swap the (n, 2) states `pairs`."""
    return [
        _read_swap(space.at(cold), sampler._two_rungs(hot / cold), kernel, pairs)
        for hot, cold in pairwise(sampler.ladder)
    ]


def _read_swap(space: Space, sampler: Sampler, kernel: str, pairs: np.ndarray) -> Reading:
    engine: Any = open_chains(space, sampler, kernel, len(pairs)).engine
    packed = pack(space.whole_states(pairs))

    def swaps(words: np.ndarray) -> np.ndarray:
        engine.load_replicas(packed)
        engine.swap(0, words)
        return (engine.replicas() == packed[:, ::-1]).all(axis=(1, 2))

    hot, cold = log_probabilities(space.form())[pairs.T]
    accept = np.exp(np.minimum(0, (1 - sampler._fractions[0]) * (hot - cold)))
    return _compare(swaps, accept, accept, space.beta * space.model.n_units * engine.field_error)


def _compare(
    decide: Callable[[np.ndarray], np.ndarray],
    expected: np.ndarray,
    slope: np.ndarray,
    rounding: float,
    readable: np.ndarray | bool = True,
) -> Reading:
    """Bisect each chain's threshold, and compare it with the probability `expected`.

    `slope` is that probability's derivative in its exponent, and `rounding` the kernel's own bound
    on the exponent's error. So the tolerance shrinks in the tails, down to the size of a word.
    """
    last_yes = _last_word(decide, np.zeros(len(expected), np.int64))
    errors = np.abs((last_yes + 0.5) / 2**32 - expected) * readable
    return _reading(errors, 1, slope, rounding)


def _compare_runs(
    draw: Callable[[np.ndarray], np.ndarray],
    expected: np.ndarray,
    rounding: float,
    slopes: np.ndarray | None = None,
    readable: np.ndarray | bool = True,
) -> Reading:
    """Measure the run of words that draws each digit, against (chain, digit) probabilities.

    The slopes are by default those of a softmax. Its likeliest digit may take the words that the
    rounding of all others leaves.
    """
    (n_chains, radix), is_lost = expected.shape, False
    first, found = np.zeros(n_chains, np.int64), np.zeros(expected.shape)
    for _ in range(radix):
        if not (goes_on := (first <= _LAST_WORD) & readable).any():
            break
        digit = draw(np.minimum(first, _LAST_WORD).astype(np.uint32))
        last = _last_word(partial(lambda digit, words: draw(words) == digit, digit), first)
        found[np.arange(n_chains), digit] += goes_on * (last + 1 - first) / 2**32
        first, is_lost = last + 1, is_lost or bool((digit[goes_on] < 0).any())
    errors = np.abs(found - expected) * np.reshape(readable, (-1, 1))
    n_words = np.where(expected == expected.max(axis=1, keepdims=True), radix, 1)
    slopes = expected * (1 - expected) if slopes is None else slopes
    reading = _reading(errors, n_words, slopes, rounding)
    return reading._replace(faulty=reading.faulty or is_lost)


def _last_word(holds: Callable[[np.ndarray], np.ndarray], first: np.ndarray) -> np.ndarray:
    """Bisect for the end of each chain's run of words, from `first` on, for which a test holds."""
    last = first
    for place in range(31, -1, -1):
        words = np.minimum(last + (1 << place), _LAST_WORD)
        last = np.where(holds(words.astype(np.uint32)), words, last)
    return last


def _reading(
    errors: np.ndarray, n_words: np.ndarray | int, slope: np.ndarray, rounding: float
) -> Reading:
    allowed = n_words * _WORD_ERROR + slope * min(max(_LOG_ERROR, 2 * rounding), _WORST_LOG_ERROR)
    return Reading(bool((errors > allowed).any()), float(errors.max()))
