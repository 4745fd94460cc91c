"""What a new user meets first: the demo on a new install, and small fits with default threads."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

import fastgibbs as fg
from benchmarks import generators, report
from benchmarks.report import duration, figure, print_head, print_row
from benchmarks.timing import Entry, Stopwatch

_FITS = (16, 8, 10), (64, 64, 32), (200, 100, 50), (784, 128, 10)  # visible, hidden, batch


def _print_demo() -> None:
    print_head("`fastgibbs demo`", "time")
    command = [sys.executable, "-m", "fastgibbs", "demo", "--json"]
    with tempfile.TemporaryDirectory() as cache:
        for name in "cold cache", "warm cache":
            began = time.perf_counter()
            subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
            print_row(name, duration(time.perf_counter() - began))


def _fits(
    rows: np.ndarray, n_hidden: int, size: int, threads: int | None
) -> Callable[[int], object]:
    return lambda epochs: fg.fit(
        rows, n_hidden, epochs=epochs, batch_size=size, seed=0, threads=threads, progress=False
    )


def _print_fits(stopwatch: Stopwatch) -> None:
    print_head("an epoch of 1,000 rows", "`threads=1`", "`threads=None`", "speed-up")
    for n_visible, n_hidden, size in _FITS:
        rows = generators.random_rows(1000, n_visible, on=0.2)
        entries = {str(n): Entry(_fits(rows, n_hidden, size, n)) for n in (1, None)}
        one, default = map(np.median, stopwatch.race(entries).values())
        name = f"{n_visible}x{n_hidden}, batch {size}"
        print_row(name, duration(one), duration(default), f"{figure(one / default)}x")


def main() -> None:
    options = report.parse_options(__doc__, ["demo", "small-fits"], rounds=5, seconds=0.25)
    print(report.machine())
    if "demo" in options.names:
        _print_demo()
    if "small-fits" in options.names:
        _print_fits(options.stopwatch)


if __name__ == "__main__":
    main()
