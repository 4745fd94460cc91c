"""Pairwise Markov networks in the UAI format.

The file is a stream of words: MARKOV, the number of variables, the size of each, the number of
factors, each factor's variables, and then each factor's table, its last variable changing fastest.
Comments are lines that start with c, # or %, and the rest of a line after a #.
Nothing is allocated for a count before the words that it counts have been read.
"""

import functools
import math
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fastgibbs._checks import check_memory
from fastgibbs._data.readers.text import Line, parse_number, quote
from fastgibbs._models import BoltzmannMachine, Model, Potts
from fastgibbs._models.units import MAX_STATES

_COMMENT = re.compile(r"^\s*(c\b|[#%]).*|\s#.*", re.IGNORECASE)


def is_uai(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines, comments included, is in this format."""
    _, word = next(_split(first_lines), (0, ""))
    return word.upper().startswith(("MARKOV", "BAYES"))


class _Factor(NamedTuple):
    scope: list[int]
    log: np.ndarray  # An axis for each variable, and -inf for an entry of zero.
    first_zero: str  # Where that stands in the file, if there is one.


def read_uai(lines: Iterable[Line]) -> Model:
    """Return the model for which exp(-energy) is the product of the factors, so Z is the same."""
    words = _Words(lines)
    if (kind := words.word("the kind of network")).upper() != "MARKOV":
        raise words.error(f"the network is {quote(kind)}, and only MARKOV networks can be read")
    n_units = words.count("the number of variables")
    sizes = []
    for unit in range(n_units):
        size = words.count(f"the size of variable {unit} of {n_units:,}")
        if not 1 <= size <= MAX_STATES:
            raise words.error(f"variable {unit} has {size} values, and may have 1 to {MAX_STATES}")
        sizes.append(size)
    n_factors = words.count("the number of factors")
    scopes = [_scope(words, f"factor {i} of {n_factors:,}", n_units) for i in range(n_factors)]
    factors = [
        _factor(words, f"the table of factor {i}", scope, [sizes[unit] for unit in scope])
        for i, scope in enumerate(scopes)
    ]
    words.finish()
    if set(sizes) <= {2} and not any(factor.first_zero for factor in factors):
        return _binary_model(n_units, factors)
    return _potts_model(sizes, factors)


def _binary_model(n_units: int, factors: list[_Factor]) -> BoltzmannMachine:
    bias = np.zeros(n_units)
    constant = 0.0
    couplings: dict[tuple[int, int], float] = {}
    for scope, table, _ in factors:
        log = table.ravel().tolist()
        constant += log[0]
        if scope:
            bias[scope[-1]] += log[1] - log[0]
        if len(scope) == 2:
            bias[scope[0]] += log[2] - log[0]
            pair = min(scope), max(scope)
            couplings[pair] = couplings.get(pair, 0.0) + log[3] - log[2] - log[1] + log[0]

    pairs = np.array(list(couplings), dtype=np.int64).reshape(-1, 2)
    values = np.array(list(couplings.values()), dtype=np.float64)
    upper = scipy.sparse.csr_array((values, tuple(pairs.T)), shape=(n_units, n_units))
    return BoltzmannMachine(upper + upper.T, bias, offset=-constant)


def _potts_model(sizes: list[int], factors: list[_Factor]) -> Potts:
    starts = np.cumsum([0, *sizes])
    n_bits = int(starts[-1])
    check_memory(64 * n_bits, f"a model of {n_bits:,} states", "use a smaller network")
    allowed = _allowed_states(sizes, [factor for factor in factors if factor.first_zero])
    field = np.where(np.concatenate(allowed), 0.0, -np.inf)
    constant = 0.0
    entries = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
    for scope, log, _ in factors:
        finite = np.where(np.isfinite(log), log, 0.0)  # The others are of forbidden states.
        if len(scope) == 2:
            rows, columns = np.nonzero(finite)
            values = finite[rows, columns]
            entries.append((values, starts[scope[0]] + rows, starts[scope[1]] + columns))
        elif scope:
            field[starts[scope[0]] : starts[scope[0] + 1]] += finite
        else:
            constant += float(finite)
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    half = scipy.sparse.csr_array((values, (rows, columns)), shape=(n_bits, n_bits))
    return Potts(half + half.T, field, n_states=sizes, offset=-constant)


def _allowed_states(sizes: list[int], with_zeros: list[_Factor]) -> list[np.ndarray]:
    """Return a mask for each variable, if forbidding the other states accounts for every zero.

    A state is forbidden if some factor is zero for it, whichever allowed state its partner has.
    Each such state may take others with it.
    """
    allowed = [np.ones(size, bool) for size in sizes]
    factors_of = defaultdict(list)
    for factor in with_zeros:
        for unit in factor.scope:
            factors_of[unit].append(factor)

    def allowed_in(factor: _Factor) -> np.ndarray:
        masks = (allowed[unit] for unit in factor.scope)
        return functools.reduce(np.logical_and.outer, masks, np.array(True))

    waiting = deque(with_zeros)
    while waiting:
        factor = waiting.popleft()
        possible = np.isfinite(factor.log) & allowed_in(factor)
        if not possible.any():
            raise ValueError(f"{factor.first_zero} has zeros that leave no state possible")
        for axis, unit in enumerate(factor.scope):
            left = np.moveaxis(possible, axis, 0).reshape(sizes[unit], -1).any(axis=1)
            if (left != allowed[unit]).any():
                allowed[unit] = left
                waiting.extend(factors_of[unit])
    for factor in with_zeros:
        for a, b in np.argwhere(np.isinf(factor.log) & allowed_in(factor))[:1]:
            raise ValueError(
                f"{factor.first_zero} has a zero for the pair of states ({a}, {b}), and a model "
                "can only forbid single states; put a small positive number in its place"
            )
    return allowed


def _split(lines: Iterable[Line]) -> Iterator[tuple[int, str]]:
    return ((line, word) for line, text in lines for word in _COMMENT.sub("", text).split())


class _Words:
    """A file's words, one at a time, with the line that the last one stood on."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._words = _split(lines)
        self._line = 0

    def word(self, what: str) -> str:
        self._line, word = next(self._words, (self._line, ""))
        if not word:
            raise ValueError(f"the file ends before {what}; it is cut short, or a count is wrong")
        return word

    def count(self, what: str) -> int:
        word = self.word(what)
        if not (word.isascii() and word.isdigit() and len(word) < 19):
            raise self.error(f"expected a whole number as {what}, found {quote(word)}")
        return int(word)

    def finish(self) -> None:
        for line, word in self._words:
            raise ValueError(
                f"line {line}: {quote(word)} follows the last table; "
                "remove it, or correct the number of factors"
            )

    def error(self, message: str) -> ValueError:
        return ValueError(f"line {self._line}: {message}")


def _scope(words: _Words, factor: str, n_units: int) -> list[int]:
    size = words.count(f"the size of {factor}")
    if size > 2:
        raise words.error(f"{factor} joins {size} variables, and at most 2 can be read")
    scope = [words.count(f"a variable of {factor}") for _ in range(size)]
    if max(scope, default=-1) >= n_units:
        raise words.error(f"{factor} has variable {max(scope)}; number them 0 to {n_units - 1}")
    if len(set(scope)) < size:
        raise words.error(f"{factor} has variable {scope[0]} twice")
    return scope


def _factor(words: _Words, table: str, scope: list[int], shape: list[int]) -> _Factor:
    if (size := words.count(f"the size of {table}")) != math.prod(shape):
        raise words.error(f"{table} has {size} entries, and its variables need {math.prod(shape)}")
    logs = []
    first_zero = ""
    for _ in range(size):
        word = words.word(f"the end of {table}")
        entry = parse_number(word)
        if entry is None or entry < 0:
            raise words.error(f"{table} has {quote(word)}; entries must be positive numbers or 0")
        if entry == 0 and not first_zero:
            first_zero = str(words.error(table))
        logs.append(math.log(entry) if entry else -math.inf)
    return _Factor(scope, np.reshape(logs, shape), first_zero)
