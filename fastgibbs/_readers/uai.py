"""Binary pairwise Markov networks in the UAI format.

The file is a stream of words: MARKOV, the number of variables, the size of each, the number of
factors, each factor's variables, and then each factor's table, its last variable changing fastest.
Comments are lines that start with c, # or %, and the rest of a line after a #.
Nothing is allocated for a count before the words that it counts have been read.
"""

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse

from fastgibbs._models import BoltzmannMachine
from fastgibbs._readers.text import Line, parse_number, quote

_COMMENT = re.compile(r"^\s*(c\b|[#%]).*|\s#.*", re.IGNORECASE)


def is_uai(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines, comments included, is in this format."""
    _, word = next(_split(first_lines), (0, ""))
    return word.upper().startswith(("MARKOV", "BAYES"))


def read_uai(lines: Iterable[Line]) -> BoltzmannMachine:
    """Return the model for which exp(-energy) is the product of the factors, so Z is the same."""
    words = _Words(lines)
    if (kind := words.word("the kind of network")).upper() != "MARKOV":
        raise words.error(f"the network is {quote(kind)}, and only MARKOV networks can be read")
    n_units = words.count("the number of variables")
    for unit in range(n_units):
        if (size := words.count(f"the size of variable {unit} of {n_units:,}")) != 2:
            raise words.error(f"variable {unit} has {size} values, and each must have 2")
    n_factors = words.count("the number of factors")
    scopes = [_scope(words, f"factor {i} of {n_factors:,}", n_units) for i in range(n_factors)]

    bias, constant = np.zeros(n_units), 0.0
    couplings: dict[tuple[int, int], float] = {}
    for factor, scope in enumerate(scopes):
        log = _log_table(words, f"the table of factor {factor}", len(scope))
        constant += log[0]
        if scope:
            bias[scope[-1]] += log[1] - log[0]
        if len(scope) == 2:
            bias[scope[0]] += log[2] - log[0]
            pair = min(scope), max(scope)
            couplings[pair] = couplings.get(pair, 0.0) + log[3] - log[2] - log[1] + log[0]
    words.finish()

    pairs = np.array(list(couplings), dtype=np.int64).reshape(-1, 2)
    values = np.array(list(couplings.values()), dtype=np.float64)
    upper = scipy.sparse.csr_array((values, tuple(pairs.T)), shape=(n_units, n_units))
    return BoltzmannMachine(upper + upper.T, bias, offset=-constant)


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


def _log_table(words: _Words, table: str, n_variables: int) -> list[float]:
    if (size := words.count(f"the size of {table}")) != 2**n_variables:
        raise words.error(f"{table} has {size} entries, and its variables need {2**n_variables}")
    logs = []
    for _ in range(size):
        word = words.word(f"the end of {table}")
        entry = parse_number(word)
        if entry is None or entry < 0:
            raise words.error(f"{table} has {quote(word)}; entries must be plain positive numbers")
        if entry == 0:
            raise words.error(
                f"{table} has a zero, which no finite energy can express; "
                "put a small positive number in its place"
            )
        logs.append(math.log(entry))
    return logs
