import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs.exact._sums import pairwise
from tests.huge_terms import CASES, KINDS, planted, states_of, truth


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_huge_terms_swallow_no_others(kind, case, monkeypatch):
    model = planted(kind, case)
    log_z, logs, on = truth(model)
    np.testing.assert_allclose(fg.exact.probabilities(model), np.exp(logs), atol=1e-9)
    rows = logs > -1e300
    found = fg.exact.log_likelihood(model, states_of(model)[rows])
    np.testing.assert_allclose(found.per_row, logs[rows], rtol=1e-12, atol=1e-9)
    for _ in ("enumeration", "elimination"):
        assert fg.exact.log_partition(model) == pytest.approx(log_z, rel=1e-12, abs=1e-9)
        np.testing.assert_allclose(fg.exact.marginals(model), on, atol=1e-9)
        monkeypatch.setattr(pairwise.PairwiseSums, "quickest", eliminate)


def eliminate(sums):
    return pairwise.Elimination(sums.model, sums.beta)


@pytest.mark.parametrize("huge", [-1e20, 1e20])
def test_an_rbm_with_a_huge_weight_and_bias(huge):
    weights = np.random.default_rng(0).normal(size=(4, 3))
    weights[1, 1] = huge
    rbm = fg.RBM(weights, [0.1, 0.2, 0.3, huge], [huge, 0.4, 0.5])
    log_z, _, on = truth(rbm)
    assert fg.exact.log_partition(rbm) == pytest.approx(log_z, rel=1e-12, abs=1e-9)
    np.testing.assert_allclose(fg.exact.marginals(rbm), on, atol=1e-9)


def test_a_huge_offset_changes_no_marginal():
    model = fg.Ising([[0, 1], [1, 0]], [0.3, 0], offset=1e20)
    np.testing.assert_allclose(fg.exact.marginals(model), truth(model)[2])
    assert fg.exact.log_partition(model) == -1e20


def test_the_colourings_of_a_ring_are_counted():
    ring = fg.Potts.lattice(40, 3, coupling=-1e20)
    assert fg.exact.log_partition(ring) == pytest.approx(np.log(2.0**40 + 2), abs=1e-9)


def test_unrelated_huge_terms_that_contradict_each_other_are_reported():
    upper = -1e20 * np.array([[0, np.pi, np.e], [0, 0, 2**0.5], [0, 0, 0]])
    with pytest.warns(fg.PrecisionWarning, match="one size"):
        fg.exact.marginals(fg.Ising(upper + upper.T, [0.5, 0, 0]))
