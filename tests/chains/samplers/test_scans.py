"""Single-site Gibbs on every kernel: the distribution, the bits, and the choice of a kernel."""

import os
import pickle
import warnings

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import softmax

import fastgibbs as fg
from fastgibbs._chains import (
    PrecisionWarning,
    Snapshot,
    packed_energy,
    resume,
    start,
)
from fastgibbs._chains.engines import scan as scan_engine
from tests.references import CRITICAL_BETA, kaufman_mean_energy
from tests.scan_helpers import (
    CASES,
    KERNELS,
    SCANS,
    bits_of,
    case_name,
    engine_of,
    full_glass,
    glass,
    kernel_names,
    model_for,
    running,
)
from tests.small_models import all_states

FALSE_ALARMS = 1e-6  # of each statistical test
N_UPDATES = int(float(os.environ.get("FASTGIBBS_DRIFT_UPDATES", 1e7)))
every_case = pytest.mark.parametrize(("kernel", "sampler"), CASES, ids=case_name)


def fits(draws, log_weights):
    """Tell whether independent draws of up to 8 units follow a distribution."""
    expected = draws.size * softmax(log_weights)
    counts = np.bincount(draws.ravel(), minlength=len(expected))
    possible = expected > 0
    assert expected[possible].min() > 5
    chance = stats.chisquare(counts[possible], expected[possible]).pvalue
    return not counts[~possible].any() and chance > FALSE_ALARMS


@every_case
def test_draws_follow_the_enumeration(kernel, sampler):
    model = model_for(kernel, 5)
    draws = running(kernel, model, 129, sampler).record(400, 25)
    energies = model.energy(all_states(model))
    assert fits(draws, -energies)
    assert not fits(draws, -1.1 * energies)


@pytest.mark.parametrize("sampler", [fg.RandomScan([0.3, 0.1, 0.2, 0.15, 0.25]), SCANS[1]])
@pytest.mark.parametrize(
    "model",
    [
        fg.RBM([[1, -0.5], [0.3, 0.8], [-1, 0.2]], [0.2, -0.3, 0], [0.5, -0.4]),
        model_for("lookup", 5).to_boltzmann(),
        fg.Ising.lattice(5, 0.25, periodic=False).to_boltzmann(),
    ],
    ids=["rbm", "boltzmann", "ring"],
)
def test_models_of_0_and_1_follow_the_enumeration(model, sampler):
    for kernel in kernel_names(model, sampler):
        draws = running(kernel, model, 64, sampler).record(300, 40)
        assert fits(draws, -model.energy(all_states(model))), kernel


@every_case
def test_the_critical_lattice_has_kaufmans_energy(kernel, sampler):
    """The chains start ordered, and 500 sweeps are many times the energy's correlation time."""
    lattice = fg.Ising.lattice((16, 16))
    chains = running(kernel, lattice, 64, sampler, beta=CRITICAL_BETA, init=np.ones(256))
    chains.advance(500)
    means = packed_energy(lattice, chains.record(200, 5)).mean(axis=1)
    exact, wrong = (kaufman_mean_energy((16, 16), k * CRITICAL_BETA) for k in (1, 1.02))
    assert stats.ttest_1samp(means, exact).pvalue > FALSE_ALARMS
    assert stats.ttest_1samp(means, wrong).pvalue < FALSE_ALARMS


@every_case
def test_two_opposed_spins(kernel, sampler):
    draws = running(kernel, fg.Ising([[0, -1], [-1, 0]]), 65, sampler).record(500, 20)
    n_equal = int(np.isin(draws, [0, 3]).sum())
    assert stats.binomtest(n_equal, draws.size, (1 - 0.7616) / 2).pvalue > FALSE_ALARMS


@every_case
def test_each_chain_has_its_own_clamp_and_beta(kernel, sampler):
    model, kinds = model_for(kernel, 4), np.arange(96) % 4
    masks, betas = np.array([0b0000, 0b1111, 0b0110, 0b0001]), np.array([0.4, 1, 1.5, 1])
    energies = model.energy(all_states(model))
    for own_betas in False, True:
        chains = running(kernel, model, 96, sampler, init=[1, -1, 1, -1])
        chains.set_clamp(masks[kinds, None].astype(np.uint8))
        if own_betas:
            chains.engine.set_betas(betas[kinds])
        draws = chains.record(200, 25)
        assert (draws[kinds == 1] == 0b0101).all()
        for kind in 0, 2, 3:
            allowed = (np.arange(16) ^ 0b0101) & masks[kind] == 0
            beta = betas[kind] if own_betas else 1
            assert fits(draws[kinds == kind], np.where(allowed, -beta * energies, -np.inf))


