"""Files of format 1, which every release must open whole. Never write them again."""

from pathlib import Path

import numpy as np

import fastgibbs as fg

FIXTURES = Path(__file__).parents[1] / "fixtures"
WEIGHTS = np.arange(6).reshape(3, 2) / 7 - 0.3
RBM = fg.RBM(WEIGHTS, [0.1, 0.2, 0.3], [-1.0, 1e-3])
LATTICE = fg.Ising.lattice((3, 3), 0.5, 0.25)
STATES = np.where(np.arange(18).reshape(2, 9) % 4, 1, -1)


def assert_same_energies(loaded, model):
    assert repr(loaded) == repr(model)
    bits = np.arange(2**model.n_units)[:, None] >> np.arange(model.n_units) & 1
    states = 2 * bits - 1 if isinstance(model, fg.Ising) else bits
    np.testing.assert_allclose(loaded.energy(states), model.energy(states), rtol=0, atol=1e-14)


def test_models_open():
    assert_same_energies(fg.load(FIXTURES / "rbm-1.fg"), RBM)
    assert_same_energies(fg.load(FIXTURES / "boltzmann-1.fg"), RBM.to_boltzmann())
    assert_same_energies(fg.load(FIXTURES / "ising-1.fg"), LATTICE.to_boltzmann().to_ising())
    lower, upper = fg.load(FIXTURES / "dbn-1.fg").rbms
    assert_same_energies(lower, RBM)
    assert_same_energies(upper, fg.RBM(WEIGHTS.T))


def test_chains_open_and_go_on():
    for name, sampler in [
        ("chains-1.fg", fg.RandomScan(np.arange(1, 10) / 45)),
        ("tempered-chains-1.fg", fg.Tempering([0.5, 1.0], fg.BlockGibbs())),
    ]:
        chains = fg.load(FIXTURES / name)
        assert_same_energies(chains.model, LATTICE)
        assert (chains.sampler, chains.beta, chains.seed) == (sampler, 0.75, 2**100 + 7)
        np.testing.assert_array_equal(chains.states, STATES)
        np.testing.assert_array_equal(chains.clamp, [np.arange(9) == 0] * 2)
        chains.advance(2)
        assert chains.sweeps_done == 5
        assert np.array_equal(chains.states[:, 0], STATES[:, 0])
