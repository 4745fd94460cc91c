"""Default fits of clustered tables: their likelihood, and whether each cluster has its share.

python -m benchmarks.clustered [part ...] [--seeds N] [--threads N]

The distance is the total variation between the clusters' shares in the model and in the data. A row
or a draw belongs to the nearest centre. With up to 16 hidden units all is exact. Otherwise `sample`
draws from the saved model with its defaults, and again from a start in one cluster alone.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

import fastgibbs as fg
from benchmarks.data import data_path, mnist_grey
from benchmarks.report import parse_parts

SHARES = 0.5, 0.25, 0.13, 0.06, 0.04, 0.02
EXACT_HIDDEN = 16


class Table(NamedTuple):
    """Rows, and the centres of their clusters. Centres of categorical rows are one-hot."""

    train: np.ndarray
    test: np.ndarray
    centres: np.ndarray
    n_states: int | None = None

    def as_bits(self, rows: np.ndarray) -> np.ndarray:
        """Return rows as floats, with codes one-hot."""
        if self.n_states is None:
            return rows.astype(np.float32)
        return np.eye(self.n_states, dtype=np.float32)[rows].reshape(len(rows), -1)

    def shares(self, bits: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the share of some points that is nearest to each centre."""
        nearest = np.argmax(bits @ self.centres.T - (self.centres**2).sum(axis=1) / 2, axis=1)
        totals = np.bincount(nearest, weights, len(self.centres))
        return totals / totals.sum()

    def distance(self, shares: np.ndarray) -> float:
        """Return the total variation between some shares and those of the training rows."""
        return float(np.abs(shares - self.shares(self.as_bits(self.train))).sum() / 2)


def genomes() -> Table:
    """Return the haplotypes, with three clusters in the plane of two principal components."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    with np.load(data_path("genomes/snps.npz")) as file:
        train, test = file["train"], file["test"]
    plane = PCA(2, random_state=0).fit(train)
    centres = KMeans(3, n_init=5, random_state=0).fit(plane.transform(train)).cluster_centers_
    return Table(train, test, plane.inverse_transform(centres))


def digits(kinds: tuple[int, ...] = (0, 1)) -> Table:
    """Return some of MNIST's digits, thresholded."""
    (train, labels), (test, test_labels) = mnist_grey("train"), mnist_grey("test")
    train, test = (images.reshape(-1, 784) > 127 for images in (train, test))
    centres = np.array([train[labels == kind].mean(axis=0) for kind in kinds])
    return Table(train[np.isin(labels, kinds)], test[np.isin(test_labels, kinds)], centres)


def prototypes(
    n_rows: int,
    n_columns: int,
    n_states: int | None = None,
    noise: float = 0.05,
    shares: tuple[float, ...] = SHARES,
    seed: int = 0,
) -> Table:
    """Return copies of random rows, in which a share `noise` of the values is drawn anew."""
    rng, n_values = np.random.default_rng(seed), n_states or 2
    originals = rng.integers(n_values, size=(len(shares), n_columns))
    rows = originals[rng.choice(len(shares), 2 * n_rows, p=shares)]
    rows = np.where(rng.random(rows.shape) < noise, rng.integers(n_values, size=rows.shape), rows)
    table = Table(rows[:n_rows], rows[n_rows:], originals, n_states)
    return table._replace(centres=table.as_bits(originals))


def exact_shares(rbm: fg.RBM | fg.CategoricalRBM, table: Table) -> np.ndarray:
    """Sum over the hidden states. Each counts for the cluster that is nearest to its mean of v."""
    hidden = np.arange(2**rbm.n_hidden)[:, None] >> np.arange(rbm.n_hidden) & 1
    fields = hidden @ rbm.weights.T + rbm.visible_bias
    if table.n_states is None:
        of_units = np.logaddexp(0, fields)
    else:
        of_units = np.logaddexp.reduce(fields.reshape(len(hidden), -1, table.n_states), axis=2)
    probabilities = softmax(hidden @ rbm.hidden_bias + of_units.sum(axis=1))
    return table.shares(rbm.visible_probabilities(hidden), probabilities)


