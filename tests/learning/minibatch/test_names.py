"""The names and categories that fitted models keep, and what a result says of its fit."""

import numpy as np
import pandas as pd
import pytest

import fastgibbs as fg
from fastgibbs._learning.minibatch.learners import PairwiseLearner, learner_class
from tests.learning.minibatch.test_fit import assert_same, bars

NAMES = list("abcdefghi")
FRAME = pd.DataFrame(bars(60), columns=NAMES)
REVERSED = FRAME[NAMES[::-1]]
QUICK = {"epochs": 3, "weight_decay": 0.01, "seed": 0}

pytestmark = pytest.mark.filterwarnings(
    "ignore:the fit learned nothing", "ignore::fastgibbs.MixingWarning"
)


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("validation", [None, FRAME[:20]], ids=["plain", "validated"])
@pytest.mark.parametrize(
    "start",
    [
        {"n_hidden": 3},
        {"model": fg.RBM(np.full((9, 2), 0.1))},
        {"model": fg.BoltzmannMachine(np.zeros((9, 9)))},
        {"model": fg.BoltzmannMachine.layered([np.zeros((9, 3)), np.zeros((3, 2))])},
    ],
    ids=["new", "rbm", "visible", "layered"],
)
def test_every_model_of_a_fit_has_the_names(start, validation, tmp_path):
    call = QUICK | start | {"validation": validation, "store": tmp_path}
    with pytest.raises(fg.Interrupted) as stop:
        fg.fit(FRAME, callback=interrupt, **call)
    models = [stop.value.result.model, fg.load(tmp_path)]
    result = fg.fit(FRAME, callback=lambda so_far: models.append(so_far.model), **call)
    models += [result.model, fg.load(tmp_path), fg.fit(FRAME, **call).model]
    assert [(model.names, model.categories) for model in models] == [(NAMES, None)] * len(models)
    assert "model" not in start or start["model"].names is None


def test_an_array_gives_no_names_and_takes_none_away():
    assert fg.fit(FRAME.to_numpy(), 3, **QUICK).model.names is None
    named = fg.fit(FRAME, 3, **QUICK).model
    assert fg.fit(FRAME.to_numpy(), model=named, **QUICK).model.names == NAMES


def test_independent_units_that_replace_a_model_have_the_names():
    result = fg.fit(FRAME, 8, epochs=1, learning_rate=50, method=fg.PCD(), weight_decay=0, seed=0)
    assert "returns independent units" in result.problem
    assert result.model.names == NAMES


def test_validation_and_the_data_of_a_named_model_are_matched_by_name():
    result = fg.fit(FRAME, 3, validation=FRAME[:20], **QUICK)
    other = fg.fit(FRAME, 3, validation=REVERSED[:20], **QUICK)
    np.testing.assert_equal(other.history, result.history)
    rbm = result.model
    assert_same(fg.fit(REVERSED, model=rbm, **QUICK).model, fg.fit(FRAME, model=rbm, **QUICK).model)
    gradients = [fg.gradient(rbm, rows, fg.CD(), seed=0).weights for rows in (FRAME, REVERSED)]
    np.testing.assert_array_equal(*gradients)
    with pytest.raises(ValueError, match="validation has no column 'a'"):
        fg.fit(FRAME, 3, validation=FRAME.rename(columns={"a": "z"}))


def test_a_table_from_a_file_serves_every_call(tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    table = fg.read_table(tmp_path / "rows.csv")
    rbm = fg.fit(table, 3, **QUICK).model
    assert_same(rbm, fg.fit(FRAME.to_numpy(), 3, **QUICK).model)
    assert fg.gradient(rbm, table, fg.CD()).weights.shape == (9, 3)
    bottom, top = fg.fit_dbn(table, [3, 2], validation=REVERSED, **QUICK).rbms
    assert_same(top, fg.fit_dbn(FRAME, [3, 2], validation=FRAME, **QUICK).rbms[1])
    dbm = fg.fit_dbm(table, [3, 2], validation=REVERSED, **QUICK).model
    assert (rbm.names, bottom.names, top.names, dbm.names) == (NAMES, NAMES, None, NAMES)


def test_ctrl_c_in_pretraining_keeps_the_names(monkeypatch):
    monkeypatch.setattr("fastgibbs._learning.minibatch.stack._lift", lambda *_: interrupt(_))
    with pytest.raises(fg.Interrupted) as stop:
        fg.fit_dbm(FRAME, [3, 2], **QUICK)
    assert (stop.value.result.model.names, stop.value.result.seed) == (NAMES, 0)


def test_labels_that_a_file_cannot_hold_survive_a_resume(tmp_path):
    frame = pd.DataFrame({"age": pd.cut(np.arange(30), 3), "pet": ["cat", "dog"] * 15})
    labels = [frame["age"].cat.categories.tolist(), ["cat", "dog"]]
    call = QUICK | {"validation": frame, "store": tmp_path}
    for _ in range(2):
        result = fg.fit(frame, 2, **call)
        assert result.categories == result.model.categories == labels


def test_a_result_has_converged_once_it_has_passed_the_checks():
    seen = []
    rows = [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]] * 100
    result = fg.fit(rows, 4, epochs=200, seed=0, callback=seen.append)
    assert (result.converged, result.problem, seen[-1].converged) == (True, None, False)
    assert not fg.fit(rows, 4, epochs=20, l1_decay=1.0, seed=0).converged


def test_the_seed_of_a_result_repeats_it():
    result = fg.fit(FRAME, 3, epochs=2)
    assert_same(fg.fit(FRAME, 3, epochs=2, seed=result.seed).model, result.model)


def test_a_class_of_model_trains_with_the_learner_that_it_registers():
    updates = []

    class Counting(PairwiseLearner):
        def ascend(self, *step):
            updates.append(step)
            super().ascend(*step)

    class Own(fg.BoltzmannMachine):
        pass

    learner_class.register(Own, lambda _: Counting)
    result = fg.fit(FRAME, model=Own(np.zeros((9, 9))), **QUICK)
    assert (type(result.model), len(updates)) == (Own, 3)
