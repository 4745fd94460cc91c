"""How time and memory grow when the work grows tenfold."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastgibbs as fg
from benchmarks import generators
from benchmarks.report import duration, figure, print_head, print_row
from benchmarks.timing import Entry, Stopwatch
from benchmarks.workloads import Training

Job = Callable[[int], object]  # takes the number of threads


def _sweeps(model: Any, n_chains: int, n_sweeps: int, sampler: Any = None) -> Job:
    def job(threads: int) -> None:
        fg.Chains(model, n_chains, sampler=sampler, seed=0, threads=threads).advance(n_sweeps)

    return job


def _fit(n_rows: int, n_hidden: int) -> Job:
    workload = Training(partial(generators.random_rows, n_rows, 512, 0.2), n_hidden, 100)
    return partial(workload.fit, workload.build())


def _grown(size: int, factor: int) -> int:
    return round(size * factor**0.5)


_JOBS: dict[str, Callable[[int], Job]] = {
    "RBM: chains": lambda x: _sweeps(generators.random_rbm(256, 256), 64 * x, 50),
    "RBM: sweeps": lambda x: _sweeps(generators.random_rbm(256, 256), 64, 50 * x),
    "RBM: hidden units": lambda x: _sweeps(generators.random_rbm(256, 256 * x, std=0.05), 64, 50),
    "fit: rows": lambda x: _fit(2000 * x, 128),
    "fit: hidden units": lambda x: _fit(2000, 128 * x),
    "dense: chains": lambda x: _sweeps(generators.dense_glass(200), 64 * x, 100),
    "dense: couplings": lambda x: _sweeps(generators.dense_glass(_grown(200, x)), 64, 100),
    "lattice: chains": lambda x: _sweeps(generators.torus(64), 256 * x, 50),
    "lattice: sites": lambda x: _sweeps(generators.torus(_grown(128, x)), 64, 50),
    "glass, random scan: chains": lambda x: _sweeps(
        generators.torus_glass(64), 64 * x, 50, fg.RandomScan()
    ),
    "glass, random scan: sites": lambda x: _sweeps(
        generators.torus_glass(_grown(64, x)), 64, 50, fg.RandomScan()
    ),
    "heavy-tailed: sites": lambda x: _sweeps(generators.heavy_tailed_glass(4096 * x), 64, 50),
}


def _repeat(job: Job, threads: int, count: int) -> None:
    for _ in range(count):
        job(threads)


def _peak_bytes(job: Job, threads: int) -> int:
    tracemalloc.start()
    job(threads)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def print_table(stopwatch: Stopwatch, threads: int) -> None:
    """Print the time and the peak of allocated memory of whole jobs, set-up included."""
    print_head("ten times the", "time", "grows by", "memory", "grows by")
    for name, make in _JOBS.items():
        jobs = {"small": make(1), "large": make(10)}
        times = stopwatch.race({k: Entry(partial(_repeat, v, threads)) for k, v in jobs.items()})
        small, large = (np.median(times[size]) for size in jobs)
        low, high = (_peak_bytes(job, threads) for job in jobs.values())
        memory = f"{figure(low / 1e6)} MB", f"{figure(high / low)}x"
        print_row(name, duration(small), f"{figure(large / small)}x", *memory)
