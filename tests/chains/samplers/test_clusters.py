"""Swendsen-Wang and Wolff: the matrices against brute force, and the kernels against both."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._chains import Snapshot, resume, start
from fastgibbs._chains.engines import clusters
from tests.references import CRITICAL_BETA, kaufman_mean_energy
from tests.scan_helpers import bits_of, full_glass, glass, kernel_names, packed, running
from tests.small_models import KINDS, all_states, random_model

FALSE_ALARM = 1e-5  # of each statistical check
Z = stats.norm.isf(FALSE_ALARM / 2)
SW, WOLFF = fg.SwendsenWang(), fg.Wolff()
KERNELS = [(SW, "edges"), (SW, "links"), (WOLFF, "rows"), (WOLFF, "links")]
both = pytest.mark.parametrize("sampler", [SW, WOLFF], ids=str)
every_kernel = pytest.mark.parametrize(("sampler", "kernel"), KERNELS, ids=str)


def irregular(n, seed=0, field=0.0):
    """Couplings of +-1 on a broken ring, with a few more at random."""
    rng = np.random.default_rng(seed)
    chance = 0.7 * np.eye(n, k=1) + 0.3 * np.eye(n, k=5) + 1 / n
    upper = np.triu(rng.random((n, n)) < chance, 1) * rng.choice([-1.0, 1.0], (n, n))
    upper[0, 1:2] = 1
    return fg.Ising(sparse.csr_array(upper + upper.T), field * rng.normal(size=n), offset=0.5)


def brute_force(model, sampler, beta, held):
    """The matrix over all units, as a sum over every set of open bonds."""
    model, n = model.to_ising(), model.n_units
    couplings = sparse.csr_array(model.couplings).toarray()
    first, second = np.nonzero(np.triu(couplings))
    spins, states = all_states(model), np.arange(2**n)
    strengths = 2 * beta * couplings[first, second] * spins[:, first] * spins[:, second]
    opens, matrix = 1 - np.exp(-np.maximum(strengths, 0)), np.zeros((2**n, 2**n))
    for bonds in map(np.array, itertools.product([False, True], repeat=len(first))):
        graph = sparse.csr_array((bonds[bonds], (first[bonds], second[bonds])), shape=(n, n))
        count, labels = connected_components(graph, directed=False)
        members = labels == np.arange(count)[:, None]
        masks, free = members @ (1 << np.arange(n)), ~(members & held).any(axis=1)
        gains = -2 * beta * (spins * model.field) @ members.T
        weight = np.where(bonds, opens, 1 - opens).prod(axis=1)
        if sampler == SW:
            for flips in itertools.product([0, 1], repeat=count):
                chance = np.where(flips, free * expit(gains), 1 - free * expit(gains)).prod(axis=1)
                matrix[states, states ^ masks @ flips] += weight * chance
        else:
            for label in labels:
                chance = free[label] * np.minimum(1, np.exp(gains[:, label]))
                matrix[states, states ^ masks[label]] += weight * chance / n
                matrix[states, states] += weight * (1 - chance) / n
    return matrix


@both
@pytest.mark.parametrize("kind", ["rbm", "dense boltzmann", "dense ising"])
def test_the_matrix_is_the_sum_over_all_sets_of_bonds(sampler, kind):
    model, last = random_model(kind, 4, seed=1), np.arange(4) == 3
    found = fg.exact.transition_matrix(model, sampler, 1.3)
    np.testing.assert_allclose(found, brute_force(model, sampler, 1.3, last & False), atol=1e-14)
    found = fg.exact.transition_matrix(model, sampler, 1.3, init=np.ones(4), clamp=last)
    np.testing.assert_allclose(found, brute_force(model, sampler, 1.3, last)[8:, 8:], atol=1e-14)


@pytest.mark.parametrize("sampler", [SW, fg.Wolff(3)], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_verify_passes_on_every_kind_of_model(sampler, kind):
    report = fg.verify(random_model(kind, 5), sampler, beta=1.2)
    assert (report.ok, report.reversible) == (True, True)
    assert all(kernel.probability_error < 1e-6 for kernel in report.kernels)


@both
def test_verify_passes_across_words_in_long_rows_and_at_extreme_weights(sampler):
    lattice = glass((9, 15), signs_only=True)
    lattice = fg.Ising(lattice.couplings, np.linspace(-0.5, 0.5, 135)).to_boltzmann()
    for model, free, beta in [
        (lattice, [60, 63, 64, 74, 78, 79], 0.3),
        (full_glass(40), [1, 2, 39], 0.4),
    ]:
        clamp = ~np.isin(np.arange(model.n_units), free)
        report = fg.verify(
            model, sampler, beta=beta, init=np.ones(len(clamp)), clamp=clamp, n_moves=8000
        )
        assert (report.ok, report.reversible) == (True, True)
    for couplings, field in [([1e-30, 3], 0.5), ([10, -10], 0), ([0.1, 0.1], [10, -10, 0])]:
        upper = np.diag(couplings, 1)
        report = fg.verify(fg.Ising(upper + upper.T, field), sampler, n_moves=8000)
        assert (report.ok, report.reversible) == (True, True)


def stronger_bonds(monkeypatch, factor):
    """Raise the couplings that the kernels see, and leave the fields as they are."""
    set_betas, fields = clusters.ClusterEngine.set_betas, clusters._spin_fields
    monkeypatch.setattr(clusters.ClusterEngine, "set_betas", lambda e, b: set_betas(e, factor * b))
    monkeypatch.setattr(clusters, "_spin_fields", lambda model: fields(model) / factor)


@both
@pytest.mark.parametrize(
    "fault", ["bonds 0.1% too strong", "half the bonds", "no field", "no clamp"]
)
def test_verify_catches_planted_faults(sampler, fault, monkeypatch):
    if fault == "no field":
        monkeypatch.setattr(clusters, "_spin_fields", lambda model: np.empty(0))
    elif fault == "no clamp":
        monkeypatch.setattr(clusters.ClusterEngine, "hold", lambda *_: None)
    else:
        stronger_bonds(monkeypatch, 1.001 if "%" in fault else 0.5)
    model, clamp = fg.Ising.lattice(5, 0.4, 0.3), np.arange(5) == 0
    report = fg.verify(model, sampler, init=np.ones(5), clamp=clamp, n_moves=8000)
    assert [kernel.matches for kernel in report.kernels] == [False, False]
    assert "%" in fault or all(kernel.p_value < 1e-9 for kernel in report.kernels)


@every_kernel
@pytest.mark.parametrize("n", [2, 63, 64, 65, 129, 700])
def test_at_zero_temperature_clusters_are_the_components_of_the_satisfied_bonds(sampler, kernel, n):
    model, clamp = irregular(n), np.random.default_rng(n).random((65, n)) < 0.03
    chains = running(kernel, model, 65, sampler, beta=1e30)
    chains.set_clamp(packed(clamp))
    before = bits_of(chains)
    chains.advance(1)
    assert np.array_equal(chains.packed(), packed(bits_of(chains)))  # the padding is 0
    n_flipped = n_free = 0
    bonds = model.couplings.tocoo()
    for old, changed, held in zip(before, before != bits_of(chains), clamp, strict=True):
        kept = (old[bonds.row] == old[bonds.col]) == (bonds.data > 0)
        graph = sparse.csr_array((kept[kept], (bonds.row[kept], bonds.col[kept])), shape=(n, n))
        count, labels = connected_components(graph)
        flipped = np.unique(labels[changed])
        assert np.array_equal(np.isin(labels, flipped), changed)
        assert not changed[held].any()
        assert sampler == SW or len(flipped) == 1 or (held.any() and not len(flipped))
        n_flipped, n_free = n_flipped + len(flipped), n_free + count - len(set(labels[held]))
    assert n_flipped > 0
    assert sampler == WOLFF or stats.binomtest(n_flipped, n_free).pvalue > FALSE_ALARM


@every_kernel
def test_each_chain_has_its_own_beta(sampler, kernel):
    shape, betas = (9, 15), np.tile([0.3, 0.42], 300)
    sampler = SW if sampler == SW else fg.Wolff(8)
    chains = running(kernel, fg.Ising.lattice(shape), 600, sampler)
    chains.engine.set_betas(betas)
    chains.advance(40)
    energies = chains.engine.energies()
    assert np.array_equal(energies, chains.model.energy(2 * bits_of(chains).astype(int) - 1))
    for beta, other in itertools.permutations(betas[:2]):
        found = energies[betas == beta]
        assert stats.ttest_1samp(found, kaufman_mean_energy(shape, beta)).pvalue > FALSE_ALARM
        assert stats.ttest_1samp(found, kaufman_mean_energy(shape, other)).pvalue < FALSE_ALARM


@pytest.mark.parametrize("sampler", [SW, fg.Wolff(3)], ids=str)
def test_the_critical_torus_has_its_known_energy_heat_and_binder_ratio(sampler):
    n, model = 64 * 64, fg.Ising.lattice((64, 64))
    options = {"beta": CRITICAL_BETA, "burn_in": 100, "init": np.ones(n), "keep_states": False}
    trace = fg.sample(model, 1200, n_chains=32, sampler=sampler, seed=1, **options)
    e, m = trace.energy / n, trace.magnetization
    for values, truth, precision in [
        (e.mean(axis=1), -1.4239383898, 1e-3),
        (CRITICAL_BETA**2 * n * ((e - e.mean()) ** 2).mean(axis=1), 2.1922113931, 0.06),
    ]:
        assert stats.ttest_1samp(values, truth).pvalue > FALSE_ALARM
        assert stats.sem(values) < precision
    binder = 1 - (m**4).mean(axis=1) / (3 * (m**2).mean(axis=1) ** 2)
    assert stats.ttest_1samp(binder, 0.6107).pvalue > FALSE_ALARM
    assert stats.sem(binder) < 2e-3


@every_kernel
def test_cuts_threads_pieces_and_pickles_give_the_same_bits(sampler, kernel):
    first = start(
        irregular(129, field=0.2), 65, sampler=sampler, beta=0.6, seed=2, init=np.ones(129)
    )

    def run(snapshot, n_sweeps, threads=1):
        chains = resume(pickle.loads(pickle.dumps(snapshot)), threads, kernel)
        chains.advance(n_sweeps)
        return chains.snapshot()

    whole = run(first, 100).arrays["packed"]
    assert len(np.unique(whole, axis=0)) == 65
    assert np.array_equal(run(run(first, 40, threads=2), 60).arrays["packed"], whole)
    pieces = [run(piece, 60) for piece in run(first, 40).split(3)]
    assert np.array_equal(Snapshot.join(pieces).arrays["packed"], whole)
    assert np.array_equal(resume(first, 1, kernel).record(4, 25)[:, -1], whole)


@both
def test_models_without_bonds_or_free_units(sampler):
    for model in fg.Ising([[0.0]], [0.4]), fg.Ising(sparse.csr_array((3, 3)), 0.4):
        on = fg.sample(model, 1, n_chains=4000, burn_in=40, sampler=sampler, seed=0).states > 0
        assert stats.binomtest(int(on.sum()), on.size, expit(0.8)).pvalue > FALSE_ALARM
    held = {"init": np.ones(9), "clamp": np.ones(9, bool)}
    assert (fg.sample(fg.Ising.lattice((3, 3)), 5, sampler=sampler, **held).states == 1).all()


@both
def test_lattices_are_told_by_their_couplings_and_get_bit_rows(sampler, tmp_path):
    def kernel(model):
        return start(model, 1, sampler=sampler).factory().name

    fg.save(fg.Ising.lattice((30, 50), -0.5, 0.1), tmp_path / "lattice.fg")
    assert kernel(fg.load(tmp_path / "lattice.fg")) == "links"
    assert kernel(glass((8, 8, 8), signs_only=True, periodic=False).to_boltzmann()) == "links"
    order = np.random.default_rng(0).permutation(1500)
    assert kernel(fg.Ising(fg.Ising.lattice((30, 50)).couplings[order][:, order])) != "links"
    assert "links" not in kernel_names(glass((8, 8)), sampler)


@both
def test_the_other_drivers_run_them(sampler, tmp_path):
    model = random_model("sparse ising", 6)
    mixed = fg.Cycle(sampler, fg.SystematicScan())
    assert fg.verify(random_model("rbm", 3), fg.Tempering([0.3, 1], mixed), n_moves=8000).ok
    best = fg.anneal(model, n_chains=8, n_sweeps=200, sampler=sampler, seed=0)
    assert best.energy.min() == pytest.approx(model.energy(all_states(model)).min())
    fg.sample(model, 10, sampler=sampler, store=tmp_path / "run", seed=0)
    longer = fg.sample(model, 20, sampler=sampler, store=tmp_path / "run")
    assert np.array_equal(longer.packed, fg.sample(model, 20, sampler=sampler, seed=0).packed)
    assert fg.load(tmp_path / "run").sampler == sampler


def test_saved_chains_open_and_go_on():
    chains = fg.load(Path(__file__).parents[2] / "fixtures" / "cluster-chains-1.fg")
    assert chains.sampler == fg.Cycle(SW, fg.Wolff(3))
    assert np.array_equal(chains.states, np.where(np.arange(18).reshape(2, 9) % 4, 1, -1))
    chains.advance(2)
    assert chains.sweeps_done == 5


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (2**40, ValueError), (1.5, TypeError)]
)
def test_a_bad_number_of_clusters_is_refused(count, error):
    with pytest.raises(error, match="n_clusters"):
        fg.Wolff(count)
