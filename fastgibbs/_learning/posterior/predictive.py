"""The probability of rows under one draw of the parameters."""

import numpy as np

from fastgibbs._inference.ais import ais
from fastgibbs._learning.networks.counting import blocks
from fastgibbs._learning.networks.index import PairIndex
from fastgibbs._learning.networks.rows import CountedRows
from fastgibbs._learning.networks.summed import log_weights
from fastgibbs._models.units.coding import count_bits

_AFFORDABLE = 2**25  # terms of an exact Z
_MAX_MISSING = 26
_MAX_HIDDEN = 16  # of an RBM, if rows have missing cells


def z_is_affordable(index: PairIndex) -> bool:
    """Tell whether Z can be summed for each of many draws."""
    smaller, larger = sorted((index.n_visible, index.n_hidden))
    n_terms = 16 * larger * 2**smaller if index.n_hidden else 2**index.n_visible
    return n_terms <= _AFFORDABLE


def in_blocks(rows: CountedRows, index: PairIndex) -> list[CountedRows]:
    """Add the hidden units to visible rows, and cut them into blocks that are quick to sum."""
    if index.n_hidden:
        n_summed = index.n_hidden if rows.incomplete.any() else 0
        _check_summed(n_summed, _MAX_HIDDEN, "hidden units")
        row_cost = 2**n_summed
    else:
        n_summed = int(count_bits(rows.missing).max())
        _check_summed(n_summed, _MAX_MISSING, "missing cells in a row")
        row_cost = 2**n_summed // 64  # The kernel keeps no list of the states.
    rows = rows.with_hidden(index.n_hidden)
    return [rows.take(block) for block in blocks(len(rows), index.n_visible + row_cost)]


def log_probabilities(
    parts: list[CountedRows], index: PairIndex, theta: np.ndarray, seed: int, threads: int | None
) -> np.ndarray:
    """Return the log-probability of each row of some blocks. `seed` is for a Z by AIS."""
    if z_is_affordable(index):
        log_z = log_weights(CountedRows.blank(index.coding), index, theta)[0]
    else:
        model = index.user_model(theta)
        log_z = ais(
            model, n_runs=256, n_steps=1000, seed=seed, threads=threads, progress=False
        ).value
    return np.concatenate([log_weights(part, index, theta) for part in parts]) - log_z


def _check_summed(n_summed: int, limit: int, what: str) -> None:
    if n_summed > limit:
        raise ValueError(f"missing cells can be summed out with up to {limit} {what}")
