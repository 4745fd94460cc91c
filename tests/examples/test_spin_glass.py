"""The example that averages a spin glass over its bonds, cut down."""

import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import fastgibbs as fg


@pytest.fixture(scope="module")
def example():
    matplotlib.use("agg")
    return runpy.run_path(Path(__file__).parents[2] / "examples" / "spin_glass.py")


def exact_moments(model, temperature):
    """Return the means of q^2 and q^4 over all pairs of states."""
    states = 2 * (np.arange(256)[:, None] >> np.arange(8) & 1) - 1
    q, p = states @ states.T / 8, fg.exact.probabilities(model, 1 / temperature)
    return p @ q**2 @ p, p @ q**4 @ p


def test_the_smallest_cubes_have_the_exact_averages(example):
    models = example["glasses"](2, 48)
    q = example["overlaps"](models, 500)
    values, _ = example["averages"](q, 8)
    for rung in 0, 11:
        exact = np.array([exact_moments(m, example["TEMPERATURES"][rung]) for m in models])
        misses = np.stack([(q[:, rung] ** power).mean(-1) for power in (2, 4)], 1) - exact
        assert (abs(misses.mean(0)) < 4.5 * misses.std(0) / np.sqrt(47)).all()  # false alarms: 2e-4
        q2, q4 = (exact + misses).mean(0)
        assert values[:, rung] == pytest.approx([(3 - q4 / q2**2) / 2, 8 * q2], rel=1e-3)


def test_the_example_draws_its_picture(example, tmp_path, capsys):
    example["main"](tmp_path / "glass.png", {4: (8, 100)})
    plt.close("all")
    assert "L = 4, 8 samples" in capsys.readouterr().out
    assert (tmp_path / "glass.png").stat().st_size > 10_000
