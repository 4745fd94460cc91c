"""Tables with fewer rows than columns: the default fit beside a grid of penalties and lengths.

python -m benchmarks.small_tables [table ...] [--hidden N] [--threads N]
"""

import argparse
import itertools
import time
from collections.abc import Callable

import numpy as np

import fastgibbs as fg
from benchmarks.data import data_path, mnist_bits
from benchmarks.report import parse_parts

UPDATES = 150, 600, 2400
PENALTIES = [(0.015, 0), (0.04, 0), (0.07, 0), (0.1, 0), (0.14, 0), (0.006, 0.003), (0.02, 0.003)]


def topics(
    n_rows: int, n_words: int, n_topics: int = 20, density: float = 0.37, spread: float = 1.2
) -> np.ndarray:
    """Return which words occur in documents that each mix a few topics."""
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(0, 0.6, n_words) + rng.normal(0, spread, (n_topics, n_words)))
    rates /= rates.mean(axis=1, keepdims=True)
    mixtures = rng.dirichlet(np.full(n_topics, 3 / n_topics), n_rows)
    lengths = -1.2 * np.log(1 - density) * np.exp(rng.normal(0, 0.2, (n_rows, 1)))
    return rng.poisson(lengths * (mixtures @ rates)) > 0


def independent_score(train: np.ndarray, test: np.ndarray) -> float:
    """Return the mean log-likelihood of independent columns."""
    rates = (train.sum(axis=0) + 1) / (len(train) + 2)
    return float(np.log(np.where(test, rates, 1 - rates)).sum(axis=1).mean())


# The rows of each table, and how many are for training. The next 100 are for validation.
TABLES: dict[str, tuple[Callable[[], np.ndarray], int]] = {
    "topics": (lambda: topics(1500, 500), 400),
    "sparse-topics": (lambda: topics(1300, 400, 8, 0.06, 1.8), 200),
    "mnist": (lambda: mnist_bits("train", 1400), 300),
    "dna": (lambda: fg.read_data(data_path("density/dna.train.data"))[:1200], 100),
}


def compare(name: str, n_hidden: int, threads: int | None) -> None:
    """Print the test scores of independent units, of the grid and of the default fits."""
    make, n_rows = TABLES[name]
    train, valid, test = np.split(make(), [n_rows, n_rows + 100])
    print(f"{name} {train.shape}: independent units {independent_score(train, test):.2f}")

    def fit(title: str, **options: object) -> None:
        began = time.process_time()
        result = fg.fit(train, n_hidden, seed=0, threads=threads, **options)
        seconds, settings = time.process_time() - began, result.settings
        log_z = fg.ais(result.model, n_runs=64, n_steps=1000, data=train, seed=0, threads=threads)
        print(
            f"  {title:10} {-result.model.free_energy(test).mean() - log_z.value:8.2f}  "
            f"{result.history['updates'][-1]:5} updates, weight_decay "
            f"{settings['weight_decay']:.2g}, l1_decay {settings['l1_decay']:.2g}, {seconds:.0f} s",
            flush=True,
        )

    for updates, (l2, l1) in itertools.product(UPDATES, PENALTIES):
        epochs = updates // (n_rows // 100)
        fit("grid", method=fg.PCD(2), epochs=epochs, weight_decay=l2, l1_decay=l1)
    fit("default")
    fit("validation", validation=valid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hidden", type=int, default=200)
    parser.add_argument("--threads", type=int)
    args = parse_parts(parser, TABLES)
    for name in args.parts:
        compare(name, args.hidden, args.threads)


if __name__ == "__main__":
    main()
