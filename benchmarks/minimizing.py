"""`minimize` beside dwave-samplers' annealing and tabu search and OpenJij, each on one thread.

A peer first gets a twentieth of the time, as one read and as ten. Unless a trial finds the best
known energy, or the peer is clearly behind another, its better split then gets all of the time, in
sweeps calibrated by CPU time. Its set-up is not counted. Under equalities, tabu search gets all of
the time at each of five penalties.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import fastgibbs as fg
from benchmarks import search_problems
from benchmarks.reference_problems import timed
from benchmarks.report import duration, machine, print_head, print_row
from benchmarks.search_problems import INSTANCES, Instance, with_penalty
from fastgibbs.interop.dimod import to_bqm

# The instances of each group, and the seconds that each contender has.
GROUPS = {
    "gset": (list(search_problems.BEST_CUTS), 20.0),
    "qubo": (list(search_problems.BEST_QUBOS), 0.2),
    "knapsack": (list(search_problems.BEST_PROFITS), 2.0),
    "equalities": (list(search_problems.PENALTIES), 2.0),
}
TRIAL_SHARE = 1 / 20
MOST_TABU_UNITS = 5000  # dwave-samplers' tabu search holds a dense matrix
Run = Callable[[float], Any]  # from seconds to a sample set


class Result(NamedTuple):
    energy: float
    name: str
    cpu_seconds: float


def annealer(sample: Callable[..., Any], n_reads: int, seconds_a_sweep: float) -> Run:
    """Return an annealer that spends its seconds on `n_reads` reads of equal length."""
    return lambda seconds: sample(
        num_reads=n_reads, num_sweeps=max(2, int(seconds / seconds_a_sweep / n_reads))
    )


def calibrate(sample: Callable[..., Any]) -> float:
    """Return the CPU seconds of an annealer's sweep, without its set-up."""
    set_up, n_sweeps = min(timed(partial(sample, num_sweeps=2))[1] for _ in range(2)), 500
    while (seconds := timed(partial(sample, num_sweeps=n_sweeps))[1] - set_up) < max(0.4, set_up):
        n_sweeps *= 3
    return seconds / n_sweeps


def tabu(model: Any) -> Run:
    from dwave.samplers import TabuSampler

    bqm = to_bqm(model)
    return lambda seconds: TabuSampler().sample(bqm, timeout=max(1, int(1000 * seconds)), seed=0)


def peers(model: Any) -> dict[str, list[tuple[str, Run]]]:
    """Return each peer's ways to spend its time."""
    import openjij
    from dwave.samplers import SimulatedAnnealingSampler

    bqm = to_bqm(model)
    found = {}
    for name, sample in (
        ("dwave-samplers", partial(SimulatedAnnealingSampler().sample, bqm, seed=0)),
        ("OpenJij", partial(openjij.SASampler().sample, bqm, sparse=True)),
    ):
        step = calibrate(sample)
        found[name] = [(f"{name} x{n}", annealer(sample, n, step)) for n in (10, 1)]
    if model.n_units <= MOST_TABU_UNITS:
        found["tabu"] = [("tabu", tabu(model))]
    return found


def attempt(name: str, run: Run, seconds: float) -> Result:
    samples, cpu_seconds = timed(partial(run, seconds))
    return Result(float(samples.first.energy), name, cpu_seconds)


def best_peer(instance: Instance, seconds: float) -> tuple[Result, list[str]]:
    """Return the best result of any peer, and a note on each attempt."""
    assert instance.best_known is not None
    trials = []
    for ways in peers(instance.model).values():
        tried = [(attempt(*way, TRIAL_SHARE * seconds), way) for way in ways]
        trials.append(min(tried, key=lambda pair: pair[0].energy))
    results = [trial for trial, _ in trials]
    lead = min(results).energy - instance.best_known
    notes = [f"{trial.name} trial {trial.energy:g}" for trial in results]
    for trial, way in trials:
        is_behind = trial.energy - instance.best_known > 1.5 * lead + 5
        if not is_behind and min(results).energy > instance.best_known:
            results.append(attempt(*way, seconds))
            notes.append(f"{way[0]} {results[-1].energy:g}")
    return min(results), notes


