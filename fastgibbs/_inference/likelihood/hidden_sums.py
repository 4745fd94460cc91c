"""The hidden units of rows of data: sums over them, and draws of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._chains import Ensemble
from fastgibbs._checks import derive_seed
from fastgibbs._inference.ais.paths import TemperaturePath
from fastgibbs._inference.ais.weights import average
from fastgibbs._models import (
    RBM,
    BoltzmannMachine,
    CategoricalRBM,
    Model,
    from_bits,
    n_visible,
    pack,
)
from fastgibbs._models.arrays import product

_MAX_LISTED = 10  # coupled hidden units whose states are summed one by one
_RUNS_PER_ROW = 8
_ROWS_AT_ONCE = 256


def with_zero_hidden(model: Model, rows: np.ndarray) -> np.ndarray:
    """Return whole states, as bools, for rows of visible units."""
    return np.pad(rows, ((0, 0), (0, model._n_bits - rows.shape[1])))


def anneal_hidden(
    model: Model, rows: np.ndarray, n_steps: int, seed: int, threads: int | None
) -> tuple[Ensemble, np.ndarray]:
    """Run AIS over the hidden units, once for each row. Return the runs and their log-weights."""
    path = TemperaturePath(model, 1.0, threads, lambda _: None)
    runs = path.begin(len(rows), seed)
    held = pack(with_zero_hidden(model, np.ones_like(rows)))
    runs.set_packed(runs.packed() & ~held | pack(with_zero_hidden(model, rows)))
    runs.set_clamp(held)
    log_weights = path.follow(runs, path.fractions(np.linspace(0, 1, n_steps + 1)))
    return runs, log_weights + (model._n_bits - rows.shape[1]) * np.log(2)


def log_marginals(
    model: Model, blocks: Iterable[np.ndarray], n_steps: int, seed: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``log sum_h exp(-E(v, h))`` for each row v, and its variance if it is estimated."""
    values: list[np.ndarray] = []
    variances, summable = [], is_summable(model)
    for block in blocks:
        for rows in np.split(block, range(_ROWS_AT_ONCE, len(block), _ROWS_AT_ONCE)):
            if summable:
                value, variance = _exact_sums(model, rows), np.zeros(len(rows))
            else:
                own_seed = derive_seed(seed, f"rows {len(values)}")
                repeated = rows.repeat(_RUNS_PER_ROW, axis=0)
                _, log_weights = anneal_hidden(model, repeated, n_steps, own_seed, threads)
                value, variance = average(log_weights.reshape(len(rows), -1))
            values.append(value)
            variances.append(variance)
    return np.concatenate(values), np.concatenate(variances)


def is_summable(model: Model) -> bool:
    """Say whether the hidden units are few, or not coupled to each other."""
    if not isinstance(model, BoltzmannMachine) or model.n_hidden <= _MAX_LISTED:
        return True
    return not _among_hidden(model).count_nonzero()


def _among_hidden(model: BoltzmannMachine) -> Any:
    return sparse.csr_array(model.weights[model.n_visible :, model.n_visible :])


def _exact_sums(model: Model, rows: np.ndarray) -> np.ndarray:
    if isinstance(model, RBM | CategoricalRBM):
        return -model._free_energy(rows.astype(np.float64))
    visible_part = -model.energy(from_bits(model, with_zero_hidden(model, rows)))
    if not isinstance(model, BoltzmannMachine) or not model.n_hidden:
        return visible_part
    first, among = n_visible(model), _among_hidden(model)
    fields = product(rows.astype(np.float64), model.weights[:first, first:]) + model.bias[first:]
    if not among.count_nonzero():
        return visible_part + np.logaddexp(0, fields).sum(axis=1)
    h = (np.arange(2**model.n_hidden)[:, None] >> np.arange(model.n_hidden) & 1).astype(np.float64)
    return visible_part + np.logaddexp.reduce(
        product(h, fields.T).T + (product(h, among) * h).sum(axis=1) / 2, axis=1
    )
