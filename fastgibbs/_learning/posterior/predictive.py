"""The probability of rows under each of many models, and its mean over them."""

import numpy as np

from fastgibbs._inference.likelihood import ais
from fastgibbs._learning.networks import summed, summed_rbm
from fastgibbs._learning.networks.counting import blocks, unpacked
from fastgibbs._learning.networks.layout import Layout
from fastgibbs._learning.networks.table import Table
from fastgibbs._models import Model

_AFFORDABLE = 2**25  # terms of an exact Z


def _log_sums(layout: Layout, theta: np.ndarray, on: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Return the log total weight of each (row, visible) case under one model."""
    n_visible, ones, rest = on.shape[1], np.ones(len(on)), missing.any(axis=1)
    if n_visible == layout.n_units:
        return summed.log_sums(layout, theta, summed.cases_of(on, missing, ones), 1)[0][0]
    rbm = summed_rbm.layers_of(layout, n_visible, theta[None])
    logs = summed_rbm.complete_sums(rbm, on * 1.0, ones)[0][0]
    if rest.any():
        logs[rest] = summed_rbm.incomplete_sums(rbm, on[rest], missing[rest], ones[rest])[0][0]
    return logs


def log_weights(layout: Layout, theta: np.ndarray, table: Table) -> np.ndarray:
    """Return each row's log-probability under one model, plus log Z."""
    n, n_hidden = table.n_units, layout.n_units - table.n_units
    summed_units = n_hidden * table.incomplete.any() or summed.n_missing(table).max()
    if summed_units > (limit := 16 if n_hidden else 26):
        kind = "hidden units" if n_hidden else "missing cells in a row"
        raise ValueError(f"missing cells can be summed out with up to {limit} {kind}")
    width = n + (2**summed_units if n_hidden else 2**summed_units >> 6)
    parts = [
        _log_sums(layout, theta, unpacked(table.on[rows], n), unpacked(table.missing[rows], n))
        for rows in blocks(len(table.counts), int(width))
    ]
    return np.concatenate(parts)


def z_is_affordable(n_visible: int, n_hidden: int) -> bool:
    """Tell whether Z can be summed for each of many draws."""
    smaller, larger = sorted((n_visible, n_hidden))
    return (16 * larger << smaller if n_hidden else 1 << n_visible) <= _AFFORDABLE


def log_z(
    layout: Layout, theta: np.ndarray, n_visible: int, model: Model, seed: int, threads: int | None
) -> float:
    """Return the log Z of one model, given in both forms."""
    if not z_is_affordable(n_visible, layout.n_units - n_visible):
        return ais(
            model, n_runs=256, n_steps=1000, seed=seed, threads=threads, progress=False
        ).value
    if n_visible < layout.n_units:
        return summed_rbm.log_partition(summed_rbm.layers_of(layout, n_visible, theta[None]))[0][0]
    nothing = np.zeros((1, n_visible), np.uint8)
    return _log_sums(layout, theta, nothing, 1 - nothing)[0]
