"""The kernel that packs a lattice's sites into words, against a slow twin and exact answers."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._chains.engines.graphs import colour_classes
from tests.references import CRITICAL_BETA, kaufman_mean_energy
from tests.scan_helpers import bits_of, glass, kernel_names, packed, running

BLOCKS = fg.BlockGibbs()
FALSE_ALARMS = 1e-6


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("shape", [3, 63, 64, 65, 513, (9, 57), (64, 64), (130, 131), (5, 6, 20)])
def test_forced_sweeps_equal_the_naive_ones(shape, periodic):
    rng, bonds = (
        np.random.default_rng(0),
        glass(shape, signs_only=True, periodic=periodic).couplings,
    )
    kept = sparse.diags_array(1.0 * (rng.random(bonds.shape[0]) < 0.9))
    diluted = fg.Ising(0.5 * (bonds if periodic else kept @ bonds @ kept), offset=1.5)
    for model in diluted, diluted.to_boltzmann():
        twin, betas = model.to_boltzmann(), np.array([0.0, 0.3, 0.8, 1.5, 0.1])
        held = rng.random((5, model.n_units)) < 0.2
        chains = running("diagonal", model, 5, BLOCKS)
        chains.set_clamp(packed(held))
        chains.engine.set_betas(betas)
        for _ in range(3):
            words, bits = rng.integers(0, 2**32, 5), bits_of(chains).astype(bool)
            for sites in colour_classes(model):
                on = words[:, None] / 2**32 < expit(
                    betas[:, None] * (bits @ twin.weights + twin.bias)
                )
                bits[:, sites] = np.where(held, bits, on)[:, sites]
            chains.engine.force(words)
            chains.advance(1)
            np.testing.assert_array_equal(chains.packed(), packed(bits))  # padding included
        np.testing.assert_allclose(chains.engine.energies(), twin.energy(bits), atol=1e-9)


@pytest.mark.parametrize("n_chains", [1, 3])
def test_threads_cuts_and_pieces_keep_the_bits(n_chains):
    model = fg.Ising.lattice((600, 601))
    alone, shared = (running("diagonal", model, n_chains, BLOCKS, n, beta=0.4) for n in (1, 2))
    last = shared.snapshot().split(n_chains)[-1].engine(2)
    draws = alone.record(2, 2)
    shared.advance(1)
    shared.advance(1)
    np.testing.assert_array_equal(shared.packed(), draws[:, 0])
    np.testing.assert_array_equal(shared.record(2, 1)[:, 1], draws[:, 1])
    np.testing.assert_array_equal(last.record(0, 2, 2)[0], draws[-1])


def test_no_two_blocks_chains_sweeps_or_seeds_share_random_numbers():
    model = fg.Ising.lattice((256, 256))
    runs = [running("diagonal", model, 2, BLOCKS, beta=0, seed=s).record(2, 1) for s in (0, 1)]
    coins = 2.0 * np.unpackbits(np.array(runs)).reshape(-1, 512) - 1
    for table in coins, coins.T:
        n_rows, length = table.shape
        limit = np.sqrt(2 * length * np.log(n_rows**2 / FALSE_ALARMS))  # Hoeffding's bound
        assert abs(np.triu(table @ table.T, 1)).max() < limit < length / 2


def test_the_critical_torus_has_its_exact_energy():
    model, exact = fg.Ising.lattice((32, 32)), kaufman_mean_energy((32, 32), CRITICAL_BETA)
    scores = []
    for beta in CRITICAL_BETA, 1.01 * CRITICAL_BETA:
        chains = running("diagonal", model, 32, BLOCKS, beta=beta, init=np.ones(1024))
        chains.advance(2000)
        means = np.mean([(chains.advance(50), chains.engine.energies())[1] for _ in range(200)], 0)
        scores.append(abs(means.mean() - exact) / stats.sem(means))
    assert scores[0] < stats.t.isf(FALSE_ALARMS / 2, 31) < scores[1]


def test_only_lattices_take_it():
    lattice, order = fg.Ising.lattice((8, 8)), np.random.default_rng(0).permutation(64)
    assert "diagonal" in kernel_names(lattice, BLOCKS)
    for model in fg.Ising(lattice.couplings[order][:, order]), fg.Ising(lattice.couplings, 0.1):
        assert "diagonal" not in kernel_names(model, BLOCKS)
