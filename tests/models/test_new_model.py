"""A model with no pairwise form, written in this file alone, runs in the general machinery."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.special import softmax

import fastgibbs as fg
from fastgibbs._models import Model, Spins


class Triples(Model):
    """Spins on a ring, with a term for each three in a row."""

    _keywords = ("strengths", "field")

    def __init__(self, strengths, field):
        self.strengths = np.array(strengths, float)
        self.field = float(field)

    @property
    def n_units(self):
        return len(self.strengths)

    @property
    def _coding(self):
        return Spins(self.n_units)

    def _energy(self, states):
        products = states * np.roll(states, -1, axis=1) * np.roll(states, -2, axis=1)
        return -products @ self.strengths - self.field * states.sum(axis=1)


class Gibbs(fg.extend.Sampler):
    def sweep(self, model, states, beta, rng):
        for unit in range(model.n_units):
            flipped = states.copy()
            flipped[:, unit] *= -1
            gain = beta * (model.energy(states) - model.energy(flipped))
            states = np.where((rng.logistic(size=len(states)) < gain)[:, None], flipped, states)
        return states


MODEL = Triples([0.6, -0.4, 0.8, 0.3, -0.7], field=0.2)
STATES = np.array(list(itertools.product([-1, 1], repeat=5)))
ENERGIES = MODEL.energy(STATES)
OPTIONS = {"sampler": Gibbs(), "n_chains": 32, "burn_in": 20, "seed": 0}


@pytest.mark.parametrize(
    "sampler", [Gibbs(), fg.Tempering([0.5, 1.0], sampler=Gibbs())], ids=["alone", "tempered"]
)
def test_it_samples_the_right_distribution(sampler):
    trace = fg.sample(MODEL, 300, **OPTIONS | {"sampler": sampler})
    energy, probabilities = trace.expectation("energy"), softmax(-ENERGIES)
    assert abs(energy.value - probabilities @ ENERGIES) < 4 * energy.stderr < 0.15
    np.testing.assert_allclose(trace.unit_means, probabilities @ STATES, atol=0.06)
    assert trace.converged


def test_a_stored_run_resumes_and_loads(tmp_path):
    whole = fg.sample(MODEL, 60, **OPTIONS)
    fg.sample(MODEL, 25, store=tmp_path / "run", **OPTIONS)
    fg.sample(MODEL, 60, store=tmp_path / "run", **OPTIONS)
    loaded = fg.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.states, whole.states)
    np.testing.assert_array_equal(loaded.energy, MODEL.energy(whole.states))
    np.testing.assert_array_equal(loaded.model.energy(STATES), ENERGIES)


def test_a_store_refuses_other_parameters(tmp_path):
    fg.sample(MODEL, 2, store=tmp_path / "run", **OPTIONS)
    with pytest.raises(ValueError, match="model"):
        fg.sample(Triples(MODEL.strengths, 0.3), 4, store=tmp_path / "run", **OPTIONS)


def test_it_is_saved_and_pickled(tmp_path):
    fg.save(MODEL, tmp_path / "model.fg")
    for copy in fg.load(tmp_path / "model.fg"), pickle.loads(pickle.dumps(MODEL)):
        np.testing.assert_array_equal(copy.energy(STATES), ENERGIES)


def test_its_chains_take_new_parameters():
    chains = fg.Chains(MODEL, 8, sampler=Gibbs(), seed=0)
    chains.set_parameters(field=50.0)
    chains.advance(1)
    assert (chains.states == 1).all()


def test_many_of_them_run_side_by_side():
    models = [Triples(np.zeros(n), field) for n, field in ((4, 50.0), (6, -50.0))]
    up, down = fg.sample_many(models, 3, **OPTIONS)
    assert (up.packed == 0b1111).all()
    assert not down.packed.any()


def test_exact_sums_and_the_verifier_take_it():
    assert fg.exact.log_partition(MODEL) == pytest.approx(np.logaddexp.reduce(-ENERGIES))
    assert fg.verify(MODEL, Gibbs(), n_moves=2**14, seed=0).ok


NEED_PAIRS = {
    "default sampler": lambda: fg.sample(MODEL, 2),
    "BlockGibbs": lambda: fg.sample(MODEL, 2, sampler=fg.BlockGibbs()),
    "RandomScan": lambda: fg.sample(MODEL, 2, sampler=fg.RandomScan()),
    "Wolff": lambda: fg.sample(MODEL, 2, sampler=fg.Wolff()),
    "pair_means": lambda: fg.sample(MODEL, 2, pair_means=True, **OPTIONS),
    "ais": lambda: fg.ais(MODEL),
    "mean_field": lambda: fg.mean_field(MODEL),
    "belief_propagation": lambda: fg.belief_propagation(MODEL),
    "minimize": lambda: fg.minimize(MODEL),
    "fit": lambda: fg.fit(STATES, model=MODEL),
}


@pytest.mark.parametrize("call", NEED_PAIRS)
def test_a_call_that_cannot_take_it_names_it(call):
    with pytest.raises((TypeError, ValueError), match="Triples"):
        NEED_PAIRS[call]()
