"""A test of independent moves against a transition matrix.

Given its start, a move has a known probability of each of many events: that it ends in a given
state, with a given bit on, or with two units in agreement. Moves with like probabilities are
pooled. If n of them have the mean probability q and the event occurs in a share f, a count so far
out has a chance of at most ``exp(-n KL(f, q))`` on each side (Hoeffding 1963). That holds for
counts of any size, so a union over the pools bounds the false-alarm rate with no approximation.
"""

import itertools
from typing import NamedTuple

import numpy as np

from fastgibbs._models.arrays import Matrix
from fastgibbs.exact._enumeration.digits import Digits

_MAX_PAIRS, _MAX_BITS = 21, 64
_MAX_LISTED_STATES = 256
_POOL_EDGES = 1 / (1 + np.exp(-np.array([-12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12.0])))


class ExpectedTransitions(NamedTuple):
    """What `n_steps` steps do from each state."""

    n_steps: int
    p: np.ndarray  # the stationary distribution
    events: np.ndarray  # (state, event) bool
    chances: np.ndarray  # (start, event): the probability of ending in the event
    matrix: Matrix | None  # of all n_steps, where it is at hand


def some_bits(digits: Digits, at_most: int) -> np.ndarray:
    """Return a (bit, state) table of all bits, or of `at_most` that are evenly spaced."""
    n_bits = digits.starts[-1]
    chosen = np.linspace(0, n_bits - 1, min(n_bits, at_most)).round().astype(int)
    codes = digits.codes(np.arange(digits.n_states)).T
    return codes[digits.unit_of[chosen]] == digits.digit_of[chosen, None]


def events_of(p: np.ndarray, digits: Digits, max_pairs: int | None = None) -> np.ndarray:
    """Return a (state, event) table: a bit is on, two units agree, the state is a likely one.

    Pairs of units that are close in number come first.
    """
    codes = digits.codes(np.arange(len(p))).T[digits.radices > 1]
    pairs = sorted(itertools.combinations(range(len(codes)), 2), key=lambda pair: pair[1] - pair[0])
    agree = (codes[i] == codes[j] for i, j in pairs[:max_pairs])
    likely = p >= np.quantile(p, 0.5, weights=p, method="inverted_cdf")
    return np.column_stack([*some_bits(digits, _MAX_BITS), *agree, likely])


def expected_transitions(
    matrix: Matrix, p: np.ndarray, n_steps: int, digits: Digits
) -> ExpectedTransitions:
    """Work out the probabilities of the events after some steps."""
    events = events_of(p, digits, _MAX_PAIRS)
    listed = len(p) <= _MAX_LISTED_STATES
    chances = np.eye(len(p)) if listed else events.astype(np.float64)
    for _ in range(n_steps):
        chances = matrix @ chances
    if listed:
        return ExpectedTransitions(n_steps, p, events, chances @ events, chances)
    return ExpectedTransitions(n_steps, p, events, chances, matrix if n_steps == 1 else None)


def surprise(count: np.ndarray, expected: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Return ``n KL(count / n, expected / n)`` between two coins."""
    from scipy.special import rel_entr

    # The floor is the rounding of a probability near 1.
    return rel_entr(count, expected) + rel_entr(n - count, np.maximum(n - expected, 1e-15 * n))


def p_value(expected: ExpectedTransitions, starts: np.ndarray, ends: np.ndarray) -> float:
    """Bound the chance that moves which follow the matrix fit it as badly as these."""
    pools = [
        _pooled(chance[starts], event[ends], event[starts])
        for event, chance in zip(expected.events.T, expected.chances.T, strict=True)
    ]
    if expected.matrix is not None:
        if not expected.matrix[starts, ends].all():
            return 0.0
        pools.append(_pooled(expected.matrix.diagonal()[starts], starts == ends, False))
    n_states = len(expected.p)
    if n_states <= _MAX_LISTED_STATES:
        counts = np.bincount(starts * n_states + ends, minlength=n_states**2).reshape(n_states, -1)
        n = counts.sum(axis=1, keepdims=True)
        means = n * expected.matrix
        pools.append(surprise(counts, means, n)[means > 0])
    surprises = np.concatenate(pools)
    return min(1.0, 2 * len(surprises) * float(np.exp(-surprises.max())))


def _pooled(chance: np.ndarray, occurred: np.ndarray, held_before: np.ndarray | bool) -> np.ndarray:
    """Return the surprise of each pool of moves, and of all of them together."""
    pool = 2 * np.searchsorted(_POOL_EDGES, chance) + held_before
    sums = np.array([np.bincount(pool, weights) for weights in (occurred, chance, None)])
    return surprise(*np.column_stack([sums[:, sums[2] > 0], sums.sum(axis=1)]))
