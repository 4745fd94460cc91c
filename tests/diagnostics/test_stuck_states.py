"""Someone who reads only `trace.states` is told when the chains have not mixed."""

import numpy as np
import pytest

import fastgibbs as fg
from tests.chains.samplers.test_mode_jump import jumping, two_modes
from tests.small_models import random_model

pytestmark = pytest.mark.filterwarnings("error::fastgibbs.MixingWarning")
MODEL = two_modes(40, 10, size=150)


@pytest.mark.parametrize("n_draws", [1, 2000])
@pytest.mark.parametrize("n_on", [3, 256])
def test_chains_in_different_modes_are_reported_once(n_draws, n_on):
    init = np.repeat(np.arange(512)[:, None] >= 512 - n_on, 50, axis=1)
    trace = fg.sample(MODEL, n_draws, n_chains=512, init=init, seed=0)
    with pytest.warns(fg.MixingWarning, match="different modes.*ModeJump") as caught:
        first = trace.window(-1).states
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(trace.states[:, -1:], first)


def test_a_mode_that_all_chains_missed_is_reported():
    with pytest.warns(fg.MixingWarning, match="no chain visited"):
        assert fg.sample(MODEL, 1, init=np.zeros(40), seed=0).states.mean() < 0.1


def test_a_stored_trace_is_checked_too(tmp_path):
    fg.sample(MODEL, 1, seed=0, store=tmp_path / "run")
    with pytest.warns(fg.MixingWarning, match="different modes"):
        assert fg.load(tmp_path / "run").states.shape == (64, 1, 50)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_draws", [1, 600])
def test_chains_that_mix_are_not_reported(n_draws, seed):
    runs = [
        (MODEL, {"sampler": jumping(MODEL), "burn_in": 100}),
        (fg.Ising.lattice((16, 16)), {"beta": 0.4}),
        (random_model("dense boltzmann", 9), {"n_chains": 2}),
        (MODEL, {"init": np.repeat([[0], [1]] * 32, 50, axis=1), "clamp": np.arange(50) < 30}),
    ]
    for model, options in runs:
        assert fg.sample(model, n_draws, seed=seed, **options).states.shape[1] == n_draws
