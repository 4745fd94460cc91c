"""A fitted model's means and covariances, beside those of a table."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._checks import check_memory
from fastgibbs._data.table import Data
from fastgibbs._diagnostics import MixingWarning
from fastgibbs._learning.networks.counting import pair_sums
from fastgibbs._learning.networks.network import Network
from fastgibbs._learning.networks.rows import CountedRows, new_rows
from fastgibbs._learning.networks.simulation import GIBBS_THEN_TEMPERING, free_chains
from fastgibbs._models import PairwiseModel
from fastgibbs.exact._enumeration.digits import Digits
from fastgibbs.exact._enumeration.quadratic import quadratic
from fastgibbs.exact._enumeration.sums import Enumeration

SUMMED_UNITS = 22  # The moments are exact up to as many states as so many binary units have.
_N_CHAINS = 4096
_N_DRAWS = 32


def compare_moments(
    net: Network, data: Data, row_weights: ArrayLike | None, seed: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the covariances that the data show, as rows of (data, model).

    There is a mean for each bit, and a covariance for each two bits of different units.
    """
    model = net.model
    coding = model._coding
    check_memory(48 * coding.n_bits**2, f"the moments of {coding.n_bits:,} states", "use fewer")
    rows = new_rows(coding, model._columns, data, row_weights).informative()
    a, b = np.nonzero(coding.unit_of[:, None] < coding.unit_of)
    products = _model_products(model, rows, seed, threads)
    model_means = products.diagonal()
    data_means, data_covariances = _data_moments(rows, a, b, threads)
    means = np.column_stack([data_means, model_means])
    pairs = np.column_stack([data_covariances, products[a, b] - model_means[a] * model_means[b]])
    means = means[np.isfinite(data_means)]
    pairs = pairs[np.isfinite(data_covariances)]
    span = 1 - coding.low
    return coding.low + span * means, span**2 * pairs


def _data_moments(
    rows: CountedRows, a: np.ndarray, b: np.ndarray, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bits' means and the covariances of bits a and b, each where its cells are seen."""
    unit_of = rows.coding.unit_of
    padded = 8 * rows.on.shape[1]
    on_and_seen = np.hstack([rows.on, rows.seen_units()])
    sums = pair_sums(on_and_seen, padded + rows.coding.n_units, rows.counts, threads)
    beside = sums[:, padded:]  # (bit, unit): the rows with the bit on in which the unit is seen
    with np.errstate(invalid="ignore"):  # a unit or a pair that is never seen
        means = sums.diagonal()[: len(unit_of)] / rows.seen.diagonal()[unit_of]
        totals = rows.seen[unit_of[a], unit_of[b]]
        by_chance = beside[a, unit_of[b]] * beside[b, unit_of[a]] / totals
        return means, (sums[a, b] - by_chance) / totals


def _model_products(
    model: PairwiseModel, rows: CountedRows, seed: int, threads: int | None
) -> np.ndarray:
    """Return the probability that each two bits are both on."""
    if Digits.of(model._coding).log2_states <= SUMMED_UNITS:
        means, products = Enumeration(quadratic(model, 1.0)).moments()
        low = model._coding.low
        return (products - low * (means + means[:, None]) + low**2) / (1 - low) ** 2
    chains = free_chains(rows, _N_CHAINS, GIBBS_THEN_TEMPERING, seed, threads)
    chains.tune(model)
    if not chains.mixed:
        message = "the model's chains remember their start, so its moments may be far off"
        warnings.warn(message, MixingWarning, stacklevel=4)
    drawn = np.vstack([*chains.draw(model, _N_DRAWS)])
    return pair_sums(drawn, model._n_bits, None, threads) / len(drawn)
