"""Row weights that make a cluster of similar sequences count as one."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._checks import check_number, check_threads
from fastgibbs._kernels.base.bits import aligned_zeros, n_words, to_words
from fastgibbs._kernels.learning.neighbours import BLOCK, Rows, add_neighbours
from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.units import MAX_STATES, Categories
from fastgibbs._runs.progress import progress_bar


def sequence_weights(
    codes: ArrayLike,
    identity: float = 0.8,
    *,
    threads: int | None = None,
    progress: bool | None = None,
) -> np.ndarray:
    """Return the usual weights of an alignment's sequences, for use as `row_weights`.

    A row's weight is 1 over the number of rows, itself included, that equal it in at least the
    share `identity` of the sites. A gap counts as any other letter. The time grows with the square
    of the number of rows.

    Parameters
    ----------
    codes : array_like, shape (n_rows, n_sites)
        Whole numbers from 0 to 255, as `read_data` returns them.
    identity : float, default 0.8
        From 0 to 1. At 1, only copies share their weight.
    threads : int, optional
        The most threads to use. The result does not depend on it.
    progress : bool, optional
        Whether to show a bar; by default only for long work in a terminal or notebook.

    Returns
    -------
    ndarray, shape (n_rows,)
        Their sum is the effective number of sequences.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> fg.sequence_weights([[1, 2, 3, 4, 5], [1, 2, 3, 4, 0], [5, 4, 3, 2, 1]])
    array([0.5, 0.5, 1. ])
    """
    identity, threads = check_number(identity, "identity", 0), check_threads(threads)
    if identity > 1:
        raise ValueError(f"identity is a share from 0 to 1, such as 0.8, got {identity:g}")
    table = as_numbers(codes, "codes")
    if table.ndim != 2 or not table.size:
        raise ValueError(
            f"codes must be 2-D, with a row for each sequence, got shape {table.shape}"
        )
    n_rows, n_sites = table.shape
    rows = _bit_planes(Categories(np.full(n_sites, MAX_STATES)).check(table, "codes"))
    limit = n_sites - math.ceil(identity * n_sites * (1 - 1e-7))  # 0.55 * 100 rounds to above 55
    n_blocks, block_ns = len(rows.planes), 0.2 * BLOCK * rows.planes[0].size
    counts = np.zeros((2, n_blocks, BLOCK), np.int64)
    n_shifts = n_blocks // 2 + 1
    with progress_bar(n_shifts, "weights", "round", progress) as bar:
        for shift in range(n_shifts):
            # Half way round the ring, the later blocks would meet the earlier ones again.
            items = shift if 2 * shift == n_blocks else n_blocks
            add_neighbours(
                rows, limit, shift, counts, items=items, item_ns=block_ns, threads=threads
            )
            if not shift:
                counts[1] = 0  # Inside a block, each pair has been met from both sides.
            bar.update()
    return 1 / counts.sum(axis=0).ravel()[:n_rows]


def _bit_planes(codes: np.ndarray) -> Rows:
    n_planes = next(n for n in (3, 5, 8) if codes.max() < 2**n)  # Each is compiled apart.
    shape = -(-len(codes) // BLOCK), n_words(codes.shape[1]), n_planes, BLOCK
    planes = aligned_zeros(shape, np.uint64)
    for block, start in zip(planes, range(0, len(codes), BLOCK), strict=True):
        part = codes[start : start + BLOCK]
        for plane in range(n_planes):
            block[:, plane, : len(part)] = to_words(part & (1 << plane) > 0).T
    return Rows(planes, tuple(range(n_planes)), len(codes))
