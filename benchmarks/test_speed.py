"""The tracked tasks under pytest-benchmark: ``pytest benchmarks/test_speed.py``."""

import pytest

from benchmarks import data
from benchmarks.tasks import TASKS

pytestmark = pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")


@pytest.mark.parametrize("name", TASKS)
def test_speed(benchmark, name):
    task = TASKS[name]()
    task()  # compiles
    benchmark.extra_info["data"] = "public" if data.has_data() else "generated stand-ins"
    benchmark(task)
