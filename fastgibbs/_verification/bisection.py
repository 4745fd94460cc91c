"""The probabilities that compiled code uses, found by forcing its random words.

A kernel takes a decision by comparing a random 32-bit word with a threshold. With the word forced,
32 rounds of bisection find the threshold, and so the very probability that the kernel uses. In a
categorical model each state of a unit takes one run of words, whose ends are found in turn.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

WORD_ERROR = 2.0**-31
_LOG_ERROR = 4e-5  # in the log-odds, so at most 1e-5 in a probability
_WORST_LOG_ERROR = 4e-3
LAST_WORD = 2**32 - 1


class Reading(NamedTuple):
    """Whether some probabilities are farther from float64 than allowed, and the largest error."""

    faulty: bool
    error: float


def compare_threshold(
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


def compare_runs(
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
    n_chains, radix = expected.shape
    is_lost = False
    first = np.zeros(n_chains, np.int64)
    found = np.zeros(expected.shape)
    for _ in range(radix):
        if not (goes_on := (first <= LAST_WORD) & readable).any():
            break
        digit = draw(np.minimum(first, LAST_WORD).astype(np.uint32))
        last = _last_word(partial(lambda digit, words: draw(words) == digit, digit), first)
        found[np.arange(n_chains), digit] += goes_on * (last + 1 - first) / 2**32
        first = last + 1
        is_lost = is_lost or bool((digit[goes_on] < 0).any())
    errors = np.abs(found - expected) * np.reshape(readable, (-1, 1))
    n_words = np.where(expected == expected.max(axis=1, keepdims=True), radix, 1)
    slopes = expected * (1 - expected) if slopes is None else slopes
    reading = _reading(errors, n_words, slopes, rounding)
    return reading._replace(faulty=reading.faulty or is_lost)


def _last_word(holds: Callable[[np.ndarray], np.ndarray], first: np.ndarray) -> np.ndarray:
    """Bisect for the end of each chain's run of words, from `first` on, for which a test holds."""
    last = first
    for place in range(31, -1, -1):
        words = np.minimum(last + (1 << place), LAST_WORD)
        last = np.where(holds(words.astype(np.uint32)), words, last)
    return last


def _reading(
    errors: np.ndarray, n_words: np.ndarray | int, slope: np.ndarray, rounding: float
) -> Reading:
    allowed = n_words * WORD_ERROR + slope * min(max(_LOG_ERROR, 2 * rounding), _WORST_LOG_ERROR)
    return Reading(bool((errors > allowed).any()), float(errors.max()))
