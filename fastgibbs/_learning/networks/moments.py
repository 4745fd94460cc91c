"""A fitted model's means and covariances, beside those of a table."""

import warnings
from typing import Any

import numpy as np

from fastgibbs._checks import check_memory
from fastgibbs._learning.networks.counting import pair_sums
from fastgibbs._learning.networks.layout import layout_of
from fastgibbs._learning.networks.network import Network
from fastgibbs._learning.networks.potts import read_code_table
from fastgibbs._learning.networks.simulation import GIBBS_THEN_TEMPERING, free_chains
from fastgibbs._learning.networks.summed import SUMMED_UNITS, cases_of, log_sums
from fastgibbs._learning.networks.table import Table, check_column_order, informative, read_new_rows
from fastgibbs._models import BoltzmannMachine, Model, low_value
from fastgibbs._models.data import check_width
from fastgibbs._sampling.trace import MixingWarning

_N_CHAINS, _N_DRAWS = 4096, 32


def _products(model: BoltzmannMachine, table: Table, seed: int, threads: int | None) -> np.ndarray:
    """Return the model's E[x x']."""
    n = model.n_units
    if n <= SUMMED_UNITS:
        layout, nothing = layout_of(np.ones((n, n), bool)), np.zeros((1, n), np.uint8)
        theta = layout.flat(model.weights + np.diag(model.bias))
        cases = cases_of(nothing, 1 - nothing, np.ones(1))
        return layout.square(log_sums(layout, theta, cases, threads)[1][0])
    return _sampled_products(model, table, seed, threads)


def _sampled_products(model: Model, table: Table, seed: int, threads: int | None) -> np.ndarray:
    chains = free_chains(table, _N_CHAINS, GIBBS_THEN_TEMPERING, seed, threads)
    chains.tune(model)
    if not chains.mixed:
        message = "the model's chains remember their start, so its moments may be far off"
        warnings.warn(message, MixingWarning, stacklevel=5)
    rows = np.vstack([*chains.draw(model, _N_DRAWS)])
    return pair_sums(rows, model._n_bits, None, threads) / len(rows)


def _of_states(
    net: Network, data: Any, row_weights: Any, seed: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Do as `compare_moments` does, for the states of categorical units."""
    coding = net.model._coding
    check_column_order(data, net.names)
    check_width(np.shape(data), "data", coding.n_units)
    check_memory(48 * coding.n_bits**2, f"the moments of {coding.n_bits:,} states", "use fewer")
    table = informative(
        read_code_table(data, coding.n_states, row_weights, categories=net.categories)
    )
    products = _sampled_products(net.model, table, seed, threads)
    both = pair_sums(table.on, coding.n_bits, table.counts, threads)
    a, b = np.nonzero(coding.unit_of[:, None] < coding.unit_of)
    i, j = coding.unit_of[a], coding.unit_of[b]
    beside = both @ coding.members  # (state, unit): the rows with the state that show the unit
    totals, own = coding.members.T @ beside, products.diagonal()
    with np.errstate(invalid="ignore"):  # a unit or a pair that is never seen
        means = np.column_stack([both.diagonal() / coding.spread(totals.diagonal()), own])
        seen = (both[a, b] - beside[a, j] * beside[b, i] / totals[i, j]) / totals[i, j]
    pairs = np.column_stack([seen, products[a, b] - own[a] * own[b]])
    return means[np.isfinite(means[:, 0])], pairs[np.isfinite(seen)]


def compare_moments(
    net: Network, data: Any, row_weights: Any, seed: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the covariances that the data show, as rows of (data, model)."""
    if not net.model._coding.is_binary:
        return _of_states(net, data, row_weights, seed, threads)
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
