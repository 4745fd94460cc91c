"""A user's table of codes, as one-hot bits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastgibbs._checks import check_memory
from fastgibbs._kernels.learning.blocks import read_codes
from fastgibbs._learning.networks.counting import blocks, pair_sums
from fastgibbs._learning.networks.table import Table, check_table, number_blocks
from fastgibbs._models import Coding, pack
from fastgibbs._models.categories import encode_categories, has_categories
from fastgibbs._models.data import check_row_weights
from fastgibbs._models.units import Categories, check_n_states
from fastgibbs._sampling.trace.statistics import as_words

MAX_BITS = 2**16 - 1


def codes_of(packed: np.ndarray, coding: Coding) -> np.ndarray:
    """Return the (unit, row) uint8 codes of (row, byte) one-hot rows. A missing cell has 0."""
    codes = np.zeros((coding.n_units, len(packed)), np.uint8)
    read_codes(as_words(packed), coding.unit_of, coding.code_of, codes)
    return codes


@dataclass(frozen=True, eq=False)
class CodeTable(Table):
    """A table with a bit for each state. A missing cell has all its bits set in `missing`."""

    coding: Coding
    categories: list[list[Any]] | None  # what each code of each column stands for

    @property
    def n_bits(self) -> int:
        return self.coding.n_bits

    @cached_property
    def codes(self) -> np.ndarray:
        """(unit, row) uint8."""
        return codes_of(self.on, self.coding)

    @cached_property
    def holes(self) -> np.ndarray:
        """Which cells are missing, (unit, row)."""
        first = self.coding.starts[:-1]
        return (self.missing.T[first >> 3] >> (first & 7).astype(np.uint8)[:, None] & 1).view(bool)

    @cached_property
    def tallies(self) -> np.ndarray:
        """The total count of the rows that show each state."""
        columns = zip(self.codes, self.holes, self.coding.n_states, strict=True)
        return np.concatenate([np.bincount(c, self.counts * ~hole, q) for c, hole, q in columns])

    @cached_property
    def seen(self) -> np.ndarray:
        if not self.incomplete.any():
            return np.ones((self.n_units, self.n_units))
        return pair_sums(pack(~self.holes.T), self.n_units, self.counts, 1) / self.total

    @cached_property
    def means(self) -> np.ndarray:
        """How often each state is seen in its unit, kept off 0 by half a row."""
        tallies = self.tallies + self.counts.mean() / 2
        return tallies / self.coding.spread(np.add.reduceat(tallies, self.coding.starts[:-1]))

    def guesses(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        shares = np.split(self.means, self.coding.starts[1:-1])
        codes = np.column_stack([rng.choice(len(p), n_rows, p=p) for p in shares])
        return pack(self.coding.to_bits(codes, "guesses"))


def is_categorical(data: Any, n_states: Any) -> bool:
    """Tell whether a table is one of categories or codes. Spins are not, though of two states."""
    if has_categories(data):
        return True
    if n_states is None or not (np.size(n_states) and np.all(np.asarray(n_states) == 2)):
        return n_states is not None
    return not any((block == -1).any() for _, block in number_blocks(check_table(data, None)[0]))


def read_code_table(
    data: Any,
    n_states: Any,
    row_weights: Any = None,
    names: Sequence[Any] | None = None,
    categories: list[list[Any]] | None = None,
) -> CodeTable:
    """Check a table of categories, or of codes and NaN. `categories` are an earlier table's."""
    if has_categories(data):
        found = encode_categories(data, categories, missing=True)
        data, categories = np.ma.masked_less(found.codes, 0), found.labels
        names, counted = found.names if names is None else names, found.n_states.clip(1)
        if n_states is not None and (check_n_states(n_states, len(counted)) != counted).any():
            raise ValueError(
                f"the columns have {counted.tolist()} categories, which is not n_states; leave "
                "n_states out, and to add a category that no row has, use a pandas Categorical"
            )
        n_states = counted
    data, names = check_table(data, names)
    n_rows, coding = data.shape[0], Categories(check_n_states(n_states, data.shape[1]))
    if coding.n_bits > MAX_BITS:
        raise ValueError(
            f"the columns have {coding.n_bits:,} states in all, and the limit is {MAX_BITS:,}"
        )
    n_bytes = n_rows * (coding.n_bits + 6 * coding.n_units)
    check_memory(n_bytes, f"a table of {n_rows:,} rows", "fit fewer rows")
    counts = check_row_weights(row_weights, n_rows)
    on, missing = np.empty((2, n_rows, -(-coding.n_bits // 8)), np.uint8)
    for rows, block in number_blocks(data):
        is_nan = block != block
        codes = np.where(is_nan, 0, block)
        valid = (codes >= 0) & (codes < coding.n_states) & (codes == np.floor(codes))
        for row, column in np.argwhere(~valid)[:1]:
            raise ValueError(
                f"column {names[column]!r} has {block[row, column]:g} in row {rows.start + row}, "
                f"which is out of range: it has the codes 0 to {coding.n_states[column] - 1}, "
                "and NaN for a missing cell; codes are whole numbers that start at 0 and stay "
                "below n_states"
            )
        for part in blocks(len(codes), coding.n_bits):
            holes = pack(coding.spread(is_nan[part]))
            missing[rows][part] = holes
            on[rows][part] = pack(coding.to_bits(codes[part], "data")) & ~holes
    return CodeTable(on, missing, counts, names, False, coding, categories)
