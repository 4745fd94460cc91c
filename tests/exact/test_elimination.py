"""Variable elimination against enumeration and published values, and as the judge of samplers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import fastgibbs as fg
from fastgibbs.exact._sums.elimination import Elimination
from tests.inference.test_approximations import forest
from tests.references import CRITICAL_BETA, kaufman_log_partition
from tests.scan_helpers import glass, kernel_names, running
from tests.small_models import symmetric


@given(st.integers(1, 13), st.floats(0, 1), st.integers(0, 999), st.sampled_from([0.1, 1, 300]))
def test_it_equals_enumeration(n, density, seed, scale):
    rng = np.random.default_rng(seed)
    spins = fg.Ising(scale * symmetric(n, rng, density), scale * rng.normal(size=n), offset=2.0)
    rbm = fg.RBM(spins.couplings[:, :3], spins.field, 0.3)
    for model in spins, fg.BoltzmannMachine(sparse.csr_array(spins.couplings), spins.field), rbm:
        plan = Elimination(model, 0.7)
        assert plan.log_partition() == pytest.approx(fg.exact.log_partition(model, 0.7), abs=1e-9)
        np.testing.assert_allclose(plan.marginals(), fg.exact.marginals(model, 0.7), atol=1e-10)


def test_a_torus_has_kaufmans_log_z():
    log_z = fg.exact.log_partition(fg.Ising.lattice((6, 40)), CRITICAL_BETA)
    assert log_z == pytest.approx(kaufman_log_partition((6, 40), CRITICAL_BETA), rel=1e-13)


def test_a_large_tree_agrees_with_belief_propagation():
    model = forest(100_000, seed=0)
    beliefs = fg.belief_propagation(model)
    assert fg.exact.log_partition(model) == pytest.approx(beliefs.log_z, rel=1e-12)
    np.testing.assert_allclose(fg.exact.marginals(model), beliefs.marginals, atol=1e-11)


@pytest.mark.parametrize("seed", range(3))
def test_a_grid_is_found_narrow_however_it_is_numbered(seed):
    order = np.random.default_rng(seed).permutation(400)
    couplings = fg.Ising.lattice((20, 20), periodic=False).couplings[order][:, order]
    assert Elimination(fg.Ising(couplings), 1.0).width <= 22


@pytest.mark.parametrize(
    ("model", "width"),
    [
        (fg.Ising.lattice((60, 60), periodic=False), "6[01]"),
        (fg.Ising(1 - np.eye(40)), "39"),
        (fg.Ising(1 - np.eye(400)), "399"),
        (fg.RBM(np.ones((784, 500))), "500"),
    ],
)
@pytest.mark.parametrize("function", [fg.exact.log_partition, fg.exact.marginals])
def test_a_wide_graph_is_refused_with_its_width(function, model, width):
    with pytest.raises(ValueError, match=f"has width {width};"):
        function(model)


@pytest.mark.parametrize("name", ["DBN_11", "Grids_11", "Grids_12"])
def test_the_published_answers_of_uai_networks(name, data_dir):
    path = data_dir / "uai" / f"{name}.uai"
    model, (log_z, marginals) = (
        fg.read_model(path),
        (path.with_suffix(f".uai.{task}").read_text().split() for task in ("PR", "MAR")),
    )
    assert f"{fg.exact.log_partition(model) / np.log(10):.6g}" == log_z[1]
    published = np.array(marginals[2:], float).reshape(-1, 3)[:, 2]
    np.testing.assert_allclose(fg.exact.marginals(model), published, rtol=5e-6, atol=1e-15)


@pytest.mark.parametrize("sampler", [fg.BlockGibbs(), fg.RandomScan(), fg.SwendsenWang()], ids=repr)
def test_every_kernel_gives_a_large_model_its_exact_marginals(sampler):
    bonds = glass((6, 100), periodic=False).couplings
    model, n = fg.Ising(bonds, np.random.default_rng(0).normal(size=600)), 1500
    right, wrong = (fg.exact.marginals(model, beta) for beta in (0.3, 0.4))
    for kernel in kernel_names(model, sampler):
        chains = running(kernel, model, n, sampler, beta=0.3)
        chains.advance(30)
        counts = np.unpackbits(chains.packed(), axis=1, bitorder="little").sum(axis=0)
        intervals = (stats.binom.interval(1 - 1e-6 / 600, n, p) for p in (right, wrong))
        assert [((low <= counts) & (counts <= high)).all() for low, high in intervals] == [
            True,
            False,
        ]
