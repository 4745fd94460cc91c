"""`converged` says whether there was, or would be, a warning; `seed` repeats the run."""

import pickle
import warnings

import numpy as np
import pytest

import fastgibbs as fg

LATTICE = fg.Ising.lattice((6, 6))
pytestmark = pytest.mark.filterwarnings("error::fastgibbs.MixingWarning")


def test_chains_that_mix_have_converged():
    trace = fg.sample(LATTICE, 200, beta=0.2, seed=5)
    variance = trace.derived(lambda a, b: b - a**2, a="energy", b=trace.energy**2)
    for result in trace, trace.summary(), trace.expectation("energy"), variance:
        for copy in result, pickle.loads(pickle.dumps(result)):
            assert copy.converged is True
            assert copy.seed == 5


def test_each_estimate_has_its_own_verdict():
    trace = fg.sample(fg.Ising.lattice((12, 12)), 300, beta=0.6, init=np.ones(144), seed=0)
    assert trace.converged is False
    with pytest.warns(fg.MixingWarning, match="never changed sign"):
        summary = trace.summary()
    assert not summary.converged
    assert [each.converged for each in summary.values()] == [True, False]
    assert "converged=False" in repr(summary["magnetization"])
    with pytest.warns(fg.MixingWarning):
        assert not trace.derived(lambda m: m, m="magnetization").converged


def test_a_missed_mode_counts_against_figures_that_look_good():
    two_phases = fg.RBM(np.full((60, 40), 0.5), np.full(60, -1.0), np.full(40, -28.0))
    trace = fg.sample(two_phases, 200, init=np.zeros(100), seed=0)
    with pytest.warns(fg.MixingWarning, match="no chain visited"):
        energy = trace.expectation("energy")
    assert energy.rhat < 1.05
    assert not energy.converged
    assert not trace.converged


@pytest.mark.parametrize(("beta", "mixes"), [(0.2, True), (1.5, False)])
def test_one_draw_is_judged_like_its_states_which_still_warn(beta, mixes):
    trace = fg.sample(LATTICE, 1, beta=beta, seed=0)
    assert trace.converged is mixes
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert trace.states.shape == (64, 1, 36)
    assert len(caught) == (0 if mixes else 1)


def test_what_cannot_be_checked_has_not_converged():
    options = {"beta": 0.2, "seed": 0}
    assert fg.sample(LATTICE, 200, keep_states=False, **options).converged
    assert not fg.sample(LATTICE, 1, keep_states=False, **options).converged
    assert not fg.sample(LATTICE, 1, n_chains=1, **options).converged
    assert not fg.sample(LATTICE, 200, **options).window(0, 0).converged
