"""A store of format 1, which every release must open and extend. Never write it again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fastgibbs as fg

STORE = Path(__file__).parents[1] / "fixtures" / "store-1.zarr"
MODEL = fg.Ising.lattice((3, 3), 0.5, 0.25)
CALL = {
    "n_chains": 1,
    "burn_in": 2,
    "thin": 3,
    "sampler": fg.Tempering([0.5, 1.0], keep_all=True),
    "init": np.ones(9),
    "clamp": np.arange(9) == 0,
    "observables": {"corner": lambda s: s[:, -1]},
    "pair_means": True,
}


def test_it_opens():
    trace = fg.load(STORE)
    assert (trace.seed, trace.burn_in, trace.thin, trace.sampler.n_replicas) == (7, 2, 3, 2)
    for rung in (trace.at_rung(0), trace):
        states = rung.states
        assert states.shape == (1, 10, 9)
        np.testing.assert_allclose(rung.energy, MODEL.energy(states))
        np.testing.assert_allclose(rung.magnetization, states.mean(axis=-1))
        assert np.array_equal(rung.observables["corner"], states[..., -1])
        assert rung.pair_means[1, 2] == pytest.approx(np.mean(states[..., 1] * states[..., 2]))


@pytest.mark.filterwarnings("ignore:resuming .* under another version or CPU")
def test_the_call_that_made_it_extends_it(tmp_path):
    trace = fg.sample(MODEL, 15, store=shutil.copytree(STORE, tmp_path / "copy"), **CALL)
    assert trace.n_draws == 15
    assert np.array_equal(trace.packed[:, :10], fg.load(STORE).packed)