@every_case
def test_threads_pieces_and_pickles_keep_the_bits(kernel, sampler):
    model = model_for(kernel, 150)
    held = np.random.default_rng(0).random((200, 150)) < 0.1
    whole = running(kernel, model, 200, sampler, init=np.ones(150), clamp=held)
    whole.advance(3)
    halfway = pickle.loads(pickle.dumps(whole.snapshot()))
    whole.advance(20)
    threaded = resume(halfway, 2, kernel)
    threaded.advance(20)
    np.testing.assert_array_equal(threaded.packed(), whole.packed())
    np.testing.assert_array_equal(threaded.engine.energies(), whole.engine.energies())
    for a, b in (0, 64), (64, 192), (192, 200):
        arrays = {name: array[a:b] for name, array in halfway.arrays.items()}
        piece = resume(Snapshot(**vars(halfway) | {"arrays": arrays, "first": a}), 1, kernel)
        piece.advance(20)
        np.testing.assert_array_equal(piece.packed(), whole.packed()[a:b])


@pytest.mark.parametrize("kernel", ["sparse", "lookup", "single", "counted", "multispin"])
def test_threads_that_share_a_colour_class_keep_the_bits(kernel, monkeypatch):
    model, n_chains = glass((151, 149), signs_only=True), 1 if kernel == "single" else 40
    alone = running(kernel, model, n_chains, fg.BlockGibbs()).record(2, 2)
    monkeypatch.setattr(scan_engine, "_PART_NS", 5e3)
    monkeypatch.setattr(scan_engine, "thread_limit", lambda threads: 2)
    shared = running(kernel, model, n_chains, fg.BlockGibbs(), threads=2)
    assert shared.engine._shares_classes()
    np.testing.assert_array_equal(shared.record(2, 2), alone)


@every_case
def test_slicing_a_long_sweep_keeps_the_bits(kernel, sampler, monkeypatch):
    model = model_for(kernel, 300)
    whole = running(kernel, model, 3, sampler).record(2, 1)
    monkeypatch.setattr(scan_engine, "SLICE_NS", 300)
    np.testing.assert_array_equal(running(kernel, model, 3, sampler).record(2, 1), whole)


@pytest.mark.parametrize(
    ("kernel", "model"),
    [("dense", full_glass(200)), ("cached", full_glass(200)), ("cached", glass((9, 9, 9)))],
)
def test_cached_fields_never_drift(kernel, model):
    """FASTGIBBS_DRIFT_UPDATES=1e9 makes this the long test."""
    chains = running(kernel, model, 40, fg.RandomScan())
    chains.step(N_UPDATES // 40)
    fresh = resume(chains.snapshot(), 1, kernel)
    np.testing.assert_array_equal(chains.engine.tables.fields, fresh.engine.tables.fields)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("power", [-99, 100, 1000])
def test_the_magnitude_of_the_couplings_makes_no_difference(kernel, power):
    model, scale = model_for(kernel, 20), 2.0**power
    scaled = fg.Ising(model.couplings * scale, model.field * scale)
    runs = running(kernel, model, 10), running(kernel, scaled, 10, beta=1 / scale)
    np.testing.assert_array_equal(*(chains.record(5, 1) for chains in runs))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("coupling", "beta"), [(1.7e308, 1e30), (1e-20, 1e30), (1, 1e3)])
def test_a_frozen_ferromagnet_stays_up(kernel, coupling, beta):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", PrecisionWarning)
        model = fg.Ising.lattice((3, 3), coupling)
        chains = running(kernel, model, 5, beta=beta, init=np.ones(9))
        chains.advance(50)
    assert bits_of(chains).all()


@pytest.mark.parametrize("coupling", [0, 5e-324])
@pytest.mark.parametrize("n_units", [1, 4])
def test_units_without_couplings_follow_their_fields(coupling, n_units):
    for field in 0, 0.3:
        model = fg.Ising.lattice(n_units, coupling, field)
        for kernel in kernel_names(model, SCANS[2]):
            draws = running(kernel, model, 50, SCANS[2]).record(200, 1)
            assert fits(draws, -model.energy(all_states(model))), kernel


