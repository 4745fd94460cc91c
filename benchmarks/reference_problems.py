"""Annealing, tempering and AIS on public problems whose answers are known. All on one thread."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastgibbs as fg
from benchmarks.data import cd25_model, data_path, mnist_bits
from benchmarks.report import duration, machine, parse_parts, print_head, print_row

BEST_CUTS = {"g05_60.0": 536, "G1.txt": 11624, "G11.txt": 564, "G22.txt": 13359, "G81.txt": 14060}
UAI_SWEEPS = {"DBN_11": 10_000, "Grids_11": 10_000, "Grids_12": 80_000}
CD25_LOG_Z = 451.28


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """Return a call's result, and the CPU time that it took."""
    start = time.process_time()
    return call(), time.process_time() - start


def cuts(seed: int) -> None:
    """The best cut of the default `anneal`, also with all weights scaled."""
    print_head("graph", "best known", "anneal", "chains at it", "time", "x 1e-5", "x 1e5")
    for name, best_known in BEST_CUTS.items():
        model = fg.read_model(data_path(f"maxcut/{name}"))
        fg.anneal(model, n_sweeps=2, threads=1)
        result, seconds = timed(partial(fg.anneal, model, seed=seed, threads=1))
        found, scaled = -result.energy, []
        for scale in (1e-5, 1e5):
            states = fg.anneal(fg.Ising(scale * model.couplings), seed=seed, threads=1).states
            scaled.append(f"{-model.energy(states).min():.0f}")
        at_best = f"{(found == found.max()).sum()} of {len(found)}"
        label = name.removesuffix(".txt")
        print_row(label, best_known, f"{found.max():.0f}", at_best, duration(seconds), *scaled)


def uai(seed: int) -> None:
    """The default `ais` and tempered marginals, against the competition's exact answers."""
    print_head(
        "network", "log Z", "error of ais", "stderr", "time", "sweeps", "worst marginal", "time"
    )
    for name, n_sweeps in UAI_SWEEPS.items():
        model = fg.read_model(data_path(f"uai/{name}.uai"))
        log_z = float(data_path(f"uai/{name}.uai.PR").read_text().split()[-1]) * np.log(10)
        # After "MAR" and their number, each variable has its 2 values' count and probabilities.
        marginals = np.array(data_path(f"uai/{name}.uai.MAR").read_text().split()[4::3], float)
        sample = partial(fg.sample, model, sampler=fg.Tempering(), seed=seed, threads=1)
        sample(1, burn_in=0)
        fg.ais(model, n_steps=2, beta=0.0, threads=1)
        result, ais_seconds = timed(partial(fg.ais, model, seed=seed, threads=1))
        trace, seconds = timed(partial(sample, n_sweeps // 20, burn_in=n_sweeps // 5, thin=20))
        worst = np.abs(trace.states.mean(axis=(0, 1)) - marginals).max()
        print_row(
            name, f"{log_z:.3f}", f"{result.value - log_z:+.3f}", f"{result.stderr:.3f}",
            duration(ais_seconds), n_sweeps, f"{worst:.4f}", duration(seconds),
        )  # fmt: skip


def cd25(seed: int) -> None:
    """The published RBM's log Z, and the likelihood of the test digits."""
    model, test = cd25_model(), mnist_bits("test")
    fg.ais(model, n_steps=2, beta=0.0, threads=1)
    print_head("call", "log Z", "published", "stderr", "log p", "conservative", "time")
    alone, seconds = timed(partial(fg.ais, model, seed=seed, threads=1))
    log_z, stderr = f"{alone.value:.2f}", f"{alone.stderr:.2f}"
    print_row("ais, no data", log_z, CD25_LOG_Z, stderr, "", "", duration(seconds))
    score, seconds = timed(partial(fg.log_likelihood, model, test, seed=seed, threads=1))
    print_row(
        "log_likelihood", f"{-model.free_energy(test).mean() - score.value:.2f}", CD25_LOG_Z,
        f"{score.stderr:.2f}", f"{score.value:.2f}", f"{score.conservative:.2f}", duration(seconds),
    )  # fmt: skip


def coverage(seed: int, n_trials: int = 200) -> None:
    """How often `ais` has the exact log Z within 1.96 standard errors."""
    rng = np.random.default_rng(0)
    upper = np.triu(rng.normal(size=(24, 24)), 1)
    models = {
        "RBM, 100x16": fg.RBM(0.5 * rng.normal(size=(100, 16))),
        "Boltzmann machine, 24 units": fg.BoltzmannMachine(upper + upper.T, rng.normal(size=24)),
        "5x5 lattice, J = 0.5": fg.Ising.lattice((5, 5), 0.5, field=0.05),
    }
    print_head("model", "steps", "median stderr", f"covered, of {n_trials}")
    for name, model in models.items():
        truth, seeds = fg.exact.log_partition(model), range(seed * n_trials, (seed + 1) * n_trials)
        results = [fg.ais(model, n_steps=200, seed=k, threads=1) for k in seeds]
        covered = sum(abs(result.value - truth) < 1.96 * result.stderr for result in results)
        print_row(name, 200, f"{np.median([result.stderr for result in results]):.3f}", covered)


def main() -> None:
    """Print the tables that the command line names."""
    tables = {table.__name__: table for table in (cuts, uai, cd25, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    options = parse_parts(parser, tables)
    print(f"{machine()} CPU time on 1 thread, seed {options.seed}.")
    for name in options.parts:
        tables[name](options.seed)


if __name__ == "__main__":
    main()
