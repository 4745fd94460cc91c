"""A fitted model's means and covariances, beside those of a table."""

import warnings
from typing import Any

import numpy as np

from fastgibbs._models import BoltzmannMachine, low_value
from fastgibbs._networks.counting import pair_sums
from fastgibbs._networks.layout import layout_of
from fastgibbs._networks.network import Network
from fastgibbs._networks.simulation import GIBBS_THEN_TEMPERING, free_chains
from fastgibbs._networks.summed import SUMMED_UNITS, cases_of, log_sums
from fastgibbs._networks.table import Table, informative, read_new_rows
from fastgibbs._trace import MixingWarning

_N_CHAINS, _N_DRAWS = 4096, 32


def _products(model: BoltzmannMachine, table: Table, seed: int, threads: int | None) -> np.ndarray:
    """Return the model's E[x x']."""
    n = model.n_units
    if n <= SUMMED_UNITS:
        layout, nothing = layout_of(np.ones((n, n), bool)), np.zeros((1, n), np.uint8)
        theta = layout.flat(model.weights + np.diag(model.bias))
        cases = cases_of(nothing, 1 - nothing, np.ones(1))
        return layout.square(log_sums(layout, theta, cases, threads)[1][0])
    chains = free_chains(table, _N_CHAINS, GIBBS_THEN_TEMPERING, seed, threads)
    chains.tune(model)
    if not chains.mixed:
        message = "the model's chains remember their start, so its moments may be far off"
        warnings.warn(message, MixingWarning, stacklevel=4)
    rows = np.vstack([*chains.draw(model, _N_DRAWS)])
    return pair_sums(rows, n, None, threads) / len(rows)


def compare_moments(
    net: Network, data: Any, row_weights: Any, seed: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the covariances that the data show, as rows of (data, model)."""
    table, low = informative(read_new_rows(data, net.names, row_weights)), low_value(net.model)
    products = _products(net.model.to_boltzmann(), table, seed, threads)
    with np.errstate(invalid="ignore"):  # a unit or a pair that is never seen
        shares = table.cells / table.cells.sum(axis=(0, 1))
    means = np.column_stack([shares[1, 1].diagonal(), products.diagonal()])
    upper = np.triu_indices(table.n_units, 1)
    seen = shares[1, 1] * shares[0, 0] - shares[0, 1] * shares[1, 0]
    pairs = np.column_stack([seen[upper], (products - np.outer(means[:, 1], means[:, 1]))[upper]])
    means, pairs = low + (1 - low) * means, (1 - low) ** 2 * pairs
    return means[np.isfinite(means[:, 0])], pairs[np.isfinite(pairs[:, 0])]
