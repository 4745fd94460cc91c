"""How often error bars cover exact answers. No figure here depends on the machine's speed."""

import argparse
import warnings

import numpy as np

import fastgibbs as fg
from benchmarks.report import print_head, print_row
from tests.inference.likelihood.families import FAMILIES, draw


def derived(n_seeds: int) -> None:
    """The specific heat and the Binder ratio of a 4x4 lattice, against enumeration."""
    model, beta = fg.Ising.lattice((4, 4)), 0.44
    states = 2 * ((np.arange(2**16)[:, None] >> np.arange(16)) & 1) - 1
    quantities = [
        (lambda a, b: b - a**2, model.energy(states), lambda trace: trace.energy),
        (lambda a, b: 1 - b / 3 / a**2, states.mean(axis=1) ** 2, lambda t: t.magnetization**2),
    ]
    print_head("chains", "draws", "median ESS", "specific heat", "Binder ratio")
    for n_chains, n_draws in [(1, 8000), (4, 250), (64, 200), (256, 12)]:
        p, covered, ess = fg.exact.probabilities(model, beta=beta), np.zeros(2), []
        for seed in range(n_seeds):
            options = {"beta": beta, "sampler": fg.RandomScan(), "seed": seed, "threads": 1}
            trace = fg.sample(model, n_draws, n_chains=n_chains, **options)
            for k, (f, exact, series) in enumerate(quantities):
                result = trace.derived(f, a=series(trace), b=series(trace) ** 2)
                covered[k] += abs(result.value - f(p @ exact, p @ exact**2)) < result.stderr
            ess.append(result.ess)
        shares = (f"{share:.0%}" for share in covered / n_seeds)
        print_row(n_chains, n_draws, f"{np.median(ess):.0f}", *shares)


def phases(n_seeds: int) -> None:
    """`ais` at 500 steps on models with first-order transitions, a new model for each seed."""
    print_head("family", "models", "largest error", "within 1.96 stderr", "flagged")
    for family in FAMILIES:
        found = []
        for seed in range(1000, 1000 + n_seeds // 5):
            model, log_z = draw(family, np.random.default_rng(seed))
            result = fg.ais(model, n_steps=500, seed=seed, threads=1)
            found.append((abs(result.value - log_z), result.stderr, not result.converged))
        errors, stderrs, flags = np.array(found).T
        covered = (errors < 1.96 * stderrs).sum()
        print_row(family, len(found), f"{errors.max():.3f}", covered, int(flags.sum()))


def main() -> None:
    """Print the tables that the command line names."""
    tables = {table.__name__: table for table in (derived, phases)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(tables)}; by default all")
    parser.add_argument("--seeds", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore", fg.MixingWarning)
    for name in options.names or tables:
        tables[name](options.seeds)


if __name__ == "__main__":
    main()
