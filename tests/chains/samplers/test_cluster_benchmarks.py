"""The benchmark of cluster moves compares like with like. Nothing here is timed."""

import numpy as np
import pytest
from scipy import signal

import fastgibbs as fg
from benchmarks import clusters


def test_the_estimator_finds_a_known_autocorrelation_time():
    noise = np.random.default_rng(0).normal(size=(4, 50_000))
    result = clusters.judge(signal.lfilter([1], [1, -0.8], noise), 3, 1, 1e-3)
    assert result.tau == pytest.approx(3 * 4.5, rel=0.15)  # 5 standard errors
    assert result.rate == pytest.approx(4 / 9e-3, rel=0.15)


@pytest.mark.filterwarnings("ignore:invalid value")  # peapods' Binder ratio of a single 0
def test_every_contender_samples_the_critical_torus():
    model = fg.Ising.lattice((4, 4))
    p = fg.exact.probabilities(model, 1 / clusters.CRITICAL_TEMPERATURE)
    truth = p @ (np.bitwise_count(np.arange(2**16)) / 8 - 1) ** 2
    for contender in clusters.critical(4):
        result = clusters.judge(contender.draw(5000), 1, 1, 1.0)
        assert abs(result.mean - truth) < 4.4 * result.stderr < 0.06, contender.name  # 1e-5 each


def test_peapods_gets_the_same_glass():
    peapods = pytest.importorskip("peapods")
    bonds = np.random.default_rng(0).normal(size=(6, 6, 2))
    theirs = peapods.Ising((6, 6), bonds, np.array([1.0]))
    energy = -36 * theirs.sample(1, warmup_ratio=0.0)["energies"][0]
    assert fg.Ising.lattice((6, 6), bonds).energy(theirs._sim.get_spins()) == pytest.approx(
        energy, abs=1e-4
    )
