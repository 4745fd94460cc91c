"""Speed, memory and coverage of network fits. Some of the figures are in docs/performance.md.

python -m benchmarks.networks [part ...] [--threads N] [--n-sets N]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse

import fastgibbs as fg
from benchmarks.data import data_path
from benchmarks.report import parse_parts
from benchmarks.timing import Entry, Stopwatch, in_own_process, peak_bytes
from fastgibbs._learning.networks import fit
from fastgibbs._learning.networks.binary import selection

PSEUDO: dict[str, Any] = {"method": "pseudolikelihood"}


def glass_couplings(n_units: int, n_edges: int, seed: int) -> np.ndarray:
    """Return couplings of +-0.4 on a random graph."""
    rng = np.random.default_rng(seed)
    i, j = rng.permutation(np.triu_indices(n_units, 1), axis=1)[:, :n_edges]
    couplings = np.zeros((n_units, n_units))
    couplings[i, j] = couplings[j, i] = rng.choice([-0.4, 0.4], n_edges)
    return couplings


def draw_rows(couplings: np.ndarray, n_rows: int, seed: int) -> np.ndarray:
    """Return independent states, one from each chain."""
    chains = fg.Chains(fg.Ising(sparse.csr_array(couplings)), n_rows, seed=seed)
    chains.advance(100)
    return chains.states


def spin_glass(n_units: int, n_edges: int, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    couplings = glass_couplings(n_units, n_edges, seed)
    return couplings, draw_rows(couplings, n_rows, seed)


def penalties_tried(spins: np.ndarray) -> list[float]:
    found = []

    def select(*arguments: Any) -> selection.Selection:
        found.append(selection.select(*arguments))
        return found[0]

    with mock.patch.object(fit, "select", select):
        fg.fit_network(spins, graph="select", **PSEUDO)
    return found[0].penalties


def nodewise(spins: np.ndarray, penalties: list[float]) -> np.ndarray:
    """Return scikit-learn's graph at each penalty: the edges that both regressions keep."""
    from sklearn.linear_model import LogisticRegression

    x, n = spins.astype(float), spins.shape[1]
    kept = np.zeros((len(penalties), n, n), bool)
    for unit in range(n):
        others = np.arange(n) != unit
        inputs = np.ascontiguousarray(x[:, others])
        for k, penalty in enumerate(penalties):  # a coefficient is twice a coupling
            regression = LogisticRegression(
                C=2 / (penalty * len(x)), l1_ratio=1, solver="liblinear", random_state=0
            )
            kept[k, unit, others] = regression.fit(inputs, x[:, unit]).coef_[0] != 0
    return kept & kept.transpose(0, 2, 1)


