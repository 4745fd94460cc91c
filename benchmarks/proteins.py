"""Potts models of the protein family PF00014, beside adabmDCA on the CPU.

The peer trains until it reaches its own target, or for `--patience` times as long as we did.
"""

import argparse
import time
import warnings
from functools import cache, partial
from importlib import metadata
from typing import Any
from unittest import mock

import numba
import numpy as np

import fastgibbs as fg
from benchmarks import generators, report
from benchmarks.categorical_rbm import N_STATES, family
from benchmarks.data import data_path
from benchmarks.report import duration, figure
from benchmarks.rivals import adabm
from benchmarks.timing import Entry, Stopwatch, in_own_process, peak_bytes
from fastgibbs._learning.networks import methods
from fastgibbs._learning.networks.potts import persistent

PEER_SETTINGS: dict[str, dict[str, Any]] = {
    "default": {"sampler": "metropolis", "n_chains": 10_000, "rate": 0.01},
    "tuned": {"sampler": "gibbs", "n_chains": 2000, "rate": 0.05},
}
N_FRESH, FRESH_SWEEPS = 10_000, 300


def fit(codes: np.ndarray, weights: np.ndarray | None, threads: int, **options: Any) -> Any:
    return fg.fit_network(
        codes, n_states=N_STATES, row_weights=weights, seed=0, threads=threads, **options
    )


def timed_fit(method: str, threads: int) -> tuple[Any, float]:
    """Return the default fit of the family and its seconds, after one that compiles."""
    rows = np.random.default_rng(0).integers(N_STATES, size=(200, 14))
    fit(rows, None, threads, method=method, l2=1)
    codes, weights = family()
    began = time.perf_counter()
    net = fit(codes, weights, threads, method=method)
    return net, time.perf_counter() - began


@cache
def contact_fit(threads: int) -> tuple[Any, float]:
    return timed_fit("pseudolikelihood", threads)


def ranked_distances(model: fg.Potts) -> np.ndarray:
    """Return the angstroms between sites more than 4 apart, from the best score down."""
    table, distances = np.loadtxt(data_path("protein/PF00014_struct.dat")), np.full((53, 53), 99.0)
    distances[*(table[:, :2].astype(int).T - 1)] = table[:, 3]
    pairs = np.triu_indices(53, 5)
    return distances[pairs][np.argsort(-model.coupling_scores()[pairs])]


def contacts(args: argparse.Namespace) -> None:
    net, seconds = contact_fit(args.threads)
    touch = ranked_distances(net.model) < 8
    print(
        f"pseudolikelihood: {duration(seconds)}, converged {net.converged}; within 8 angstroms are "
        f"{touch[:53].sum()} of the best 53 pairs, and {touch[:106].sum()} of the best 106"
    )


