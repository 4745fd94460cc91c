"""The verifier accepts every sampler of ours and rejects each planted fault."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import binom

import fastgibbs as fg
from fastgibbs._chains.contracts import EngineFactory
from fastgibbs._chains.engines import rbm_chains
from fastgibbs._chains.engines.rbm import RBMEngine
from fastgibbs._chains.engines.single_site import SCAN_ENGINES
from fastgibbs._verification.counts import expected_transitions, p_value
from fastgibbs.exact._enumeration.digits import Digits
from tests.naive_sampler import FAULTS, NaiveEngine, step_function, step_matrix
from tests.scan_helpers import kernel_names
from tests.small_models import KINDS, random_model

SCANS = [fg.RandomScan(), fg.SystematicScan(), fg.BlockGibbs()]
SPINS = random_model("dense ising", 3, seed=3, scale=1.5)
FEW = {"n_moves": 2**11}


def plant(monkeypatch, method, change):
    """Let `change(original, *arguments)` stand in for a method of every production engine."""
    originals = {kind: getattr(kind, method) for kind in (RBMEngine, *SCAN_ENGINES)}
    for kind, original in originals.items():

        def changed(self, *arguments, kind=kind, original=original):
            right = original.__get__(self)
            return change(right, *arguments) if type(self) is kind else right(*arguments)

        monkeypatch.setattr(kind, method, changed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sampler", SCANS, ids=repr)
def test_our_samplers_are_accepted_on_every_kernel(kind, sampler):
    model = random_model(kind, 5, seed=1)
    report = fg.verify(model, sampler, beta=1.3, **FEW)
    assert report.ok, report
    assert report.reversible == isinstance(sampler, fg.RandomScan)
    assert [kernel.name for kernel in report.kernels] == kernel_names(model, sampler)
    assert max(kernel.probability_error for kernel in report.kernels) < 1e-6


@pytest.mark.parametrize("sampler", SCANS, ids=repr)
@pytest.mark.parametrize("beta", [0.0, 0.44, 10.0])
def test_couplings_of_one_magnitude_are_accepted(sampler, beta):
    signs = np.array([1, -1, 1, 1, -1, 1])
    couplings = fg.Ising.lattice((2, 3), periodic=False).couplings * np.outer(signs, signs)
    report = fg.verify(fg.Ising(couplings), sampler, beta=beta, **FEW)
    assert report.ok, report


@pytest.mark.parametrize("sampler", [*SCANS, fg.Tempering([0.5, 1])], ids=repr)
@pytest.mark.parametrize("kind", ["rbm", "sparse ising"])
def test_a_clamp_brings_a_large_model_within_reach(kind, sampler):
    model, free = random_model(kind, 70, scale=0.3), [2, 33, 64, 69]
    init = fg.Chains(model, 1, seed=0).states[0]
    clamp = ~np.isin(np.arange(70), free)
    report = fg.verify(model, sampler, init=init, clamp=clamp, n_moves=256)
    assert report.ok, report


def test_both_tails_are_read_to_the_last_word():
    report = fg.verify(fg.BoltzmannMachine(np.zeros((2, 2)), [20, -20]), **FEW)
    assert report.ok
    assert max(kernel.probability_error for kernel in report.kernels) < 2**-31


def test_a_block_sweep_is_right_without_detailed_balance():
    rbm = fg.RBM([[1.0]])
    report = fg.verify(rbm, fg.BlockGibbs(), **FEW)
    assert (report.ok, report.reversible, report.visible.reversible) == (True, False, True)
    flows = report.probabilities[:, None] * report.matrix
    assert report.balance_residual == pytest.approx(0.0295, abs=5e-5)
    assert report.balance_residual == pytest.approx((flows - flows.T)[report.worst_pair])
    assert report.relative_residual == pytest.approx((1 - flows.T / flows).max())
    assert str(report).splitlines()[-1].startswith("OK")
    assert fg.verify(rbm, fg.RandomScan(), **FEW).reversible


def test_a_zero_site_probability_is_a_reducible_chain():
    report = fg.verify(SPINS, fg.RandomScan([0.4, 0, 0.6]), **FEW)
    assert (report.stationary, report.kernel_matches, report.irreducible) == (True, True, False)
    assert not report
    assert "NOT OK: the chain is reducible" in str(report)


@pytest.mark.parametrize("inner", SCANS, ids=repr)
@pytest.mark.parametrize(("n_units", "ladder"), [(3, [0.4, 1]), (2, [0, 0.5, 1])])
def test_tempering_is_accepted(inner, n_units, ladder):
    model = random_model("dense ising", n_units, seed=3, scale=1.5)
    report = fg.verify(model, fg.Tempering(ladder, inner), n_moves=2**12)
    assert report.ok, report
    assert report.swap_residual < 1e-12


def test_tempering_is_accepted_on_the_multispin_kernel():
    report = fg.verify(fg.Ising.lattice(3, -0.8), fg.Tempering([0.4, 1]), **FEW)
    assert report.ok, report
    assert "multispin" in [kernel.name for kernel in report.kernels]


@pytest.mark.parametrize("factor", [-1, 1 / 3, 1.01], ids=["wrong sign", "per spin", "1% off"])
def test_a_swap_on_wrong_energies_is_rejected(monkeypatch, factor):
    plant(monkeypatch, "energies", lambda energies: factor * energies())
    report = fg.verify(SPINS, fg.Tempering([0.4, 1]), **FEW)
    assert report.stationary
    assert not any(kernel.matches for kernel in report.kernels)


@pytest.mark.parametrize("sampler", SCANS, ids=repr)
def test_a_production_kernel_whose_beta_is_off_by_a_thousandth_is_rejected(monkeypatch, sampler):
    plant(monkeypatch, "set_betas", lambda set_betas, betas: set_betas(1.001 * betas))
    report = fg.verify(random_model("rbm", 4), sampler, n_moves=64)
    assert not any(kernel.matches for kernel in report.kernels)


def test_a_fault_in_the_tables_of_long_runs_is_rejected(monkeypatch):
    right = rbm_chains.with_residuals

    def wrong(tables):
        tables = right(tables)
        tables.hidden.residuals[:] = 100
        return tables

    monkeypatch.setattr(rbm_chains, "with_residuals", wrong)
    assert not fg.verify(fg.RBM([[8.0]], hidden_bias=-8), n_moves=64).kernel_matches


def test_a_kernel_that_ignores_the_clamp_is_rejected(monkeypatch):
    plant(monkeypatch, "hold", lambda hold, mask: hold(None))
    assert not fg.verify(SPINS, init=[1, 1, 1], clamp=[True, False, False], **FEW).kernel_matches


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_planted_faults_in_a_kernel(monkeypatch, fault):
    monkeypatch.setattr(NaiveEngine, "fault", fault)
    monkeypatch.setattr(
        fg.RandomScan,
        "_engines",
        lambda self, *_: [EngineFactory("naive", partial(NaiveEngine, self))],
    )
    report = fg.verify(SPINS, fg.RandomScan())
    assert report.stationary
    assert report.ok == report.kernel_matches == (fault is None), report


@pytest.mark.parametrize("fault", [None, *FAULTS])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, np.float32])
def test_planted_faults_in_a_matrix(fault, form):
    report = fg.verify(SPINS, form(step_matrix(SPINS, fault)))
    assert report.ok == (fault is None), report
    assert not report.statistical


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_planted_faults_in_a_function(fault):
    n_moves = 2**22 if fault == "beta off by 1%" else 2**18
    report = fg.verify(SPINS, step_function(SPINS, fault), n_moves=n_moves)
    assert report.ok == (fault is None), report
    assert report.statistical
    assert "could miss" in str(report)


def follower(matrix):
    """The step function of a matrix on the states of 0/1 units."""
    n_units, limits = len(matrix).bit_length() - 1, matrix.cumsum(axis=1)[:, :-1]

    def step(states, rng):
        starts = states @ 2 ** np.arange(n_units)
        ends = (rng.random((len(states), 1)) > limits[starts]).sum(axis=1)
        return ends[:, None] >> np.arange(n_units) & 1

    return step


def test_a_fault_among_rare_states_shows():
    model = fg.BoltzmannMachine(np.zeros((3, 3)), [0, 0, -30])
    matrix = fg.exact.transition_matrix(model, fg.RandomScan()).toarray()
    assert fg.verify(model, follower(matrix), n_moves=2**17).reversible
    matrix[4, [4, 5]] += [-0.3, 0.3]
    report = fg.verify(model, matrix)
    assert report.balance_residual < 1e-14
    assert (report.stationary, report.reversible) == (False, False)
    assert report.worst_relative_pair == (4, 5)
    assert not fg.verify(model, follower(matrix), n_moves=2**17).reversible


def test_a_function_may_be_right_without_detailed_balance():
    model = SPINS.to_boltzmann()
    matrix = fg.exact.transition_matrix(model, fg.SystematicScan())
    report = fg.verify(model, follower(matrix), n_moves=2**18)
    assert (report.ok, report.reversible) == (True, False)
    assert report.spectral_gap == pytest.approx(fg.verify(model, matrix).spectral_gap, abs=0.03)


def test_flipping_at_every_step_is_periodic():
    model = fg.Ising([[0]])
    for sampler in ([[0, 1], [1, 0]], lambda spins, rng: -spins):
        report = fg.verify(model, sampler, **FEW)
        assert (report.stationary, report.irreducible, report.aperiodic) == (True, True, False)
        assert not report.ok


def test_a_function_may_pick_one_site_for_all_rows():
    def step(spins, rng):
        i = rng.integers(3)
        field = spins @ SPINS.couplings[i] + SPINS.field[i]
        spins[:, i] = np.where(rng.logistic(size=len(spins)) < 2 * field, 1, -1)
        return spins

    report = fg.verify(SPINS, step, n_moves=2**19)
    assert (report.ok, report.reversible) == (True, True)


def test_the_seed_of_a_report_repeats_it():
    step = step_function(SPINS, None)
    first, other = (fg.verify(SPINS, step, seed=None, **FEW) for _ in range(2))
    again = fg.verify(SPINS, step, seed=first.seed, **FEW)
    assert again.seed == first.seed != other.seed
    assert again.balance_residual == first.balance_residual != other.balance_residual


def test_a_subclass_is_judged_by_the_law_of_its_parent():
    class Renamed(fg.BlockGibbs):
        pass

    class Backwards(fg.SystematicScan):
        _engines = fg.BlockGibbs._engines  # draws h first

    rbm = random_model("rbm", 4)
    report = fg.verify(rbm, Renamed(), **FEW)
    assert (report.ok, report.statistical) == (True, False)
    assert report.kernels[0].probability_error < 1e-6
    assert not fg.verify(rbm, Backwards(), **FEW).kernel_matches


def test_p_values_are_not_too_small_for_correct_moves():
    rng, n_trials, level = np.random.default_rng(0), 200, 0.2
    matrix, p = fg.exact.transition_matrix(SPINS), fg.exact.probabilities(SPINS)
    law = expected_transitions(matrix, p, 1, Digits.binary(3))
    limits, alarms = matrix.cumsum(axis=1)[:, :-1], 0
    for _ in range(n_trials):
        starts = rng.integers(8, size=1000)
        ends = (rng.random((1000, 1)) > limits[starts]).sum(axis=1)
        alarms += p_value(law, starts, ends) <= level
    assert alarms <= binom.isf(1e-6, n_trials, level)


@pytest.mark.parametrize(
    ("model", "sampler", "options", "message"),
    [
        (fg.Ising.lattice(17), fg.RandomScan(), {}, "16 binary units.*got 17 free"),
        (fg.Ising.lattice((300, 300)), None, {}, "12 binary units.*got 90,000 free"),
        (fg.Ising.lattice(13), lambda spins, rng: spins, {}, "12 binary units"),
        (fg.Ising.lattice(7), fg.Tempering([0.5, 1]), {}, "2 replicas of 7"),
        (SPINS, np.eye(4), {}, r"shape \(8, 8\)"),
        (SPINS, fg.RandomScan, {}, "an instance"),
        (SPINS, lambda spins, rng: None, {}, "return the new states.*None"),
        (SPINS, lambda spins, rng: spins > 0, {}, r"-1 and \+1"),
        (SPINS, lambda spins, rng: spins, {"n_moves": 100}, "at least 2,048"),
        (SPINS, lambda s, rng: -s, {"init": [1, 1, 1], "clamp": [True, False, False]}, "clamped"),
        (SPINS, None, {"clamp": [True, False, False]}, "pass init"),
        (SPINS, None, {"init": [1, 1, 1], "clamp": [0, 1, 2]}, "boolean mask"),
        (SPINS, None, {"init": [1, 1, 1], "clamp": [True] * 3}, "every unit"),
        (SPINS, None, {"init": [0, 1, 1]}, r"-1 and \+1"),
    ],
)
def test_bad_arguments_and_large_models_are_refused(model, sampler, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fg.verify(model, sampler, **options)
