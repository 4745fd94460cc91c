import numpy as np
import pytest

import fastgibbs as fg
from tests.huge_terms import CASES, KINDS, planted, states_of, truth


def test_a_bias_for_never():
    model = fg.BoltzmannMachine([[0, 1, 0], [1, 0, -2], [0, -2, 0]], [-1e20, 0.5, 0.3])
    assert fg.belief_propagation(model).log_z == pytest.approx(1.4586, abs=1e-4)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_belief_propagation_is_exact_on_a_tree(kind, case):
    model = planted(kind, case)
    log_z, _, on = truth(model)
    found = fg.belief_propagation(model)
    assert found.converged
    assert found.log_z == pytest.approx(log_z, rel=1e-12, abs=1e-9)
    np.testing.assert_allclose(found.marginals, on, atol=1e-9)


@pytest.mark.parametrize("case", ["never", "tiers", "repelling", "a penalty"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_clamp_overrules_a_huge_term(kind, case):
    model = planted(kind, case)
    states = states_of(model)
    clamp = np.arange(model.n_units) < model.n_units / 2
    found = fg.belief_propagation(model, init=states[:8], clamp=clamp)
    for row, init in enumerate(states[:8]):
        log_z, _, on = truth(model, states[(states == init)[:, clamp].all(axis=1)])
        assert found.log_z[row] == pytest.approx(log_z, rel=1e-12, abs=1e-9)
        np.testing.assert_allclose(found.marginals[row], on, atol=1e-9)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_mean_field_gives_a_close_bound(kind, case):
    model = planted(kind, case)
    log_z = truth(model)[0]
    rounding = 1e-9 + 1e-12 * abs(log_z)
    assert -rounding <= log_z - fg.mean_field(model).log_z <= 1.5 + rounding


def test_a_huge_bias_does_not_hide_the_better_start_of_mean_field():
    couplings = np.pad(1 - np.eye(5), (0, 1))
    field = [2, -0.6, -0.6, -0.6, -0.6]
    plain = fg.mean_field(fg.Ising(couplings, [*field, 0]))
    pinned = fg.mean_field(fg.Ising(couplings, [*field, 1e20]))
    np.testing.assert_allclose(pinned.marginals, [*plain.marginals[:5], 1], atol=1e-9)
    assert plain.marginals[0] < 0.5