def connected(codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return f(a, b) - f(a) f(b), for all states of all pairs of sites."""
    z = np.eye(N_STATES, dtype=np.float32)[codes].reshape(len(codes), -1)
    site = np.arange(z.shape[1]) // N_STATES
    return np.cov(z.T, aweights=weights, ddof=0)[site[:, None] < site]


def fresh_pearson(model: fg.Potts, threads: int) -> float:
    """Compare the family with new chains from uniformly random starts."""
    chains = fg.Chains(model, N_FRESH, seed=1, threads=threads)
    chains.advance(FRESH_SWEEPS)
    return np.corrcoef(connected(chains.states), connected(*family()))[0, 1]


def likelihood(args: argparse.Namespace) -> None:
    (net, seconds), (codes, weights) = timed_fit("likelihood", args.threads), family()
    resampled = np.random.default_rng(0).choice(codes, N_FRESH, p=weights / weights.sum())
    ceiling = np.corrcoef(connected(resampled), connected(codes, weights))[0, 1]
    print(
        f"likelihood: {duration(seconds)}, converged {net.converged}; Pearson "
        f"{fresh_pearson(net.model, args.threads):.3f} for {N_FRESH:,} new chains after "
        f"{FRESH_SWEEPS} sweeps (as many rows drawn from the data: {ceiling:.3f})",
        flush=True,
    )
    for name in args.peer if args.patience else ():
        settings, limit = PEER_SETTINGS[name], args.patience * seconds
        model, taken, n = adabm.train(codes, weights, N_STATES, limit, args.threads, **settings)
        print(
            f"  adabmDCA, {name} {settings}: {'cut off' if taken > limit else 'finished'} after "
            f"{duration(taken)} ({figure(taken / seconds)}x) and {n} updates; Pearson "
            f"{fresh_pearson(model, args.threads):.3f}",
            flush=True,
        )


def sweep(args: argparse.Namespace) -> None:
    model, codes = contact_fit(args.threads)[0].model, family()[0]
    clock = time.process_time if args.cpu_time else time.perf_counter
    for n_chains in 1000, 10_000:
        options: dict[str, Any] = {"init": codes[:n_chains], "seed": 0, "threads": args.threads}
        chains = {
            "random scan": fg.Chains(model, n_chains, sampler=fg.RandomScan(), **options),
            "systematic scan": fg.Chains(model, n_chains, **options),
            "adabmDCA": adabm.Gibbs(model, codes[:n_chains], args.threads),
        }
        for each in chains.values():
            each.advance(5)
        energies = [model.energy(each.states).mean() for each in chains.values()]
        entries = {name: Entry(each.advance) for name, each in chains.items()}
        times = Stopwatch(5, 0.5, clock, 0.1).race(entries)
        print(f"a Gibbs sweep of {n_chains:,} chains:")
        for (name, seconds), energy in zip(times.items(), energies, strict=True):
            ratio = np.median(times["adabmDCA"]) / (median := np.median(seconds))
            print(
                f"  {name}: {duration(median)}, {duration(median / n_chains / model.n_units)} a "
                f"site, {figure(ratio)}x; mean energy {energy:.1f} after 5 sweeps"
            )


def _peak(method: str, threads: int) -> str:
    """Fit 300 sites, for just enough steps that every array of a whole fit is in use."""
    codes = generators.family(5000, 300)
    maximize, likelihood = methods.maximize, persistent.PersistentLikelihood
    with (
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(methods, "maximize", partial(maximize, max_steps=7)),
        mock.patch.object(persistent, "_STAGES", [persistent._Stage(1.5, 1, 1e-9)]),
        mock.patch.object(likelihood, "first_window", return_value=1),
        mock.patch.object(likelihood.run, "__defaults__", (2,)),
    ):
        began = time.perf_counter()
        fit(codes, None, threads, method=method).model.coupling_scores()
    return (
        f"300 sites by {method}, cut short after {duration(time.perf_counter() - began)}: "
        f"{peak_bytes() / 1e9:.2f} GB at the process's peak"
    )


def memory(args: argparse.Namespace) -> None:
    for method in "pseudolikelihood", "likelihood":
        print(in_own_process(_peak, method, args.threads), flush=True)


PARTS = {part.__name__: part for part in (contacts, sweep, memory, likelihood)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=numba.config.NUMBA_NUM_THREADS)
    parser.add_argument("--peer", nargs="+", choices=PEER_SETTINGS, default=["tuned"])
    parser.add_argument(
        "--patience", type=float, default=5, help="the peer trains for so many times our time"
    )
    parser.add_argument("--cpu-time", action="store_true", help="race the sweeps by CPU time")
    args = report.parse_parts(parser, PARTS)
    data_path("protein/PF00014.fasta.gz")
    versions = [found.version for found in metadata.distributions(name="adabmDCA")]
    if not versions and ("sweep" in args.parts or ("likelihood" in args.parts and args.patience)):
        raise SystemExit("These parts need the adabmDCA package.")
    print(report.machine(), *(f"adabmDCA {v}." for v in versions[:1]), f"Threads: {args.threads}.")
    for part in args.parts:
        PARTS[part](args)


if __name__ == "__main__":
    main()
