"""The kernels that hold different models in neighbouring lanes, against each model's formulas."""

import numpy as np
import pytest
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._chains.contracts import Setup
from fastgibbs._chains.engines.shared_graph import SharedGraph
from fastgibbs._models import from_bits, pack, unpack
from tests.many_helpers import bits, complete, dense, gaussians, glasses, unit_glasses


def scaled(models):
    return [fg.Ising(m.couplings * 10.0 ** (k % 5 * 6 - 12), m.field * 10.0 ** (k % 5 * 6 - 12))
            for k, m in enumerate(models)]  # fmt: skip


FAMILIES = {
    "signs": ("sign planes", glasses),
    "signs, cubic": ("sign planes", lambda n: glasses(n, (3, 3, 3))),
    "signs, open": ("sign planes", lambda n: glasses(n, (2, 4), periodic=False)),
    "signs, dense": ("sign planes", lambda n: dense(glasses(n))),
    "signs, bits": ("sign planes", lambda n: bits(unit_glasses(n))),
    "signs, eight neighbours": ("lanes", lambda n: glasses(n, (3, 3, 3, 3))),
    "real": ("lanes", gaussians),
    "real, bits": ("lanes", lambda n: bits(complete(n))),
    "real, far scales": ("lanes", lambda n: scaled(gaussians(n))),
    "no edges": ("lanes", lambda n: [fg.Ising.lattice(1, field=k / n) for k in range(n)]),
}
SIZES = [(65, 1), (23, 3), (5, 15), (5, 16), (7, 19), (2, 65)]  # models, and chains of each


def engine_of(name, n_models, width, sampler):
    kernel, make = FAMILIES[name]
    models, n_chains = make(n_models), n_models * width
    shared = SharedGraph(models)
    (factory,) = sampler._engines(shared, n_chains)
    assert factory.name == kernel
    states = np.random.default_rng(0).random((n_chains, shared.n_units)) < 0.5
    engine = factory.build(Setup(shared, n_chains, 0, 1))
    engine.load(pack(states))
    return engine, models, states


def energies(models, states):
    each = zip(models, np.split(states, len(models)), strict=True)
    return np.concatenate([model.energy(from_bits(model, own)) for model, own in each])


def scales(models, width):
    largest = [max(abs(part).max() for part in model._pairwise()[:2]) or 1 for model in models]
    return np.repeat(largest, width)


@pytest.mark.parametrize(("n_models", "width"), SIZES)
@pytest.mark.parametrize("name", FAMILIES)
def test_each_lane_has_its_own_energy_and_conditionals(name, n_models, width):
    engine, models, states = engine_of(name, n_models, width, fg.SystematicScan())
    rng, size, n_units = np.random.default_rng(1), scales(models, width), states.shape[1]
    assert (abs(engine.energies() - energies(models, states)) <= 1e-7 * n_units * size).all()

    betas = rng.uniform(0, 2, len(states)) / size
    engine.set_betas(betas)
    for unit in {0, n_units // 2, n_units - 1}:
        alone = np.arange(n_units) == unit
        exact = expit(
            betas * (energies(models, states & ~alone) - energies(models, states | alone))
        )
        engine.hold(pack(~alone)[None])
        for shift, turns_on in (-2e-6, True), (2e-6, False):
            u = exact + shift
            engine.load(pack(states))
            engine.force(u.clip(0, 1 - 2.0**-32) * 2.0**32)
            engine.run(0, n_units)
            after = unpack(models[0], engine.packed()) > 0
            assert (after[(u > 0) & (u < 1), unit] == turns_on).all()
            assert (after == states)[:, ~alone].all()


@pytest.mark.parametrize("name", ["signs", "real"])
def test_a_random_scan_can_be_cut_anywhere(name):
    (whole, _, _), (cut, _, _) = (engine_of(name, 23, 3, fg.RandomScan()) for _ in range(2))
    whole.run(0, 100)
    for first, count in (0, 1), (1, 40), (41, 59):
        cut.run(first, count)
    np.testing.assert_array_equal(cut.packed(), whole.packed())
