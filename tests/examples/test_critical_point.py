"""The example that sweeps a lattice through its critical temperature."""

import runpy
from pathlib import Path

import pytest

from tests.references import CRITICAL_BETA, kaufman_mean_energy


def test_the_example_meets_the_exact_solution_at_the_critical_point():
    pytest.importorskip("matplotlib")
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "critical_point.py")
    exact = example["exact"](1 / CRITICAL_BETA)
    assert exact[0] == pytest.approx(kaufman_mean_energy((16, 16), CRITICAL_BETA) / 256, rel=1e-5)
    for estimate, truth in zip(example["sampled"](1 / CRITICAL_BETA, seed=0), exact, strict=True):
        assert abs(estimate.value - truth) < 3.9 * estimate.stderr  # false alarms: 1e-4