def sampled_distance(model: object, table: Table, threads: int | None, **options: object) -> float:
    """Return the distance of draws that a saved copy of the model gives."""
    with tempfile.TemporaryDirectory() as folder:
        fg.save(model, Path(folder, "model.fg"))
        loaded = fg.load(Path(folder, "model.fg"))
    trace = fg.sample(loaded, **{"n_draws": 1, "seed": 0, "threads": threads} | options)
    visible = trace.states[..., : table.train.shape[1]].reshape(-1, table.train.shape[1])
    return table.distance(table.shares(table.as_bits(visible)))


def report(make: Callable[[], Table], n_hidden: int, args: argparse.Namespace) -> None:
    """Fit a table with each seed, and print the time, the test score and the distances."""
    table, threads = make(), args.threads
    fit = partial(fg.fit, n_hidden=n_hidden, n_states=table.n_states, threads=threads)
    with warnings.catch_warnings(action="ignore"):
        fit(table.train, epochs=2, seed=0)  # compile
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        began = time.perf_counter()
        result = fit(table.train, seed=seed)
        text, rbm = f"  seed {seed}: {time.perf_counter() - began:.1f} s", result.model
        if n_hidden <= EXACT_HIDDEN:
            text += f", test log p {fg.exact.log_likelihood(rbm, table.test).value:.2f}"
            text += f", exact distance {table.distance(exact_shares(rbm, table)):.3f}"
        else:
            log_z = fg.ais(rbm, n_runs=64, n_steps=4000, data=table.train, seed=0, threads=threads)
            score = -rbm.free_energy(table.test).mean() - log_z.value
            default = sampled_distance(rbm, table, threads, n_chains=512)
            long_run = {"n_draws": 40, "thin": 100, "burn_in": 4000, "init": table.train[0]}
            text += f", test log p {score:.2f} +- {log_z.stderr:.2f}, distance {default:.3f}"
            text += f", from one cluster {sampled_distance(rbm, table, threads, **long_run):.3f}"
        settings = result.settings
        text += f"; {settings['epochs']} epochs, weight_decay {settings['weight_decay']:.2g}"
        print(text + f", {fg.Chains(rbm, 1).sampler}", result.problem or "", flush=True)


def against_rbms(args: argparse.Namespace) -> None:
    """Give the rbms package as long as our fit takes, with 16 hidden units for an exact verdict."""
    from benchmarks.rivals.binary_rbm import train_for

    table = genomes()
    with warnings.catch_warnings(action="ignore"):
        fg.fit(table.train, EXACT_HIDDEN, epochs=2, seed=0, threads=args.threads)  # compile
    began = time.perf_counter()
    models = {"fastgibbs": fg.fit(table.train, EXACT_HIDDEN, seed=0, threads=args.threads).model}
    seconds = time.perf_counter() - began
    for name, settings in {
        "rbms, its defaults": {"n_chains": 2000, "k": 100, "rate": 0.01},
        "rbms, 100 chains, 10 sweeps, rate 0.01": {"n_chains": 100, "k": 10, "rate": 0.01},
        "rbms, 100 chains, 1 sweep, rate 0.01": {"n_chains": 100, "k": 1, "rate": 0.01},
        "rbms, 100 chains, 1 sweep, rate 0.1": {"n_chains": 100, "k": 1, "rate": 0.1},
    }.items():
        models[name] = train_for(seconds, table.train, EXACT_HIDDEN, args.threads, **settings)
    for name, rbm in models.items():
        score = fg.exact.log_likelihood(rbm, table.test).value
        distance = table.distance(exact_shares(rbm, table))
        print(f"  {name}: {seconds:.1f} s, test log p {score:.2f}, distance {distance:.3f}")


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    **{f"genomes-{n}": partial(report, genomes, n) for n in (16, 100, 500)},
    **{f"digits-{n}": partial(report, digits, n) for n in (16, 100)},
    "binary-16": partial(report, partial(prototypes, 4000, 200), 16),
    "binary-200": partial(report, partial(prototypes, 4000, 400, noise=0.3), 200),
    "binary-8": partial(report, partial(prototypes, 1000, 60, noise=0.1), 8),
    "categorical-12": partial(report, partial(prototypes, 1000, 30, 5, 0.02), 12),
    "rbms": against_rbms,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    args = parse_parts(parser, PARTS)
    for part in args.parts:
        print(part, flush=True)
        PARTS[part](args)


if __name__ == "__main__":
    main()
