"""Checking the estimated sums over the hidden units of rows, which can miss a phase too.

Rows get the checked AIS of a whole model, the most suspect first, until it stops making a
difference. A row is the more suspect, the nearer a lower bound comes to its quick estimate.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastgibbs._checks import derive_seed
from fastgibbs._diagnostics.modes import Search, independent_units
from fastgibbs._inference.ais.estimate import estimate
from fastgibbs._inference.ais.sizes import Effort
from fastgibbs._inference.likelihood.hidden_sums import with_zero_hidden
from fastgibbs._models import Model, n_visible, pack
from fastgibbs._runs.progress import progress_bar

_SEARCHED_ROWS, _MODES_A_ROW = 4, 8
_AGREEING_ROWS, _MAX_ROWS = 8, 500
_RUNS = 64
_ROWS_AT_ONCE = 1024
_TOLERANCE = 0.1  # nats


class Sums(NamedTuple):
    """The log of each row's sum, the error of their mean, and any doubts as sentences."""

    values: np.ndarray
    stderr: float
    doubts: list[str]


def check_sums(
    model: Model,
    blocks: Iterable[np.ndarray],
    values: np.ndarray,
    variances: np.ndarray,
    n_steps: int,
    seed: int,
    threads: int | None,
) -> Sums:
    """Return the quick estimates of the rows in `blocks`, with those that fell short replaced."""
    packed = np.concatenate([pack(block) for block in blocks])
    distinct, kinds = np.unique(packed, axis=0, return_inverse=True)
    rows = np.unpackbits(distinct, axis=1, count=n_visible(model), bitorder="little")
    kinds, lowest = kinds.ravel(), np.full(len(rows), np.inf)
    np.minimum.at(lowest, kinds, values - 3 * np.sqrt(variances))
    order = np.argsort(lowest - _bounds(model, rows, seed, threads), kind="stable")

    values, variances, shortfalls = values.copy(), variances.copy(), []
    shared, n_agreeing, n_failed, is_checked = 0.0, 0, 0, np.zeros(len(values), bool)
    with progress_bar(0, "", "step", False) as bar:
        for k in order[:_MAX_ROWS]:
            effort, own_seed = Effort(_RUNS, 2 * n_steps, False), derive_seed(seed, f"row {k}")
            result = estimate(_given(model, rows[k]), 1.0, None, effort, own_seed, threads, bar)[0]
            same = kinds == k
            shortfalls.append(abs(result.value - values[same].mean()))
            allowed = _TOLERANCE + 3 * (min(variances[same].mean(), 0.03) + result.stderr**2) ** 0.5
            n_agreeing = n_agreeing + 1 if shortfalls[-1] < allowed else 0
            is_checked[same] = True
            # The copies of a frequent row may together be the more precise.
            if not n_agreeing or result.stderr**2 < variances[same].mean() / same.sum():
                values[same], variances[same] = result.value, 0.0
                shared += (same.mean() * result.stderr) ** 2
                n_failed += not result.converged
            if n_agreeing == _AGREEING_ROWS:
                break

    # The log of a mean of few weights is too low by about half its variance, in every row alike.
    bias, doubts = variances.mean() / 2, []
    if n_agreeing < _AGREEING_ROWS and not is_checked.all():
        bias += np.mean(shortfalls[-_MAX_ROWS // 5 :]) * (1 - is_checked.mean())
        doubts.append(
            f"the sums over hidden units fell short in the {len(shortfalls)} rows that were "
            f"checked, and may in the rest; raise n_steps, or score {_MAX_ROWS} rows at a time"
        )
    if n_failed:
        doubts.append(f"the sums over hidden units failed in {n_failed} rows; raise n_steps")
    return Sums(values, float(np.sqrt(shared + variances.mean() / len(values) + bias**2)), doubts)


def _given(model: Model, row: np.ndarray) -> Model:
    """Return the model of the hidden units, whose Z is the row's sum."""
    is_hidden = np.arange(model.n_units) >= len(row)
    return model._given(is_hidden, with_zero_hidden(model, row[None])[0])


def _bounds(model: Model, rows: np.ndarray, seed: int, threads: int | None) -> np.ndarray:
    """Bound every row's sum from below, by the modes that the hidden units have under a few."""
    best = np.full(len(rows), -np.inf)
    for k in np.unique(np.linspace(0, len(rows) - 1, _SEARCHED_ROWS, dtype=int)):
        given = _given(model, rows[k])
        search = Search(given, 1.0, 16, derive_seed(seed, f"row {k}"), threads)
        off = pack(np.zeros((_RUNS, given.n_units), bool))
        modes = search.explore(search.profiles(off, off), _RUNS)
        total = np.full(len(rows), -np.inf)
        for on, entropy in zip(*independent_units(modes.log_odds[:_MODES_A_ROW]), strict=True):
            energies = [
                model._energy(np.hstack([part, np.tile(on, (len(part), 1))]))
                for part in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
            ]
            total = np.logaddexp(total, entropy - np.concatenate(energies))
        best = np.maximum(best, total)
    return best
