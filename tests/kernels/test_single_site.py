"""The single-site kernels against float64, decision by decision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._chains import packed_energy
from fastgibbs._chains.engines.graphs import colour_classes, random_scan
from tests.scan_helpers import (
    CASES,
    KERNELS,
    SCANS,
    bits_of,
    case_name,
    full_glass,
    glass,
    log_odds,
    model_for,
    packed,
    running,
)
from tests.small_models import symmetric

FALSE_ALARMS = 1e-6  # of each statistical test


def naive_sweep(model, bits, order, betas, uniforms, held):
    weights = sparse.csr_array(model.to_boltzmann().weights).toarray()
    bias, bits = model.to_boltzmann().bias, bits.copy()
    for site in order:
        on = uniforms < expit(betas * (bits @ weights[site] + bias[site]))
        bits[:, site] = np.where(held[:, site], bits[:, site], on)
    return bits


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("n_units", "n_chains"), [(2, 1), (63, 129), (64, 63), (65, 20), (129, 65), (530, 64)]
)
def test_forced_sweeps_equal_the_naive_ones(kernel, n_units, n_chains):
    rng, spins = np.random.default_rng(n_units), model_for(kernel, n_units)
    for model, sampler, betas, share_held in [
        (spins, fg.SystematicScan(), 1.3, 0),
        (spins.to_boltzmann(), fg.BlockGibbs(), 0.7, 0.3),
        (spins, fg.BlockGibbs(), 3 * rng.random(n_chains), 0.3),
    ]:
        if kernel == "single":
            sampler = fg.BlockGibbs()
        blocks = isinstance(sampler, fg.BlockGibbs)
        order = np.concatenate(colour_classes(model)) if blocks else range(n_units)
        held = rng.random((n_chains, n_units)) < share_held
        chains = running(kernel, model, n_chains, sampler)
        chains.set_clamp(packed(held) if share_held else None)
        chains.engine.set_betas(betas)
        for _ in range(2):
            words = rng.integers(0, 2**32, n_chains)
            expected = naive_sweep(model, bits_of(chains), order, betas, words / 2**32, held)
            chains.engine.force(words)
            chains.advance(1)
            np.testing.assert_array_equal(chains.packed(), packed(expected))  # padding included
        energies = model.energy(expected if model is not spins else 2 * expected.astype(int) - 1)
        np.testing.assert_allclose(packed_energy(model, chains.packed()), energies, atol=1e-11)
        bound = n_units * chains.engine.field_error + 1e-11
        np.testing.assert_allclose(chains.engine.energies(), energies, rtol=0, atol=bound)


@pytest.mark.parametrize("sampler", SCANS, ids=case_name)
@pytest.mark.parametrize("loose_field", [0.0, 11.0])
def test_skipping_frozen_tiles_skips_no_flip(sampler, loose_field):
    """The most extreme word turns over one unit, whose log-odds alone are within 22.2."""
    n, rng = 1100, np.random.default_rng(0)
    for loose in 0, 31, 32, 511, 512, 1023, 1024, 1087, n - 1:
        signs = rng.choice([-1, 1], n)
        field = signs * np.where(np.arange(n) == loose, loose_field, 11.2)
        model = fg.Ising(sparse.csr_array(1e-4 * glass(n, signs_only=True).couplings), field)
        chains = running("cached", model, 1, sampler, init=signs)
        chains.engine.force([2**32 - 1 if signs[loose] > 0 else 0])
        chains.advance(30)
        assert np.flatnonzero(bits_of(chains)[0] != (signs > 0)).tolist() == [loose]


def outcomes(chains, sites, words):
    """Redraw one site of each chain with a given word."""
    rows = np.arange(len(sites))
    chains.set_clamp(packed(np.arange(chains.model.n_units) != sites[:, None]))
    chains.engine.force(np.clip(words, 0, 2**32 - 1))
    chains.advance(1)
    return bits_of(chains)[rows, sites].astype(bool)


@pytest.mark.parametrize(
    ("kernel", "workload"),
    [(kernel, "dense") for kernel in ("dense", "cached")]
    + [(kernel, "sparse") for kernel in ("lookup", "sparse", "single", "cached")]
    + [(kernel, "lattice") for kernel in ("multispin", "counted")],
)
def test_conditionals_are_within_1e_5_on_the_workloads(kernel, workload):
    model, beta = {
        "dense": lambda: (full_glass(1000), 1.0),
        "sparse": lambda: (glass((64, 64)), 1.0),
        "lattice": lambda: (fg.Ising.lattice((64, 64)), 0.4407),
    }[workload]()
    chains = running(kernel, model, 256, beta=beta)
    chains.advance(2)
    sites = np.random.default_rng(0).integers(0, model.n_units, 256)
    p = expit(beta * log_odds(model, bits_of(chains))[np.arange(256), sites])
    assert outcomes(chains, sites, 2**32 * (p - 3e-6))[p > 3e-6].all()
    assert not outcomes(chains, sites, 2**32 * (p + 3e-6))[p < 1 - 3e-6].any()
    assert beta * chains.engine.field_error / 4 < 5e-6


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("field", [-21.4, -20, -12, 12, 20, 21.4])
def test_both_tails_resolve_2_to_the_minus_31(kernel, field):
    n_rare = 2**32 * expit(-abs(field))  # 2.2 words at 21.4
    chains = running(kernel, fg.Ising([[0, field / 2], [field / 2, 0]]), 2, init=[1, 1])
    distances = np.array([0.9999 * n_rare - 2, 1.0001 * n_rare + 1]).astype(int)
    words = distances if field < 0 else 2**32 - 1 - distances
    assert outcomes(chains, np.zeros(2, int), words).tolist() == [field < 0, field > 0]


@pytest.mark.parametrize("kernel", KERNELS)
def test_rare_outcomes_come_at_their_rate(kernel):
    """At this rate they need the random bits that a kernel draws only on demand."""
    rate, n_pairs, n_sweeps = 2.9e-5, 2048, 100
    pairs = sparse.kron(sparse.eye(n_pairs), [[0, 1], [1, 0]], format="csr")
    if kernel == "dense":
        n_pairs, n_sweeps, pairs = 32, 6400, pairs[:64, :64]
    chains = running(kernel, fg.Ising(pairs), 64, beta=np.log(1 / rate - 1) / 2)
    draws = chains.record(n_sweeps, 1)
    n_rare = np.bitwise_count((draws ^ draws >> 1) & 0x55).sum()
    low, high = stats.binom.interval(1 - FALSE_ALARMS, 64 * n_pairs * n_sweeps, rate)
    assert low <= n_rare <= high
    assert low > 64 * n_pairs * n_sweeps * 2.0**-16  # what 16 bits alone would give


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_two_chains_seeds_or_steps_share_random_numbers(kernel):
    model = fg.Ising.lattice(1024)
    runs = [running(kernel, model, 81, beta=0, seed=seed).record(2, 1) for seed in (0, 1)]
    coins = 2.0 * np.unpackbits(np.array(runs)).reshape(-1, 512) - 1  # a row for each tile
    for table in coins, coins.T:
        n_rows, length = table.shape
        limit = np.sqrt(2 * length * np.log(n_rows**2 / FALSE_ALARMS))  # Hoeffding's bound
        assert abs(np.triu(table @ table.T, 1)).max() < limit < length / 2


@pytest.mark.parametrize(("kernel", "sampler"), CASES, ids=case_name)
def test_any_cut_into_calls_gives_the_same_bits(kernel, sampler):
    model = model_for(kernel, 600)
    whole, cut = (running(kernel, model, 70, sampler) for _ in range(2))
    draws = whole.record(2, 2)
    if isinstance(sampler, fg.RandomScan):
        for n_steps in 1, 30, 2, 67, 411, 2, 88, 599:
            cut.step(n_steps)
    else:
        cut.advance(1)
        cut.advance(1)
    np.testing.assert_array_equal(cut.packed(), draws[:, 0])
    cut.advance(2)
    np.testing.assert_array_equal(cut.packed(), draws[:, 1])
    assert (draws[:, 0] != draws[:, 1]).any()


@pytest.mark.parametrize(
    "q", [[1], [0, 1], [0.5, 0, 0.5, 0], [1e-9, 0.3, 0.7 - 1e-9], np.arange(1000) ** 3]
)
def test_the_alias_table_holds_the_site_probabilities(q):
    q = np.divide(q, np.sum(q))
    scan = random_scan(len(q), fg.RandomScan(q).site_probabilities)
    kept, aliases = scan.aliases[:, 0] / 2**64, scan.aliases[:, 1].astype(int)
    implied = (kept + np.bincount(aliases, 1 - kept, len(q))) / len(q)
    np.testing.assert_allclose(implied, q, rtol=2.0**-32, atol=0)


@pytest.mark.parametrize("q", [None, [0.1, 0, 0.25, 0.05, 0.3, 0.2, 0.1]])
def test_sites_are_picked_at_their_rates(q):
    sure = fg.Ising(np.zeros((7, 7)), 50)  # a step turns its site on
    chains = running("cached", sure, 20000, fg.RandomScan(q), init=[-1] * 7)
    chains.step(1)
    counts, expected = bits_of(chains).sum(axis=0), 20000 * np.array(q or [1 / 7] * 7)
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > FALSE_ALARMS


@given(st.integers(1, 60), st.floats(0, 1), st.integers(0, 99))
def test_colour_classes_cover_all_units_and_have_no_inner_edge(n_units, density, seed):
    couplings = symmetric(n_units, np.random.default_rng(seed), density)
    rbm = fg.RBM(np.ones((n_units, 3)))
    for model in fg.Ising(couplings), fg.Ising(sparse.csr_array(couplings)), rbm:
        classes, weights = colour_classes(model), sparse.csr_array(model.to_boltzmann().weights)
        assert sorted(np.concatenate(classes)) == list(range(model.n_units))
        assert not any(weights[units][:, units].count_nonzero() for units in classes)


@pytest.mark.parametrize("shape", [(6, 8), (5, 7), (3, 4, 5)])
def test_a_plain_torus_gets_the_naive_sweep(shape):
    model, rng = fg.Ising.lattice(shape), np.random.default_rng(0)
    chains, words = running("multispin", model, 70, beta=0.4), rng.integers(0, 2**32, 70)
    free = np.zeros((70, model.n_units), bool)
    expected = naive_sweep(model, bits_of(chains), range(model.n_units), 0.4, words / 2**32, free)
    chains.engine.force(words)
    chains.advance(1)
    np.testing.assert_array_equal(bits_of(chains), expected)
