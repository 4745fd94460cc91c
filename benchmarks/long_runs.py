"""What a store costs, in speed and in memory: `python -m benchmarks.long_runs`.

Stores go to the system's temporary folder; set TMPDIR to measure another disk.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import fastgibbs as fg
from benchmarks import data
from benchmarks.workloads import STAND_INS, WORKLOADS

NAMES = ("rbm-sample", "sparse")
THIN = 10


def stored_run(chains: fg.Chains, n_draws: int, thin: int, folder: str, threads: int) -> fg.Trace:
    """Run from the states of `chains`, keeping states and energies."""
    return fg.sample(
        chains.model,
        n_draws,
        n_chains=len(chains.packed),
        burn_in=0,
        thin=thin,
        sampler=chains.sampler,
        beta=chains.beta,
        init=chains.states,
        store=folder,
        seed=1,
        threads=threads,
        progress=False,
    )


def speed_share(name: str, threads: int, seconds: float, repeats: int) -> list[float]:
    """Return, for each repeat, the time of `Chains.advance` over that of the whole stored call."""
    chains = WORKLOADS[name].start(threads)
    chains.advance(200)
    began = time.perf_counter()
    chains.advance(20 * THIN)
    n_draws = max(2, round(20 * seconds / (time.perf_counter() - began)))
    shares = []
    for length in [2] + repeats * [n_draws]:  # The first turn compiles and imports.
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            stored_run(chains, length, THIN, folder, threads)
            between = time.perf_counter()
            chains.advance(length * THIN)
            shares.append((time.perf_counter() - between) / (between - began))
    return shares[1:]


def peak_megabytes(name: str, n_draws: int) -> tuple[float, float]:
    """Return this process's peak memory after a stored run and estimates, and the store's size."""
    warnings.simplefilter("ignore", fg.MixingWarning)
    with tempfile.TemporaryDirectory() as folder:
        chains = WORKLOADS[name].start(1)
        stored_run(chains, n_draws, 1, folder, 1)
        trace = fg.load(folder)
        trace.expectation(lambda states: states[:, 0] * states[:, 1])
        trace.summary()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    ), chains.packed.nbytes * n_draws / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=3.0, help="of each timed run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["speed", "memory"])
    options = parser.parse_args()
    if not data.has_data():
        print(STAND_INS)

    if options.only != "speed":  # First, because a child's peak starts from its parent's memory.
        print("| workload | draws | states stored, MB | peak memory, MB |\n|---|---|---|---|")
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            for name in NAMES:
                pool.submit(peak_megabytes, name, 4).result()  # Compiling takes memory too.
                for n_draws in (300, 3000):
                    peak, size = pool.submit(peak_megabytes, name, n_draws).result()
                    print(f"| {name} | {n_draws:,} | {size:.0f} | {peak:.0f} |", flush=True)

    if options.only != "memory":
        print("\n| workload | threads | share of the speed of advance (range) |\n|---|---|---|")
        for name in NAMES:
            for threads in options.threads:
                shares = speed_share(name, threads, options.seconds, options.repeats)
                spread = f"{min(shares):.0%} to {max(shares):.0%}"
                print(f"| {name} | {threads} | {statistics.median(shares):.0%} ({spread}) |")


if __name__ == "__main__":
    main()
