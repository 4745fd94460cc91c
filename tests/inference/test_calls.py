"""What all calls of inference share: seeds, progress, and the refusal of other models."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import log_softmax

import fastgibbs as fg
from fastgibbs._inference.likelihood import score
from fastgibbs._models import Columns
from fastgibbs._models.base import with_columns
from tests.inference.likelihood.test_evaluation import draws, make
from tests.models.test_new_model import MODEL, STATES

pytestmark = pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")


@pytest.fixture(autouse=True)
def never_exact(monkeypatch):
    monkeypatch.setattr(score, "MAX_EXACT_TERMS", 0)


def test_the_seed_of_a_result_repeats_it():
    model = make("ising")
    rows = draws(model, 5)
    first = fg.ais(model, n_steps=20)
    assert fg.ais(model, n_steps=20, seed=first.seed) == first
    scored = fg.log_likelihood(model, rows, n_steps=20)
    assert fg.log_likelihood(model, rows, n_steps=20, seed=scored.seed).value == scored.value
    fitted = fg.mean_field(model, seed=None)
    assert fitted.seed is not None
    again = fg.mean_field(model, seed=fitted.seed)
    np.testing.assert_array_equal(again.marginals, fitted.marginals)
    assert fg.belief_propagation(model).seed is None


@pytest.mark.parametrize(
    "call",
    [
        lambda model, data: fg.log_likelihood(model, data, n_steps=20, seed=0).per_row,
        lambda model, data: fg.ais(model, data=data, n_steps=20, seed=0).value,
        lambda model, data: fg.layer_features(model, data)[0],
    ],
    ids=["log_likelihood", "ais", "layer_features"],
)
@pytest.mark.parametrize("top", [2, 9], ids=["summed", "bounded"])
def test_a_frame_meets_a_model_by_name(call, top):
    rng = np.random.default_rng(0)
    model = fg.BoltzmannMachine.layered([rng.normal(size=(4, 3)), rng.normal(size=(3, top))])
    model = with_columns(model, Columns(tuple("abcd")))
    rows = (rng.random((20, 4)) < [0.1, 0.3, 0.6, 0.9]).astype(int)
    frame = pd.DataFrame(rows, columns=list("abcd"))
    np.testing.assert_array_equal(call(model, frame[list("cadb")]), call(model, rows))
    with pytest.raises(ValueError, match="'c'"):
        call(model, frame.rename(columns={"c": "z"}))


def test_estimated_hidden_sums_take_sparse_rows():
    model = make("many hidden")
    rows = draws(model, 3)
    dense, thin = (
        fg.log_likelihood(model, data, n_steps=20, seed=0)
        for data in (rows, sparse.csr_array(rows))
    )
    np.testing.assert_array_equal(dense.per_row, thin.per_row)


@pytest.mark.parametrize("kind", ["rbm", "ising", "many hidden"])
def test_the_bars_of_ais_end_full(kind, capsys):
    model = make(kind)
    fg.ais(model, n_steps=100, seed=0, progress=True)
    fg.log_likelihood(model, draws(model, 3), n_steps=100, seed=0, progress=True)
    last_frames = [bar.split("\r")[-1] for bar in capsys.readouterr().err.strip().split("\n")]
    assert len(last_frames) == (3 if kind == "many hidden" else 2)
    assert all(re.search(r" (\d+)/\1 ", frame) for frame in last_frames)


@pytest.mark.parametrize(
    "name",
    ["ais", "log_likelihood", "mean_field", "belief_propagation", "layer_features", "minimize"],
)
def test_a_model_with_no_pairwise_form_is_refused_by_name(name):
    rows = [STATES] if name in ("log_likelihood", "layer_features") else []
    with pytest.raises((TypeError, ValueError), match=re.escape(str(MODEL))):
        getattr(fg, name)(MODEL, *rows)


def test_a_small_model_with_no_pairwise_form_has_an_exact_likelihood(monkeypatch):
    monkeypatch.undo()
    result = fg.log_likelihood(MODEL, STATES)
    np.testing.assert_allclose(result.per_row, log_softmax(-MODEL.energy(STATES)))
    assert (result.method, result.converged, result.seed) == ("exact", True, None)
