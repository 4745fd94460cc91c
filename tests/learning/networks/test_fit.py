import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import fastgibbs as fg
from benchmarks.networks import spin_glass
from fastgibbs._learning.networks import errors
from fastgibbs._learning.networks.binary.newton import NewtonLikelihood
from tests.learning.networks import naive

pytestmark = pytest.mark.filterwarnings("error")

THETA = np.array([-1.0, 0.3, -0.5, -1.2, 1.5, 0.0, -0.8, 1.0, 0.0, 1.2])
ROWS = naive.draw(THETA, 4, 600, np.random.default_rng(0))
HOLED = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.25, np.nan, ROWS)
PSEUDO, SAMPLED = {"method": "pseudolikelihood"}, {"exact": False}
WAYS = pytest.mark.parametrize("way", [{}, PSEUDO, SAMPLED], ids=["summed", "pseudo", "sampled"])
# A sampled fit aims at a Monte Carlo error of 0.13 standard errors.
SAMPLING_ERROR = 0.13 * naive.Z


def fit(data, **options):
    return fg.fit_network(data, **{"seed": 0, "threads": 1} | options)


def estimates(net):
    return naive.flat(net.model.weights, net.model.bias), naive.flat(*net.stderr)


@pytest.mark.parametrize("rows", [ROWS, HOLED], ids=["whole", "holed"])
def test_the_likelihood_is_maximal_and_its_curvature_gives_the_errors(rows):
    net = fit(rows, l2=0)
    theta, stderr = estimates(net)
    rows, counts = np.unique(np.nan_to_num(rows, nan=2), axis=0, return_counts=True)
    rows[rows == 2] = np.nan

    def slope(x):
        return naive.jacobian(lambda t: naive.log_probabilities(t, rows) @ counts, x, 1e-4)

    assert (net.converged, net.errors, net.seed) == (True, "fisher", None)
    assert np.abs(slope(theta) * stderr).max() < 1e-3
    covariance = np.linalg.inv(-naive.jacobian(slope, theta, 1e-3))
    np.testing.assert_allclose(stderr, covariance.diagonal() ** 0.5, rtol=1e-4)


def test_the_pseudolikelihood_is_maximal_and_has_sandwich_errors():
    net = fit(ROWS, l2=0, **PSEUDO)
    theta, stderr = estimates(net)

    def scores(x):
        return naive.jacobian(lambda t: naive.half_pseudolikelihoods(t, ROWS), x)

    assert (net.converged, net.errors) == (True, "sandwich")
    assert np.abs(scores(theta).sum(axis=0) * stderr).max() < 1e-3
    influence = scores(theta) @ np.linalg.inv(
        naive.jacobian(lambda x: scores(x).sum(0), theta, 1e-3)
    )
    np.testing.assert_allclose(stderr, np.linalg.norm(influence, axis=0), rtol=1e-4)


@pytest.mark.parametrize(("way", "missing"), [({}, 0.0), ({}, 0.3), (PSEUDO, 0.0)], ids=str)
def test_intervals_cover_at_their_level(way, missing):
    rng, n_sets = np.random.default_rng(2), 150
    fits = [estimates(fit(naive.draw(THETA, 4, 1500, rng, missing), **way)) for _ in range(n_sets)]
    z = np.array([(theta - THETA) / stderr for theta, stderr in fits])
    # Data sets are independent, but a set's parameters are not.
    for statistic, right in (np.abs(z) < 1.96, 0.95), (z**2, 1.0):
        means = statistic.mean(axis=1)
        assert abs(means.mean() - right) < naive.Z * stats.sem(means)
    too_sure = ((1.3 * z) ** 2).mean(axis=1)
    assert too_sure.mean() - 1 > naive.Z * stats.sem(too_sure)


@pytest.mark.parametrize("way", [PSEUDO, SAMPLED], ids=["pseudo", "sampled"])
def test_sampling_missing_cells_out_agrees_with_summing_them(way):
    rows = naive.draw(THETA, 4, 4000, np.random.default_rng(0), 0.25)
    (right, stderr), net = estimates(fit(rows)), fit(rows, **way)
    assert net.converged
    assert np.abs((estimates(net)[0] - right) / stderr).max() < SAMPLING_ERROR
    np.testing.assert_allclose(estimates(net)[1], stderr, rtol=0.1)
    filled = estimates(fit(np.nan_to_num(rows)))[0]
    assert np.abs((filled - right) / stderr).max() > 4 * SAMPLING_ERROR
    again = fit(rows, **way | {"seed": net.seed})
    np.testing.assert_array_equal(again.model.weights, net.model.weights)


