"""A slow, obvious Gibbs update in which faults can be planted, in each form that verify takes."""

import numpy as np
from scipy.special import expit

from fastgibbs._chains.contracts import GibbsEngine
from fastgibbs._models import pack, unpack
from tests.small_models import all_states

FAULTS = [
    "wrong sign",
    "beta off by 1%",
    "all units at once",
    "a site never visited",
    "a stale field",
    "sites chosen by the state",
]


def chance_of_up(model, spins, fault):
    """For a dense Ising model at beta 1, the probability that each spin is redrawn as +1."""
    scale = {"wrong sign": -1, "beta off by 1%": 1.01}.get(fault, 1)
    return expit(2 * scale * (spins @ model.couplings + model.field))


def site_weights(spins, fault):
    weights = np.ones(spins.shape)
    if fault == "a site never visited":
        weights[:, -1] = 0
    if fault == "sites chosen by the state":
        weights += 0.3 * (spins > 0)
    return weights / weights.sum(axis=1, keepdims=True)


def random_steps(model, spins, n_steps, rng, fault=None, uniforms=None, q=None):
    """Take steps of a random scan, in place. Stale fields are those of the first step."""
    up = chance_of_up(model, spins, fault)
    for _ in range(n_steps):
        weights = site_weights(spins, fault) if q is None else q[None]
        sites = (rng.random((len(spins), 1)) > weights.cumsum(axis=1)[:, :-1]).sum(axis=1)
        chosen = (sites[:, None] == np.arange(model.n_units)) | (fault == "all units at once")
        drawn = (rng.random(spins.shape) if uniforms is None else uniforms) < up
        np.copyto(spins, 2 * drawn - 1, where=chosen)
        if fault != "a stale field":
            up = chance_of_up(model, spins, fault)
    return spins


def step_function(model, fault=None):
    return lambda spins, rng: random_steps(model, spins, 2, rng, fault)


def step_matrix(model, fault=None):
    """The matrix of one step, or of two where the second sees the stale fields of the first."""
    states = all_states(model)
    up, weights = chance_of_up(model, states, fault), site_weights(states, fault)
    if fault == "all units at once":
        return np.where(states > 0, up[:, None], 1 - up[:, None]).prod(axis=2)
    matrix = np.zeros((len(states), len(states)))
    for start in range(len(states)):
        row = np.eye(len(states))[start]
        for _ in range(2 if fault == "a stale field" else 1):
            before, row = row, np.zeros(len(states))
            for a, i in np.ndindex(states.shape):
                row[a | 1 << i] += before[a] * weights[a, i] * up[start, i]
                row[a & ~(1 << i)] += before[a] * weights[a, i] * (1 - up[start, i])
        matrix[start] = row
    return matrix


class NaiveEngine(GibbsEngine):
    """Stands in for a compiled random scan at beta 1."""

    sweep_ns, fault = 1.0, None

    def __init__(self, sampler, setup):
        super().__init__(setup)
        self.sampler = sampler

    def load(self, packed):
        self.spins = unpack(self.model, packed)

    def packed(self):
        return pack(self.spins > 0)

    def hold(self, mask):
        assert not self.sampler.site_probabilities[unpack(self.model, mask[0]) > 0].any()

    def set_betas(self, betas):
        assert betas == 1

    def run(self, first_step, n_steps):
        rng = np.random.default_rng([*self.key.words, first_step])
        forced = self.key.forced[:, None] / 2**32 if len(self.key.forced) else None
        q = self.sampler.site_probabilities
        random_steps(self.model, self.spins, n_steps, rng, self.fault, forced, q)

    energies = None
