"""How often two units are on together, from bit planes: (unit, word), one bit for each state."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import count_ones


class Pairs(NamedTuple):
    """Unit i heads pairs `offsets[i]:offsets[i + 1]`; its partners begin at `partners[first[i]]`.

    This is CSR, except that the rows of a dense matrix share one list of partners.
    """

    offsets: np.ndarray
    first: np.ndarray
    partners: np.ndarray


@Parallel
def add_pair_counts(
    planes: np.ndarray, pairs: Pairs, counts: np.ndarray, start: int, stop: int
) -> None:
    """Add to `counts`, (pair,), for the pairs that units `start` to `stop` head."""
    for i in range(start, stop):
        for k in range(pairs.offsets[i + 1] - pairs.offsets[i]):
            j = pairs.partners[pairs.first[i] + k]
            both = 0
            for word in range(planes.shape[1]):
                both += count_ones(planes[i, word] & planes[j, word])
            counts[pairs.offsets[i] + k] += both
