import signal

import numpy as np
import pytest
from scipy import sparse

import fastgibbs as fg
from fastgibbs._chains import Ensemble
from fastgibbs._models import from_bits
from fastgibbs._sampling.schedule import default_betas, stages


def make(kind, scale=1.0, n=14):
    rng = np.random.default_rng(0)
    upper, bias = scale * np.triu(rng.normal(size=(n, n)), 1), scale * rng.normal(size=n)
    if kind == "rbm":
        return fg.RBM(upper[:6, 6:], bias[:6], bias[6:])
    if kind == "dense":
        return fg.BoltzmannMachine(upper + upper.T, bias, offset=3 * scale)
    upper *= rng.random(upper.shape) < 5 / n
    return fg.Ising(sparse.csr_array(upper + upper.T), bias / 5, offset=-2 * scale)


def ground_energy(model):
    bits = np.arange(2**model.n_units)[:, None] >> np.arange(model.n_units) & 1
    return model.energy(from_bits(model, bits)).min()


@pytest.mark.parametrize("kind", ["rbm", "dense", "sparse"])
def test_it_finds_the_ground_state_at_any_thread_count(kind):
    model = make(kind)
    one, two = (fg.anneal(model, n_chains=130, n_sweeps=300, seed=0, threads=n) for n in (1, 2))
    assert np.array_equal(one.states, two.states)
    assert np.allclose(one.energy, model.energy(one.states), rtol=0, atol=1e-12)
    assert np.median(one.energy) == pytest.approx(ground_energy(model))


@pytest.mark.parametrize("scale", [1e-5, 1e5])
def test_the_scale_of_the_couplings_does_not_matter(scale):
    plain, scaled = make("sparse", n=200), make("sparse", scale, n=200)
    assert np.allclose(default_betas(plain, 50), scale * default_betas(scaled, 50), rtol=0.1)
    a, b = (fg.anneal(model, n_sweeps=300, seed=1).energy for model in (plain, scaled))
    assert abs(a.mean() - b.mean() / scale) < 4.5 * a.std() * np.sqrt(2 / len(a))  # 1e-5


def test_small_terms_are_settled_beside_large_ones():
    model = fg.Ising([[0, 1e3, 0], [1e3, 0, 0], [0, 0, 0]], [0, 0, 1e-2])
    assert np.allclose(fg.anneal(model, n_sweeps=100, seed=0).energy, -1000.01, rtol=0)


def test_the_schedule_follows_the_barriers_of_a_penalty_not_its_largest_field():
    n, penalty = 100, 50.0  # Choose 10: a flip costs 50 there, and 4,000 in a random state.
    model = fg.BoltzmannMachine.from_qubo(penalty * (np.ones((n, n)) - 20 * np.eye(n)))
    barriers = penalty * default_betas(model, 50)
    assert np.mean((barriers > 0.1) & (barriers < 10)) > 0.5


@pytest.mark.parametrize("kind", ["rbm", "dense", "sparse"])
def test_each_chain_finds_the_best_state_under_its_clamp(kind):
    model, rng = make(kind), np.random.default_rng(1)
    init, clamp = from_bits(model, rng.random((4, 14)) < 0.5), rng.random((4, 14)) < 0.5
    clamp[3] = True
    found = fg.anneal(model, n_chains=4, n_sweeps=2000, init=init, clamp=clamp, seed=0)
    assert np.array_equal(found.states[clamp], init[clamp])
    states = from_bits(model, np.arange(2**14)[:, None] >> np.arange(14) & 1)
    energies = model.energy(states)
    for row, held, energy in zip(init, clamp, found.energy, strict=True):
        assert energy == pytest.approx(energies[(states == row)[:, held].all(axis=1)].min())


def test_each_chain_keeps_its_best_state_not_its_last():
    model = make("dense")
    found = fg.anneal(model, n_sweeps=300, seed=0)
    melted = fg.anneal(model, betas=[0.0] * 5, init=found.states, seed=0)
    assert (melted.energy <= found.energy).all()


def test_a_model_without_energy_and_a_single_sweep_work():
    assert fg.anneal(fg.Ising(np.zeros((3, 3))), n_chains=1, n_sweeps=1).energy.tolist() == [0]


def test_betas_are_followed_sweep_by_sweep():
    def sweeps(betas, n_sweeps, by_stage=False):
        run = stages(betas, n_sweeps, 3, by_stage)
        return np.array([beta for stage in run for beta, count in stage for _ in range(count)])

    given = np.random.default_rng(0).random(777)
    assert np.array_equal(sweeps(given, 777), given)
    assert np.allclose(sweeps(np.array([1.0, 3.0]), 5), [1, 1.5, 2, 2.5, 3])
    default = sweeps(default_betas(make("rbm"), 200), 1501, by_stage=True)
    assert len(default) == 1501
    assert (np.diff(default) >= 0).all()


@pytest.mark.parametrize("betas", [None, [0.1, 3]])
def test_ctrl_c_gives_the_best_states_so_far(monkeypatch, betas):
    advance = Ensemble.advance

    def interrupted(chains, n_sweeps):
        advance(chains, n_sweeps)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Ensemble, "advance", interrupted)
    model = make("sparse")
    with pytest.raises(fg.Interrupted) as caught:
        fg.anneal(model, n_sweeps=10**10, betas=betas, seed=0)
    assert np.allclose(caught.value.result.energy, model.energy(caught.value.result.states))


@pytest.mark.parametrize("betas", [2.0, [], [[1, 2]], [1, -1], [1, np.nan]])
def test_bad_betas_are_refused(betas):
    with pytest.raises(ValueError, match="beta"):
        fg.anneal(make("rbm"), betas=betas)


@pytest.mark.parametrize(("name", "cut"), [("g05_60.0", 536), ("G11.txt", 564)])
def test_it_finds_the_best_known_cuts(data_dir, name, cut):
    assert fg.anneal(fg.read_model(data_dir / "maxcut" / name), seed=0).energy.min() == -cut


def test_it_has_converged_if_five_chains_agree_on_the_lowest_energy():
    ring = fg.Ising.lattice(8)
    assert fg.anneal(ring, n_sweeps=200, seed=0).converged
    assert not fg.anneal(ring, n_chains=4, n_sweeps=200, seed=0).converged
    couplings = np.random.default_rng(0).normal(size=(2, 16, 16))
    assert not fg.anneal(fg.Ising.lattice((16, 16), couplings), n_sweeps=3, seed=0).converged
