"""The compiled sums, and the RBM's, against their naive twins."""

import numpy as np
import pytest
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._data.table import as_table
from fastgibbs._learning.networks.binary.pseudolikelihood import Pseudolikelihood
from fastgibbs._learning.networks.index import LayerIndex, PairIndex
from fastgibbs._learning.networks.rows import CountedRows
from fastgibbs._learning.networks.summed import SummedLikelihood
from fastgibbs._learning.posterior.prior import Prior
from tests.learning.networks import naive


def counted(rows, counts=None):
    return CountedRows.of(as_table(rows), counts)


def case(n, n_rows, missing=0.0):
    rng = np.random.default_rng(n)
    rows = np.where(rng.random((n_rows, n)) < missing, np.nan, rng.random((n_rows, n)) < 0.4)
    return rng, rows, rng.uniform(0.1, 3, n_rows), PairIndex.of(np.ones((n, n), bool))


@pytest.mark.parametrize("scale", [0.3, 300.0])
@pytest.mark.parametrize("n", [1, 7, 63, 64, 65, 129])
def test_the_pseudolikelihood_and_its_gradient(n, scale):
    rng, rows, counts, index = case(n, 300)
    theta = rng.normal(0, scale, index.size)
    value, gradient = Pseudolikelihood(counted(rows, counts), 1)(index, theta)
    assert value == pytest.approx(counts @ naive.half_pseudolikelihoods(theta, rows), rel=1e-13)
    residuals = counts[:, None] * (rows - expit(rows @ naive.square(theta, n) + theta[:n])) / 2
    expected = naive.flat(rows.T @ residuals + residuals.T @ rows, residuals.sum(axis=0))
    np.testing.assert_allclose(gradient, expected, atol=1e-9)


@pytest.mark.parametrize("scale", [0.5, 300.0])
@pytest.mark.parametrize(("n", "missing"), [(1, 0), (2, 0.5), (5, 0.4), (10, 0), (13, 0.8)])
def test_the_likelihood_and_its_gradient(n, missing, scale):
    rng, rows, counts, index = case(n, 12, missing)
    thetas = rng.normal(0, scale, (2, index.size))
    values, gradients = SummedLikelihood(counted(rows, counts), index, 1)(thetas)
    np.testing.assert_allclose(values, naive.log_probabilities(thetas, rows) @ counts, rtol=1e-11)
    statistics = naive.statistics(naive.states(n))
    logs = np.where(
        naive.completions(np.vstack([rows, [np.nan] * n])).T, statistics @ thetas[1], -np.inf
    )
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    expected = np.append(counts, -counts.sum()) / shares.sum(axis=1) @ shares @ statistics
    np.testing.assert_allclose(gradients[1], expected, atol=1e-9)


@pytest.mark.parametrize(("n", "n_hidden"), [(4, 2), (2, 5)])
def test_an_rbms_likelihood_is_that_of_missing_hidden_units(n, n_hidden):
    rng, rows, counts, _ = case(n, 20, 0.2)
    table = counted(rows, counts).with_hidden(n_hidden)
    index = LayerIndex(rng.random((n, n_hidden)) < 0.8)
    thetas = rng.normal(0, 2, (3, index.size))
    expected = SummedLikelihood(table, PairIndex(n + n_hidden, index.first, index.second), 1)(
        thetas
    )
    for found, right in zip(SummedLikelihood(table, index, 1)(thetas), expected, strict=True):
        np.testing.assert_allclose(found, right, atol=1e-10)


def test_mirror_images_keep_the_likelihood_and_have_the_right_prior_gradient():
    rng, rows, *_ = case(3, 20)
    index = LayerIndex(np.ones((3, 4), bool))
    prior, theta = Prior(index, 5.0, 1), rng.normal(0, 1, (1, index.size))
    prior.redraw_images(theta, rng)
    assert not np.allclose(prior.actual(theta), theta)
    likelihood = SummedLikelihood(counted(rows).with_hidden(4), index, 1)
    assert likelihood(prior.actual(theta))[0] == pytest.approx(likelihood(theta)[0])
    slope = naive.jacobian(lambda x: prior(x[None])[0], theta[0])
    np.testing.assert_allclose(prior(theta)[1], slope, atol=1e-8)


def test_mirror_images_are_drawn_in_proportion_to_their_priors():
    theta, n = np.array([0.5, -0.3, 1.0]), 10_000  # the two biases and the weight
    prior, thetas = Prior(LayerIndex(np.ones((1, 1), bool)), 1.0, n), np.tile(theta, (n, 1))
    prior.redraw_images(thetas, np.random.default_rng(0))
    share = (prior.actual(thetas) == [1.5, 0.3, -1.0]).all(axis=1).mean()
    assert abs(share - expit((0.5**2 - 1.5**2) / 2)) < naive.Z * 0.5 / n**0.5


def test_threads_change_no_bit():
    rows = case(40, 3000)[1]
    one, two = (fg.fit_network(rows, method="pseudolikelihood", threads=k) for k in (1, 2))
    np.testing.assert_array_equal(one.model.weights, two.model.weights)
    one, two = (fg.fit_network(rows[:, :15], threads=k) for k in (1, 2))
    np.testing.assert_array_equal(one.stderr.weights, two.stderr.weights)
