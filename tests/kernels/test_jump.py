"""The jump kernel against its exact matrix, and against exact marginals past one word."""

import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs._chains.engines import mode_jump
from fastgibbs._chains.engines.jumps import route_of
from tests import categorical

RNG = np.random.default_rng(0)
SMALL = {
    "rbm": (
        fg.RBM(RNG.normal(0, 1.5, (4, 2)), RNG.normal(size=4), RNG.normal(size=2)),
        [[0, 0, 1, 1], [1, 1, 0, 0], [1, 0.5, 0, 0]],
    ),
    "categorical": (categorical.random_categorical_rbm([3, 2, 4], 2), [[0, 1, 3], [2, 0, 0]]),
    "forbidden": (
        fg.CategoricalRBM(RNG.normal(size=(6, 3)), [0, -np.inf, 0, 1, 0, 0], n_states=3),
        [[1, 1], [0, 1]],
    ),
    "deep": (
        fg.BoltzmannMachine.layered([RNG.normal(size=(3, 2)), RNG.normal(size=(2, 2))]),
        [[0, 1, 1], [1, 0, 0]],
    ),
}


@pytest.mark.parametrize("n_sweeps", [0, 1, 2])
@pytest.mark.parametrize("name", SMALL)
def test_a_jump_satisfies_detailed_balance_and_its_kernel_follows_the_matrix(name, n_sweeps):
    model, examples = SMALL[name]
    sampler, held = fg.ModeJump(examples, n_sweeps=n_sweeps), np.zeros(model.n_units, bool)
    held[[1, 4]] = True  # a visible unit and a hidden one
    for options in {"beta": 1.3}, {"clamp": held, "init": np.arange(model.n_units) % 3 % 2}:
        report = fg.verify(model, sampler, **options)
        assert report.ok
        assert report.reversible
        assert [kernel.name for kernel in report.kernels] == ["jump"]


@pytest.mark.parametrize("n_sweeps", [0, 2])
@pytest.mark.parametrize("fault", ["always accepted", "fractions"])
def test_verify_catches_a_kernel_that_jumps_otherwise(fault, n_sweeps, monkeypatch):
    def wrong_route(n):
        route = route_of(n)
        if fault == "always accepted":
            return route._replace(is_compared=False)
        return route._replace(fractions=0.7 * route.fractions)

    monkeypatch.setattr(mode_jump, "route_of", wrong_route)
    model, examples = SMALL["rbm"]
    assert not fg.verify(model, fg.ModeJump(examples, n_sweeps=n_sweeps)).kernel_matches


@pytest.mark.parametrize("n_sweeps", [0, 3])
@pytest.mark.parametrize("n_states", [None, 3])
def test_units_in_several_words_get_their_exact_marginals(n_states, n_sweeps):
    rng, n_bits = np.random.default_rng(1), 70 * (n_states or 1)
    parameters = rng.normal(0, 0.25, (n_bits, 6)), rng.normal(size=n_bits), rng.normal(size=6)
    model = fg.CategoricalRBM(*parameters, n_states=3) if n_states else fg.RBM(*parameters)
    sampler = fg.ModeJump(rng.integers(n_states or 2, size=(40, 70)), n_sweeps=n_sweeps)
    trace = fg.sample(model, 1, n_chains=4000, burn_in=60, sampler=sampler, seed=0)
    # Hoeffding: one of 216 means of 4,000 misses by 0.05 with probability 1e-6.
    assert np.abs(trace.unit_means - fg.exact.marginals(model)).max() < 0.05