def select(args: argparse.Namespace) -> None:
    wrong = []
    for seed in range(20):
        truth, spins = spin_glass(50, 75, 5120, seed)
        net = fg.fit_network(spins, graph="select", threads=args.threads, **PSEUDO)
        wrong.append(int((net.graph != (truth != 0)).sum()) // 2)
    print(f"select, 50 spins: {wrong.count(0)} of 20 graphs exactly; {sum(wrong)} edges wrong")
    penalties = penalties_tried(spins)
    theirs = (nodewise(spins, penalties) != (truth != 0)).sum(axis=(1, 2)) // 2
    print(f"  penalties {np.round(penalties, 3)}, where scikit-learn has {theirs} edges wrong")
    options: dict[str, Any] = {"graph": "select", "threads": args.threads, "seed": 0}
    calls: dict[str, Callable[[], object]] = {
        "scikit-learn": lambda: nodewise(spins, penalties),
        "pseudolikelihood": lambda: fg.fit_network(spins, **options, **PSEUDO),
        "with the likelihood's refit": lambda: fg.fit_network(spins, **options),
    }
    times = race(calls, args)
    for name, seconds in times.items():
        print(f"  {name}: {seconds:.3f} s, {times['scikit-learn'] / seconds:.1f}x")


def race(calls: dict[str, Callable[[], object]], args: argparse.Namespace) -> dict[str, float]:
    entries = {name: Entry(lambda n, f=f: [f() for _ in range(n)]) for name, f in calls.items()}
    clock = time.process_time if args.cpu_time else time.perf_counter
    times = Stopwatch(rounds=3, seconds=0.1, clock=clock).race(entries)
    return {name: float(np.median(seconds)) for name, seconds in times.items()}


def nltcs(args: argparse.Namespace) -> None:
    train, test = (fg.read_data(data_path(f"density/nltcs.{p}.data")) for p in ("train", "test"))
    seconds = race({"fit": lambda: fg.fit_network(train, threads=args.threads)}, args)["fit"]
    score = fg.exact.log_likelihood(fg.fit_network(train).model, test).value
    print(f"nltcs: test log-likelihood {score:.4f} in {seconds:.3f} s")


def timed(work: Callable[[], Any]) -> tuple[Any, str]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"


def covered(net: Any, truth: np.ndarray) -> np.ndarray:
    """Tell which 95% intervals hold the true couplings, and then the true fields of 0."""
    couplings = np.abs(net.model.couplings - truth) < 1.96 * net.stderr.couplings
    return np.append(couplings[np.triu(net.graph)], abs(net.model.field) < 1.96 * net.stderr.field)


def _large(threads: int | None) -> str:
    truth = glass_couplings(300, 450, 0)
    spins = np.vstack([draw_rows(truth, 10_000, seed) for seed in range(10)])
    fg.fit_network(spins[:3000, :80], threads=threads, **PSEUDO)  # compile
    net, seconds = timed(lambda: fg.fit_network(spins, threads=threads, **PSEUDO))
    return (
        f"300 units by 100,000 rows: {seconds}, {peak_bytes() / 1e6:.0f} MB at the process's peak, "
        f"converged {net.converged}, {covered(net, truth).mean():.1%} of intervals cover"
    )


def large(args: argparse.Namespace) -> None:
    print(in_own_process(_large, args.threads))


def coverage(args: argparse.Namespace) -> None:
    truth = glass_couplings(10, 15, 0)
    ways = {
        "summed likelihood": {},
        "sampled likelihood": {"exact": False},
        "pseudolikelihood": PSEUDO,
    }
    for missing in 0.0, 0.2:
        for name, way in ways.items():
            shares = []
            for seed in range(args.n_sets):
                rows = draw_rows(truth, 1000, seed).astype(float)
                rows[np.random.default_rng(seed).random(rows.shape) < missing] = np.nan
                net = fg.fit_network(rows, seed=seed, threads=args.threads, **way)
                shares.append(covered(net, truth).mean())
            error = np.std(shares, ddof=1) / len(shares) ** 0.5
            print(f"coverage, {name}, {missing:.0%} missing: {np.mean(shares):.1%} +- {error:.1%}")


def posterior(args: argparse.Namespace) -> None:
    from arviz_stats.base import array_stats

    answers = fg.read_data(data_path("survey/adhd.csv"), drop_columns=["group"])
    found = []
    for exact in True, False:
        options = {"exact": exact, "seed": 0, "threads": args.threads}
        with warnings.catch_warnings(action="ignore"):
            fg.posterior(answers, 1, burn_in=0, **options)  # compile
        draws, seconds = timed(lambda options=options: fg.posterior(answers, 500, **options))
        weights = draws.weights[..., *np.triu_indices(answers.shape[1], 1)]
        bulk, tail = (
            array_stats.ess(weights, chain_axis=0, draw_axis=1, method=kind, prob=prob).min()
            for kind, prob in (("bulk", None), ("tail", 0.05))
        )
        print(
            f"posterior of adhd, exact={exact}: {seconds}, converged {draws.converged}\n  least "
            f"ESS of a coupling {bulk:.0f} (tail {tail:.0f}), inner sweeps {draws.inner_sweeps}"
        )
        found.append((weights.mean(axis=(0, 1)), weights.std(axis=(0, 1))))
    (mean, spread), (other_mean, other_spread) = found
    print(
        f"  means differ by up to {np.abs((other_mean - mean) / spread).max():.2f} spreads, and "
        f"spreads by up to {np.abs(other_spread / spread - 1).max():.0%}"
    )


PARTS = {part.__name__: part for part in (select, nltcs, large, posterior, coverage)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, help="scikit-learn's solver has only one")
    parser.add_argument("--n-sets", type=int, default=100, help="data sets for the coverage")
    parser.add_argument("--cpu-time", action="store_true", help="race by CPU time")
    args = parse_parts(parser, PARTS)
    for part in args.parts:
        PARTS[part](args)


if __name__ == "__main__":
    main()
