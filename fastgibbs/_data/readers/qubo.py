"""QUBO and Ising files. Each model's energy is what the format's own solvers minimize.

| format | numbered from | an entry off the diagonal | aim |
|---|---|---|---|
| Biq Mac | 1 | counts twice | minimize |
| OR-Library | 1 | counts twice | maximize |
| qbsolv | 0 | counts once | minimize |
| dimod's COO | any | counts once, and repeats add up | minimize |
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from fastgibbs._data.readers.pairs import (
    Labelled,
    check_counts,
    each_once,
    labelled,
    numbered,
    pair_rows,
    read_pairs,
    whole_numbers,
)
from fastgibbs._data.readers.text import Line, Row, parse_number, quote
from fastgibbs._models import BoltzmannMachine, Ising
from fastgibbs._models.qubo import qubo_terms


def read_biqmac(lines: Iterable[Line]) -> Labelled:
    """Read `n m` and then m entries `i j q` of a symmetric matrix."""
    rows = _below_titles(lines)
    return _symmetric(_counts(rows), rows, 1.0)


def read_or_library(lines: Iterable[Line], problem: int | None) -> Labelled:
    """Read a number of problems, each as Biq Mac's but to be maximized, and return one of them."""
    rows = _below_titles(lines)
    (n_problems,) = _counts(rows, 1)
    if not 1 <= (problem or 1) <= n_problems or (problem is None and n_problems > 1):
        raise ValueError(
            f"this OR-Library file holds {n_problems:,} problems; choose one with problem=N, from 1"
        )
    for _ in range((problem or 1) - 1):
        for _ in itertools.islice(rows, _counts(rows)[1]):
            pass
    counts = _counts(rows)
    is_last = (problem or 1) == n_problems
    return _symmetric(counts, rows if is_last else itertools.islice(rows, counts[1]), -1.0)


def read_qbsolv(lines: Iterable[Line]) -> Labelled:
    """Read `p qubo topology maxNodes nNodes nCouplers` and then those lines `i j q`."""
    lines = (line for line in lines if line[1].lstrip()[0] not in "cC")
    line, text = next(lines)
    if len(text.split()) != 6 or not (counts := whole_numbers(text.split()[3:])):
        raise ValueError(
            f"line {line} is {quote(text)}; expected 'p qubo 0 maxNodes nNodes nCouplers'"
        )
    pairs = read_pairs(pair_rows(lines))
    check_counts(counts[0], counts[1] + counts[2], len(pairs.lines), "nodes and couplers")
    pairs = each_once(numbered(pairs, counts[0], 0), mirrors=False)
    return BoltzmannMachine.from_qubo(pairs.matrix(pairs.values)), pairs.names


def read_terms(lines: Iterable[Line], spins: bool) -> Labelled:
    """Read lines `i j q`, each a term `q x_i x_j`, or `q x_i` if i is j.

    As in dimod, only the numbers that occur are variables.
    """
    pairs = labelled(read_pairs(_below_titles(lines)), unused=False)
    kind = Ising if spins else BoltzmannMachine
    return kind(*qubo_terms(pairs.matrix(pairs.values))), pairs.names


def _below_titles(lines: Iterable[Line]) -> Iterator[Row]:
    """Return the rows from the first that is neither a title nor the columns' names."""

    def is_title(row: Row) -> bool:
        numbers = [parse_number(cell) for cell in row[1]]
        return (numbers[0] is None and numbers[-1] is None) or (
            None in numbers and len(numbers) != 3
        )

    return itertools.dropwhile(is_title, pair_rows(lines))


def _counts(rows: Iterator[Row], n_counts: int = 2) -> list[int]:
    line, cells = next(rows, (0, []))
    if len(cells) != n_counts or not (counts := whole_numbers(cells)) or max(counts) >= 2**62:
        found = f"line {line} is {quote(' '.join(cells))}" if line else "the file is cut short"
        wanted = "numbers of variables and entries" if n_counts == 2 else "number of problems"
        raise ValueError(f"{found}; expected the {wanted}")
    return counts


def _symmetric(counts: list[int], rows: Iterable[Row], sign: float) -> Labelled:
    pairs = read_pairs(rows)
    check_counts(counts[0], counts[1], len(pairs.lines), "entries")
    pairs = each_once(numbered(pairs, counts[0]))
    with np.errstate(over="ignore"):  # The model refuses what is not finite.
        values = pairs.values * np.where(pairs.first == pairs.second, sign, 2 * sign)
    return BoltzmannMachine.from_qubo(pairs.matrix(values)), pairs.names
