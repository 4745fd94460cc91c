"""The example that finds a critical point from the crossing of Binder ratios."""

import runpy
from pathlib import Path

import pytest

from tests.references import CRITICAL_BETA


def test_the_example_finds_onsagers_temperature_and_exponent(tmp_path):
    pytest.importorskip("matplotlib").use("agg")
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "finite_size_scaling.py")
    temperature, exponent = example["main"](tmp_path / "picture.png", (8, 24), 2000)
    assert abs(temperature - 1 / CRITICAL_BETA) < 0.03
    assert abs(exponent - 7 / 4) < 0.15
    assert (tmp_path / "picture.png").stat().st_size > 10_000