def test_a_full_count_fits_its_byte():
    model = fg.Ising(np.eye(256) - 1)
    chains = running("counted", model, 3, init=np.ones(256))
    np.testing.assert_array_equal(chains.engine.energies(), model.energy(np.ones((3, 256))))
    chains.advance(1)
    assert not bits_of(chains)[:, :100].any()


def test_rounding_that_a_high_beta_magnifies_gets_a_warning():
    with pytest.warns(PrecisionWarning):
        fg.Chains(fg.Ising([[0, 0.3], [0.3, 0]], [1e3, 0]), 4, beta=1e5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sampler", SCANS, ids=case_name)
def test_one_huge_field_does_not_coarsen_the_other_units(sampler):
    model = fg.Ising(0.3 - 0.3 * np.eye(3), [1e9, 0.1, -0.2])
    for same in model, model.to_boltzmann():
        options = {"init": [1, 1, 1], "clamp": [True, False, False], "n_moves": 2**11}
        report = fg.verify(same, sampler, **options)
        assert report.ok, report
        assert [(k.name, k.probability_error < 1e-6) for k in report.kernels] == [("wide", True)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_chains", [1, 65])
def test_the_hub_of_a_huge_star_has_its_exact_conditional(n_chains):
    n = 10**5
    spokes = sparse.csr_array(
        (np.full(n, 0.3), (np.zeros(n, int), np.arange(1, n + 1))), (n + 1,) * 2
    )
    field = np.pad([np.arctanh(0.1) - 0.3 * n], (0, n))  # P = 0.55 when every leaf is up
    init, clamp = np.ones(n + 1), np.arange(n + 1) > 0
    chains = fg.Chains(fg.Ising(spokes + spokes.T, field), n_chains, init=init, clamp=clamp)
    for u, spin in (0.55 - 1e-5, 1), (0.55 + 1e-5, -1):
        engine_of(chains).force(np.full(n_chains, int(u * 2**32)))
        chains.advance(1)
        assert (chains.states[:, 0] == spin).all()


def test_a_new_coupling_acts():
    chains = fg.Chains(fg.Ising.lattice(4, 20, periodic=False), 70, init=np.ones(4), seed=0)
    chains.model = fg.Ising(sparse.csr_array(([-20, -20], ([0, 3], [3, 0])), shape=(4, 4)))
    chains.advance(1)
    assert (chains.states[:, 0] != chains.states[:, 3]).all()


@pytest.mark.parametrize(
    ("model", "sampler", "n_chains", "kernel"),
    [
        (full_glass(300), SCANS[0], 64, "dense"),
        (full_glass(300), SCANS[1], 1, "cached"),
        (full_glass(16), SCANS[1], 64, "sparse"),
        (glass((8, 8)), SCANS[0], 256, "lookup"),
        (glass((8, 8)), SCANS[0], 1, "cached"),
        (glass((8, 8)), SCANS[2], 1, "cached"),
        (glass((256, 256)), SCANS[2], 1, "single"),
        (glass((4, 4, 4, 4)), SCANS[2], 64, "sparse"),
        (glass((4, 4, 4), signs_only=True, periodic=False), SCANS[2], 64, "multispin"),
        (fg.Ising.lattice((8, 8), field=0.1), SCANS[2], 64, "lookup"),
        (fg.Ising(1 - np.eye(256)), SCANS[1], 64, "counted"),
        (fg.Ising(1 - np.eye(257)), SCANS[1], 64, "dense"),
        (fg.Ising.lattice((64, 64)), SCANS[2], 1, "diagonal"),
        (glass((16, 16, 16), signs_only=True), SCANS[2], 2, "diagonal"),
        (fg.Ising.lattice((64, 64)), SCANS[2], 32, "multispin"),
        (fg.Ising(1e9 * full_glass(300).couplings), SCANS[1], 64, "dense"),
        (fg.Ising.lattice((8, 2)), SCANS[2], 64, "lookup"),
    ],
)
def test_the_choice_of_a_kernel(model, sampler, n_chains, kernel):
    assert start(model, n_chains, sampler=sampler).factory().name == kernel
