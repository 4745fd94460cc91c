"""How many rows of codes lie within a Hamming distance of each row.

Plane p holds bit p of each code, 64 sites to a word, so the sites at which two rows differ are
the OR over the planes of an XOR. Rows come in blocks, as (block, word, plane, row of the block),
which lets one row meet several others in one vector.
"""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import count_ones

BLOCK = 256


class Rows(NamedTuple):
    planes: np.ndarray
    plane_numbers: tuple[int, ...]  # A tuple's length is known to the compiler, which unrolls.
    n_rows: int


@Parallel
def add_neighbours(
    rows: Rows, limit: int, shift: int, counts: np.ndarray, start: int, stop: int
) -> None:
    """Compare blocks `start` to `stop` each with the block `shift` further on, in a ring.

    A pair that differs in at most `limit` sites adds to `counts[0]` of its first row and to
    `counts[1]` of its second, so that no two threads write to one place. Both are (block, row).
    """
    planes = rows.planes
    distances = np.empty(BLOCK, np.int64)
    for first in range(start, stop):
        second = (first + shift) % len(planes)
        n_others = min(BLOCK, rows.n_rows - second * BLOCK)
        of_others = counts[1, second]
        for i in range(min(BLOCK, rows.n_rows - first * BLOCK)):
            for j in range(n_others):
                distances[j] = 0
            for word in range(planes.shape[1]):
                own, others = planes[first, word], planes[second, word]
                for j in range(n_others):
                    differ = np.uint64(0)
                    for p in range(len(rows.plane_numbers)):
                        differ |= own[p, i] ^ others[p, j]
                    distances[j] += count_ones(differ)
            n_near = np.int64(0)
            for j in range(n_others):
                is_near = np.int64(distances[j] <= limit)
                of_others[j] += is_near
                n_near += is_near
            counts[0, first, i] += n_near