def test_a_sampled_fit_gets_the_weights_of_two_phases_right():
    rows = naive.draw(naive.two_phases(10, 0.7), 10, 2000, np.random.default_rng(0))
    (right, stderr), net = estimates(fit(rows)), fit(rows, **SAMPLED)
    assert net.converged
    assert np.abs((estimates(net)[0] - right) / stderr).max() < SAMPLING_ERROR
    np.testing.assert_allclose(estimates(net)[1], stderr, rtol=0.1)
    mismatch = fg.exact.marginals(net.model).mean() - rows.mean()
    assert abs(mismatch) < stats.sem(rows.mean(axis=1))


def test_a_sampled_fit_whose_chains_do_not_mix_says_so(monkeypatch):
    monkeypatch.setattr(NewtonLikelihood.__init__, "__defaults__", ([(None, 8)],))
    rows = naive.draw(naive.two_phases(8, 1.0), 8, 3000, np.random.default_rng(0))
    with pytest.warns(fg.MixingWarning, match="remember their start"):
        assert not fit(rows, **SAMPLED).converged


@pytest.mark.parametrize("low", [0, -1])
def test_conditional_errors_are_close_to_the_sandwich(low, monkeypatch):
    rows = np.where(spin_glass(20, 30, 3000, seed=0)[1] > 0, 1, low)
    full = fit(rows, **PSEUDO)
    monkeypatch.setattr(errors, "MAX_PARAMETERS", 0)
    net = fit(rows, **PSEUDO)
    assert net.errors == "conditional"
    np.testing.assert_allclose(naive.flat(*net.stderr), naive.flat(*full.stderr), rtol=0.12)


def test_spins_give_the_same_distribution_with_errors_in_their_own_terms():
    spins = 2 * ROWS - 1
    net = fit(spins, l2=0)
    np.testing.assert_allclose(net.model.to_boltzmann().bias, fit(ROWS, l2=0).model.bias)
    statistics = naive.statistics(2 * naive.states(4) - 1)
    fisher = len(spins) * np.cov(statistics.T, aweights=fg.exact.probabilities(net.model), ddof=0)
    found = naive.flat(net.stderr.couplings, net.stderr.field)
    np.testing.assert_allclose(found, np.linalg.inv(fisher).diagonal() ** 0.5, rtol=1e-5)


@pytest.mark.parametrize("way", [{}, PSEUDO], ids=["summed", "pseudo"])
def test_a_row_weight_is_a_number_of_copies(way):
    counts = np.arange(len(ROWS)) % 4
    weighted, repeated = fit(ROWS, row_weights=counts, **way), fit(ROWS.repeat(counts, 0), **way)
    np.testing.assert_allclose(estimates(weighted), estimates(repeated), atol=1e-5)


@pytest.mark.parametrize("low", [0, -1])
def test_penalties_act_on_the_mean_log_likelihood_and_give_exact_zeros(low):
    rows, l1, l2 = np.where(ROWS, 1, low), 0.015 * (1 - low) ** 2, 0.02
    net = fit(rows, l1=l1, l2=l2)
    matrix, vector = vars(fg.exact.gradient(net.model, rows)).values()
    couplings = net.model.couplings if low else net.model.weights
    assert 0 < net.graph.sum() < 12
    np.testing.assert_array_equal(net.graph, couplings != 0)
    np.testing.assert_array_equal(net.graph, net.stderr[0] > 0)
    pull = l1 * np.sign(couplings) + l2 * couplings
    np.testing.assert_allclose(matrix[net.graph], pull[net.graph], atol=1e-6)
    assert np.abs(matrix[~net.graph]).max() <= l1
    assert np.abs(vector).max() < 1e-6
    sampled = fit(rows, l1=l1, l2=l2, **SAMPLED)
    np.testing.assert_array_equal(sampled.graph, net.graph)


@WAYS
def test_couplings_outside_the_graph_stay_zero(way):
    graph = naive.square(THETA, 4) != 0
    net = fit(ROWS, graph=sparse.csr_array(graph), **way)
    for found in net.graph, net.model.weights != 0, net.stderr.weights > 0:
        np.testing.assert_array_equal(found, graph)
    assert len(net.edges()) == 4


def test_selection_finds_the_edges_of_fifty_spins_and_refits_them():
    truth, spins = spin_glass(50, 75, 5120, seed=0)
    net = fit(spins, graph="select", **PSEUDO)
    np.testing.assert_array_equal(net.model.couplings != 0, truth != 0)
    known = fit(spins, graph=truth != 0, **PSEUDO)
    np.testing.assert_allclose(net.model.couplings, known.model.couplings, atol=1e-5)
    assert fit(spins, graph="select", l1=net.l1, **PSEUDO).graph[truth != 0].all()
    assert not fit(spins, graph="select", l1=1, **PSEUDO).edges()


@pytest.mark.parametrize("missing", [0.0, 0.2])
def test_selection_refits_by_the_likelihood(missing):
    rows = naive.draw(THETA, 4, 4000, np.random.default_rng(0), missing)
    net, known = fit(rows, graph="select"), fit(rows, graph=naive.square(THETA, 4) != 0)
    np.testing.assert_allclose(estimates(net), estimates(known), atol=1e-4)