def best_penalty(instance: Instance, penalties: list[float], seconds: float) -> Result:
    """Return the best feasible result of tabu search at any penalty."""
    (equalities,), results = instance.constraints, [Result(np.inf, "nothing feasible", 0.0)]
    for penalty in penalties:
        samples, cpu_seconds = timed(partial(tabu(with_penalty(instance, penalty).model), seconds))
        state = np.array([samples.first.sample[unit] for unit in range(instance.model.n_units)])
        state = 2 * state - 1 if isinstance(instance.model, fg.Ising) else state
        if (equalities.A @ state == equalities.lb).all():
            energy = float(instance.model.energy(state))
            results.append(Result(energy, f"tabu, penalty {penalty:g}", cpu_seconds))
    return min(results)


def compare(name: str, seconds: float, options: argparse.Namespace) -> None:
    """Print one instance's row."""
    try:
        instance = INSTANCES[name]()
    except ValueError as error:
        print_row(name, f"not read: {error}")
        return
    peer, notes = None, []
    if options.peers and name in search_problems.PENALTIES:
        peer = best_penalty(instance, search_problems.PENALTIES[name], seconds)
    elif options.peers and not instance.constraints:
        peer, notes = best_peer(instance, seconds)
    minimize = partial(
        fg.minimize, instance.model, constraints=instance.constraints, threads=options.threads
    )
    minimize(n_sweeps=1)
    began = time.perf_counter()
    best, cpu_seconds = timed(
        partial(minimize, time_limit=seconds, target=instance.best_known, seed=0)
    )
    wall_seconds = time.perf_counter() - began
    goal, times = instance.best_known if peer is None else peer.energy, []
    for seed in range(options.seeds if goal is not None and goal < np.inf else 0):
        run, spent = timed(partial(minimize, time_limit=seconds, target=goal, seed=seed))
        times.append(spent if run.reached_target else np.inf)
    known = instance.best_known
    print_row(
        name,
        "" if known is None else f"{known:g}",
        "" if peer is None else f"{peer.energy:g} ({peer.name}, CPU {duration(peer.cpu_seconds)})",
        ", ".join(f"{value:.2g}" for value in np.quantile(times, [0.5, 1], method="higher"))
        if times
        else "",
        f"{best.energy:g}" if best.feasible else "infeasible",
        "" if known is None else f"{(best.energy - known) / abs(known):.3%}",
        f"{duration(wall_seconds)}, {duration(cpu_seconds)}",
        "; ".join(notes),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join([*GROUPS, *INSTANCES])}")
    parser.add_argument("--seconds", type=float, help="for each contender; by default the group's")
    parser.add_argument("--seeds", type=int, default=5, help="for the time to the peer's energy")
    parser.add_argument(
        "--no-peers", dest="peers", action="store_false", help="time the best known"
    )
    parser.add_argument("--threads", type=int, default=1, help="for minimize")
    options = parser.parse_args()
    if unknown := set(options.names) - {*GROUPS, *INSTANCES}:
        parser.error(f"no such instance: {', '.join(sorted(unknown))}")
    os.environ["OMP_NUM_THREADS"] = "1"  # for OpenJij, which is not yet imported
    warnings.simplefilter("ignore", RuntimeWarning)  # the table shows a missed target
    print(machine())
    print_head(
        "instance", "best known", "best peer", "CPU s to it: median, worst", "minimize", "gap",
        "wall, CPU", "peers' attempts",
    )  # fmt: skip
    for group, (names, seconds) in GROUPS.items():
        for name in names:
            if not options.names or {group, name} & set(options.names):
                compare(name, options.seconds or seconds, options)


if __name__ == "__main__":
    main()
