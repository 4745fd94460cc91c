"""Row weights that make a cluster of similar sequences count as one."""

import math

import numpy as np

from fastgibbs._checks import check_number, check_threads
from fastgibbs._data.table import Data, as_table
from fastgibbs._kernels.base.bits import aligned_zeros, n_words, to_words
from fastgibbs._kernels.learning.neighbours import BLOCK, Rows, add_neighbours
from fastgibbs._models.cells import cells_of
from fastgibbs._models.units import MAX_STATES, Categories
from fastgibbs._runs.loop import RunLoop


def sequence_weights(
    codes: Data,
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
    codes : Table or array_like, shape (n_rows, n_sites)
        Letters, or whole numbers from 0 to 255. Missing cells count as one more letter.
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
    identity = check_number(identity, "identity", 0)
    threads = check_threads(threads)
    if identity > 1:
        raise ValueError(f"identity is a share from 0 to 1, such as 0.8, got {identity:g}")
    shape = cells_of(codes, "codes").shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"codes must be 2-D, with a row for each sequence, got shape {shape}")
    n_rows, n_sites = shape
    rows = _bit_planes(_letters(as_table(codes, "codes").values))
    limit = n_sites - math.ceil(identity * n_sites * (1 - 1e-7))  # 0.55 * 100 rounds to above 55
    n_blocks = len(rows.planes)
    block_ns = 0.2 * BLOCK * rows.planes[0].size
    counts = np.zeros((2, n_blocks, BLOCK), np.int64)
    n_shifts = n_blocks // 2 + 1
    with RunLoop("weights", "round", n_shifts, progress=progress) as loop:
        for shift in range(n_shifts):
            # Half way round the ring, the later blocks would meet the earlier ones again.
            items = shift if 2 * shift == n_blocks else n_blocks
            add_neighbours(
                rows, limit, shift, counts, items=items, item_ns=block_ns, threads=threads
            )
            if not shift:
                counts[1] = 0  # Inside a block, each pair has been met from both sides.
            loop.advance()
    return 1 / counts.sum(axis=0).ravel()[:n_rows]


def _letters(values: np.ndarray) -> np.ndarray:
    """Return checked codes, with one above the highest in place of NaN."""
    coding = Categories(np.full(values.shape[1], MAX_STATES))
    if values.dtype.kind != "f" or not (holes := np.isnan(values)).any():
        return coding.check(values, "codes")
    codes = coding.check(np.where(holes, 0, values), "codes")
    codes[holes] = codes.max() + 1
    if codes.max() == MAX_STATES:
        raise ValueError(f"codes has missing cells and all {MAX_STATES} letters; fill them in")
    return codes


def _bit_planes(codes: np.ndarray) -> Rows:
    n_planes = next(n for n in (3, 5, 8) if codes.max() < 2**n)  # Each is compiled apart.
    shape = -(-len(codes) // BLOCK), n_words(codes.shape[1]), n_planes, BLOCK
    planes = aligned_zeros(shape, np.uint64)
    for block, start in zip(planes, range(0, len(codes), BLOCK), strict=True):
        part = codes[start : start + BLOCK]
        for plane in range(n_planes):
            block[:, plane, : len(part)] = to_words(part & (1 << plane) > 0).T
    return Rows(planes, tuple(range(n_planes)), len(codes))
