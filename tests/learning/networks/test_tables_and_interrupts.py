"""What `fit_network` and `posterior` share with every other call: tables, names and Ctrl-C."""

import itertools
import signal

import numpy as np
import pandas as pd
import pytest

import fastgibbs as fg
from fastgibbs._learning.networks.moments import compare_moments
from fastgibbs._runs.loop import RunLoop
from tests.learning.networks import naive

pytestmark = pytest.mark.filterwarnings("error", "ignore:the posterior has not converged")

NAMES = ["a", "b", "c"]
THETA = np.array([-1.0, 0.3, -0.5, 1.5, 0.0, -0.8])
WHOLE = naive.draw(THETA, 3, 400, np.random.default_rng(0))
HOLED = np.where(np.random.default_rng(1).random(WHOLE.shape) < 0.1, np.nan, WHOLE)
CODES = WHOLE + np.random.default_rng(2).integers(2, size=WHOLE.shape)
PSEUDO = {"method": "pseudolikelihood"}


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame(HOLED, columns=NAMES).fillna(-99).astype(int)
    frame.to_csv(tmp_path / "survey.csv", index=False)
    return fg.read_table(tmp_path / "survey.csv", missing=[-99])


def test_a_table_from_a_file_gives_its_missing_cells_and_names_to_the_model(table):
    net, plain = fg.fit_network(table), fg.fit_network(HOLED)
    np.testing.assert_array_equal(net.model.weights, plain.model.weights)
    assert net.names == net.model.names == NAMES
    assert (plain.names, plain.model.names, plain.model.categories) == (["0", "1", "2"], None, None)
    assert fg.fit_network(2 * HOLED - 1, names=list("xyz")).model.names == list("xyz")


def test_a_potts_model_keeps_its_labels_and_meets_new_rows_by_name(tmp_path):
    frame = pd.DataFrame(np.array(["ash", "elm", "fir"])[CODES.astype(int)], columns=NAMES)
    net = fg.fit_network(frame)
    fg.save(net.model, tmp_path / "model.fg")
    model = fg.load(tmp_path / "model.fg")
    assert model.names == NAMES
    assert model.categories == net.categories == [["ash", "elm", "fir"]] * 3
    np.testing.assert_array_equal(model.energy(frame[["c", "a", "b"]]), model.energy(CODES))
    by_name = compare_moments(net, frame[["c", "a", "b"]], None, 0, 1)
    for found, right in zip(by_name, compare_moments(net, CODES, None, 0, 1), strict=True):
        np.testing.assert_array_equal(found, right)


@pytest.mark.parametrize("n_hidden", [0, 2])
def test_a_posterior_names_its_models_and_predicts_by_name(table, n_hidden):
    draws = fg.posterior(table, 5, n_hidden=n_hidden, burn_in=0, seed=3)
    assert draws.names == draws.model(0, 0).names == NAMES
    assert {estimate.seed for estimate in draws.summary().values()} == {draws.seed} == {3}
    frame = pd.DataFrame(HOLED, columns=NAMES)
    for same in table, frame[["c", "a", "b"]], 2 * frame - 1:
        np.testing.assert_array_equal(draws.log_predictive(same), draws.log_predictive(HOLED))
    np.testing.assert_allclose(draws.log_predictive([[np.nan] * 3]), 0, atol=1e-12)
    with pytest.raises(ValueError, match="no column 'b'"):
        draws.log_predictive(frame.rename(columns={"b": "x"}))


def press_ctrl_c(monkeypatch, after):
    calls, advance = itertools.count(), RunLoop.advance

    def advance_and_press(*arguments):
        if next(calls) == after:
            signal.raise_signal(signal.SIGINT)
        advance(*arguments)

    monkeypatch.setattr(RunLoop, "advance", advance_and_press)


@pytest.mark.parametrize(
    ("rows", "options", "after"),
    [
        (WHOLE, {}, 4),
        (WHOLE, {"graph": "select"}, 8),
        (WHOLE, {"exact": False}, 8),
        (CODES, {"n_states": 3} | PSEUDO, 4),
        (CODES, {"n_states": 3, "exact": False}, 30),
    ],
    ids=["summed", "select", "newton", "potts", "persistent"],
)
def test_ctrl_c_keeps_the_parameters_so_far(rows, options, after, monkeypatch):
    no_edges = np.zeros((3, 3), bool)
    start = fg.fit_network(rows, graph=no_edges, n_states=options.get("n_states"))
    press_ctrl_c(monkeypatch, after)
    with pytest.raises(fg.Interrupted) as stop:
        fg.fit_network(rows, names=NAMES, seed=0, **options)
    net = stop.value.result
    assert (net.converged, net.errors, net.model.names) == (False, "none", NAMES)
    assert np.isnan(net.stderr[1]).all()
    before, found = (fg.exact.log_likelihood(x.model, rows).value for x in (start, net))
    assert found > before + 1e-3


def test_ctrl_c_before_the_first_step_has_no_result(monkeypatch):
    press_ctrl_c(monkeypatch, 0)
    with pytest.raises(KeyboardInterrupt) as stop:
        fg.fit_network(WHOLE)
    assert not isinstance(stop.value, fg.Interrupted)
