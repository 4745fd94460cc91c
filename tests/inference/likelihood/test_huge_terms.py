"""A term such as 1e20 does not swallow the others in annealing, AIS or a likelihood."""

import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs._inference.likelihood import score
from tests.huge_terms import KINDS, exact_energies, planted, states_of, truth

pytestmark = [
    pytest.mark.filterwarnings("error::fastgibbs.PrecisionWarning"),
    pytest.mark.parametrize("kind", KINDS),
    pytest.mark.parametrize("case", ["never", "always", "the least float", "a penalty"]),
]


def test_annealing_finds_the_best_state(kind, case):
    model = planted(kind, case)
    found = fg.anneal(model, n_chains=8, n_sweeps=200, seed=0)
    assert min(exact_energies(model, found.states)) == min(exact_energies(model, states_of(model)))


def test_estimates_agree_with_exact_fractions(kind, case, monkeypatch):
    monkeypatch.setattr(score, "MAX_EXACT_TERMS", 0)
    model = planted(kind, case)
    log_z, logs, _ = truth(model)
    found = fg.ais(model, n_steps=300, seed=0)
    assert found.value == pytest.approx(log_z, rel=1e-12, abs=4.5 * found.stderr)
    likeliest = np.argsort(-logs)[:2]
    result = fg.log_likelihood(model, states_of(model)[likeliest], n_steps=300, seed=0)
    assert result.per_row == pytest.approx(logs[likeliest], abs=4.5 * result.stderr)
    assert result.stderr < 0.2
