"""What different models cost in `sample_many`, beside as many chains of one model in `sample`.

    python -m benchmarks.disorder

Both sides are whole public calls on one thread, timed in turn by CPU time. "New" models are built
anew for each call, outside the timing, so that nothing about them is cached.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import fastgibbs as fg
from benchmarks.report import duration, print_head, print_row

SHAPE, N_MODELS, N_CHAINS, ROUNDS = (8, 8, 8), 64, 2, 5
LADDER = fg.Tempering(np.linspace(0.5, 1, 12))
CASES: list[tuple[str, int, dict[str, Any]]] = [
    ("+-1", 10, {"burn_in": 0}),
    ("+-1", 100, {"burn_in": 0}),
    ("+-1", 100, {}),
    ("+-1", 1000, {}),
    ("+-1", 500, {"thin": 10}),
    ("+-1", 500, {"thin": 10, "keep_states": False}),
    ("+-1", 100, {"burn_in": 100, "sampler": LADDER}),
    ("Gaussian", 100, {}),
    ("Gaussian", 50, {"burn_in": 50, "sampler": LADDER}),
]


def glasses(kind: str, count: int) -> list[fg.Ising]:
    """Return the same models at each call."""
    bonds = np.random.default_rng(0).normal(size=(count, len(SHAPE), *SHAPE))
    return [fg.Ising.lattice(SHAPE, each) for each in (np.sign(bonds) if kind == "+-1" else bonds)]


def seconds(call: Callable[..., object], *args: Any, **options: Any) -> float:
    """Return the CPU time of one call."""
    began = time.process_time()
    call(*args, beta=0.9, seed=0, threads=1, progress=False, **options)
    return time.process_time() - began


def race(kind: str, n_draws: int, options: dict[str, Any]) -> list[float]:
    """Return the median times of `sample` and of `sample_many`, on new models and on known ones."""
    times = []
    for _ in range(1 + ROUNDS):
        one, many = glasses(kind, 1)[0], glasses(kind, N_MODELS)
        times.append([])
        for _ in range(2):
            times[-1].append(
                seconds(fg.sample, one, n_draws, n_chains=N_MODELS * N_CHAINS, **options)
            )
            times[-1].append(seconds(fg.sample_many, many, n_draws, n_chains=N_CHAINS, **options))
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def main() -> None:
    """Print the table."""
    print(f"{N_MODELS} glasses of shape {SHAPE} with {N_CHAINS} chains each, at beta 0.9\n")
    print_head("couplings", "run", "sample", "sample_many", "ratio", "ratio, models seen before")
    for kind, n_draws, options in CASES:
        one, many, one_again, many_again = race(kind, n_draws, options)
        shown = [f"{k}={'12 rungs' if k == 'sampler' else v}" for k, v in options.items()]
        run = ", ".join([f"{n_draws} draws", *shown])
        ratios = f"{many / one:.2f}", f"{many_again / one_again:.2f}"
        print_row(kind, run, duration(one), duration(many), *ratios)


if __name__ == "__main__":
    main()
