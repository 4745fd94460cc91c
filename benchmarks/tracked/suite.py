"""Time and peak memory of every task, and the times to import and to compile."""

import subprocess
import sys

from benchmarks import data
from benchmarks.tasks import FIRST_SAMPLES, IMPORT, TASKS

from . import ROOT

_FIND_TASKS = f"import sys; sys.path.append({ROOT!r})"
_EMPTY_CACHE = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


def _run_apart(code: str) -> None:
    subprocess.run([sys.executable, "-P", "-c", f"{_FIND_TASKS}\n{code}"], check=True)


class Tasks:
    # The source of the data is a parameter, so that results on different data never mix.
    params = (list(TASKS), ["public" if data.has_data() else "stand-ins"])
    param_names = ("task", "data")
    timeout = 300
    rounds = 2
    repeat = (3, 10, 2.0)

    def setup(self, name: str, source: str) -> None:
        if not hasattr(self, "task"):  # asv calls this before every repeat
            # Another process compiles, which keeps the compiler out of the peak memory.
            _run_apart(f"from benchmarks.tasks import TASKS; TASKS[{name!r}]()()")
            self.task = TASKS[name]()
            self.task()

    def time_task(self, name: str, source: str) -> None:
        self.task()

    def peakmem_task(self, name: str, source: str) -> None:
        self.task()


class FirstSample:
    params = (list(FIRST_SAMPLES),)
    param_names = ("model",)
    timeout = 300
    rounds = 1
    repeat = 3
    warmup_time = 0

    def setup(self, name: str) -> None:
        _run_apart(FIRST_SAMPLES[name])

    def timeraw_cold_cache(self, name: str) -> tuple[str, str]:
        return FIRST_SAMPLES[name], f"{_FIND_TASKS}\n{_EMPTY_CACHE}"

    def timeraw_warm_cache(self, name: str) -> tuple[str, str]:
        return FIRST_SAMPLES[name], _FIND_TASKS


def timeraw_import() -> tuple[str, str]:
    return IMPORT, _FIND_TASKS
