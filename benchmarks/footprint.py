"""Measure start-up times and peak memory, each in a fresh process. Memory needs Linux."""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import data, report
from benchmarks.report import duration, print_head, print_row
from benchmarks.tasks import FIRST_SAMPLES, IMPORT
from benchmarks.workloads import STAND_INS, digits

_TIME = """
import time
start = time.perf_counter()
{work}
print(time.perf_counter() - start)
"""

# The high-water mark of /proc starts anew in each program; getrusage's is inherited.
_MEMORY = """
import re
import numpy as np
import fastgibbs as fg
def resident(field):
    with open("/proc/self/status") as status:
        return 1024 * int(re.search(field + r":\\s*(\\d+)", status.read())[1])
{load}
before = resident("VmRSS")
{work}
print(resident("VmHWM") - before, resident("VmHWM"))
"""

_FIT = "fg.fit({rows}, {n_hidden}, epochs=2, seed=0, progress=False)"
_LATTICE = """
chains = fg.Chains(fg.Ising.lattice(({side}, {side})), 64, sampler={sampler}, beta=0.44, seed=0)
chains.advance(3)
chains.energy, chains.packed
"""


def _run(code: str, cache: Path | None = None) -> list[float]:
    """Run code and return the numbers that it prints. `cache` replaces Numba's usual one."""
    environment = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    return [float(word) for word in output.split()]


def _print_times(folder: Path) -> None:
    def median(work: str, cache: Path) -> str:
        return duration(statistics.median(_run(_TIME.format(work=work), cache)[0] for _ in "123"))

    # pip does this when it installs; a checkout under PYTHONDONTWRITEBYTECODE never would.
    compileall.compile_dir(Path(__file__).parents[1] / "fastgibbs", quiet=1)
    print_head("from the import on", "cold cache", "warm cache (median of 3)")
    print_row("`import fastgibbs`", "", median(IMPORT, folder))
    for name, work in FIRST_SAMPLES.items():
        (cold,) = _run(_TIME.format(work=work), folder / name)
        print_row(f"first sample: {name}", duration(cold), median(work, folder / name))


def _print_memory(folder: Path) -> None:
    rows = folder / "digits.npy"
    np.save(rows, digits(60_000))
    small_fit = _FIT.format(rows="rows[:200]", n_hidden=8)
    jobs = {
        "fit 60,000 binary digits, 784x500": (
            f"rows = np.load({str(rows)!r}); {small_fit}",
            _FIT.format(rows="rows", n_hidden=500),
        )
    }
    for sampler in ("fg.BlockGibbs()", "fg.RandomScan()"):
        jobs[f"1000x1000 lattice, 64 chains, `{sampler}`"] = (
            _LATTICE.format(side=8, sampler=sampler),
            _LATTICE.format(side=1000, sampler=sampler),
        )
    print_head("peak resident memory", "beyond input and libraries", "whole process")
    for name, (load, work) in jobs.items():
        code = _MEMORY.format(load=load, work=work)
        _run(code)  # compiles; the compiler's freed memory would hide the job's
        print_row(name, *(f"{size / 1e6:.0f} MB" for size in _run(code)))


def main() -> None:
    parts = {"time": _print_times, "memory": _print_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="both by default")
    chosen = parser.parse_args().part
    print(report.machine())
    if not data.has_data():
        print(STAND_INS)
    with tempfile.TemporaryDirectory() as folder:
        for name, print_table in parts.items():
            if chosen in (name, None):
                print_table(Path(folder))


if __name__ == "__main__":
    main()