@WAYS
@pytest.mark.parametrize("l2", [None, 0])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (1.0, "constant: 'b'"),
        (np.nan, "constant: 'b'"),
        (ROWS[:, 0], "'a' and 'b' are identical"),
        (ROWS[:, 1] * (1 - ROWS[:, 0]), "no row has 1 in column 'a' together with 1 in column 'b'"),
    ],
    ids=["constant", "missing", "identical", "exclusive"],
)
def test_degenerate_columns_are_named_and_get_finite_answers(column, message, l2, way):
    frame = pd.DataFrame(ROWS[:200], columns=list("abcd"))
    frame["b"] = np.broadcast_to(column, len(ROWS))[:200]
    with pytest.warns(UserWarning, match=message):
        net = fit(frame, l2=l2, **way)
    assert net.converged
    assert np.abs(estimates(net)).max() < 15


def test_columns_that_are_never_recorded_together_get_no_edge():
    rows = ROWS.copy()
    rows[:300, 0] = rows[300:, 2] = np.nan
    with pytest.warns(UserWarning, match="same row: '0' and '2'"):
        assert fit(rows).graph.sum() == 10


@WAYS
def test_a_maximum_at_infinity_is_not_called_converged(way):
    rows = ROWS[ROWS[:, :3].sum(axis=1) % 3 != 0]  # yet every pair shows all four combinations
    with pytest.warns(fg.MixingWarning, match="do not determine the parameters of '0' and '1'"):
        assert not fit(rows, l2=0, **way).converged
    with pytest.warns(UserWarning, match="grow together: '0' and '1'"):
        assert fit(rows, **way).converged


@WAYS
def test_one_column_alone(way):
    net = fit([[0], [1], [1], [1]], **way)
    assert net.model.bias == pytest.approx([np.log(3)], abs=0.05)
    assert net.stderr.bias == pytest.approx([(4 / 3) ** 0.5], rel=0.05)


def test_every_kind_of_table_gives_the_same_fit():
    frozen = np.asfortranarray(HOLED)
    frozen.flags.writeable = False
    frame = pd.DataFrame(HOLED, columns=list("abcd")).astype("Int8").astype("boolean")
    masked = np.ma.array(np.nan_to_num(HOLED).astype(int), mask=np.isnan(HOLED))
    lists = np.where(np.isnan(HOLED), None, HOLED).tolist()
    for table in frozen, frame, masked, lists, sparse.coo_array(HOLED):
        np.testing.assert_array_equal(estimates(fit(table)), estimates(fit(HOLED)))
    assert fit(frame).names == list("abcd")


def test_the_edge_table():
    net = fit(ROWS, names=list("abcd"))
    table = pd.DataFrame(net.edges(0.5))
    assert table.estimate.abs().is_monotonic_decreasing
    row = table.set_index(["first", "second"]).loc["a", "d"]
    value, error = net.model.weights[0, 3], net.stderr.weights[0, 3]
    assert row.tolist() == pytest.approx([value, error, *stats.norm.interval(0.5, value, error)])
    with pytest.raises(ValueError, match="between 0 and 1"):
        net.edges(95)


def test_nltcs_reaches_the_exact_maximum(data_dir):
    train, test = (fg.read_data(data_dir / f"density/nltcs.{p}.data") for p in ("train", "test"))
    assert fg.exact.log_likelihood(fit(train).model, test).value == pytest.approx(-6.0284, abs=5e-5)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[0, 2]], {"names": ["a", "b"]}, "found 2.*column 'b', row 0"),
        ([[0, np.inf]], {}, "found inf"),
        ([[0, -1]], {}, "both 0 and -1"),
        ([0, 1], {}, "must be 2-D"),
        ([[np.nan]], {}, "no row of data"),
        (pd.DataFrame({"id": [{}], "a": [1]}), {}, "column 'id' does not hold numbers"),
        (pd.DataFrame({"id": [f"x{k}" for k in range(300)]}), {}, "'id' of data has more than 256"),
        (np.broadcast_to(0, (10**9, 3000)), {}, "the limit is 2,048"),
        (np.eye(27), {"exact": True}, "exact sums are limited"),
        (ROWS, {"method": "pl"}, "method must be"),
        (ROWS, {"graph": "sparse"}, "graph must be"),
        (ROWS, {"graph": np.eye(3)}, r"shape \(4, 4\)"),
        (ROWS, {"graph": np.tri(4)}, "symmetric"),
        (ROWS, {"graph": np.full((4, 4), 0.5)}, "True and False"),
        (ROWS, {"l1": -1}, "l1 must be at least 0"),
        (ROWS, {"row_weights": [1, 2]}, "one for each row"),
        (ROWS, {"row_weights": np.full(600, np.nan)}, "finite"),
        (ROWS, {"names": list("aabc")}, "2 columns are named 'a'"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(data, **options)
