"""What all calls of inference share: seeds, progress, and the refusal of other models."""

import re

import numpy as np
import pytest
from scipy.special import log_softmax

import fastgibbs as fg
from fastgibbs._inference.likelihood import score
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
