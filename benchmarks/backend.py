"""Time fastgibbs as the sampler in someone else's loop, beside NumPy and PyTorch."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import count
from typing import Any

import numpy as np

import fastgibbs as fg
from benchmarks import data, report
from benchmarks.report import duration, figure, print_head, print_row
from benchmarks.rivals.algebra import NumPy
from benchmarks.rivals.rbm import single_precision
from benchmarks.timing import Entry
from benchmarks.workloads import STAND_INS, digit_model, digits

N_CHAINS = 100
Step = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], object]  # of W, b, c and v


def by_swapping(threads: int) -> Step:
    chains = fg.Chains(digit_model(), N_CHAINS, seed=0, threads=threads)

    def step(weights: np.ndarray, b: np.ndarray, c: np.ndarray, v: np.ndarray) -> object:
        chains.set_parameters(weights=weights, visible_bias=b, hidden_bias=c)
        chains.states = v
        chains.advance(1)
        return chains.states

    return step


def with_new_objects(threads: int) -> Step:
    seeds = count()

    def step(weights: np.ndarray, b: np.ndarray, c: np.ndarray, v: np.ndarray) -> object:
        chains = fg.Chains(fg.RBM(weights, b, c), len(v), init=v, seed=next(seeds), threads=threads)
        chains.advance(1)
        return chains.states

    return step


def in_numpy(threads: int) -> Step:
    library, model = NumPy(0, threads), digit_model()
    h, p_h = np.empty((2, N_CHAINS, model.n_hidden), np.float32)
    new, p_v = np.empty((2, N_CHAINS, model.n_visible), np.float32)

    def step(weights: np.ndarray, b: np.ndarray, c: np.ndarray, v: np.ndarray) -> object:
        with np.errstate(over="ignore"):
            library.activate(v, weights, c, p_h)
            library.draw(p_h, h)
            library.activate(h, weights.T, b, p_v)
            library.draw(p_v, new)
        return new

    return step


def looped(step: Step) -> Callable[[int], None]:
    """Return a loop that gives `step` other float32 parameters and states in each turn."""
    rows = digits(2 * N_CHAINS).astype(np.float32).reshape(2, N_CHAINS, -1)
    inputs = [(*single_precision(digit_model(), 1 + k / 1000), rows[k]) for k in range(2)]

    def run(n_turns: int) -> None:
        for turn in range(n_turns):
            step(*inputs[turn % 2])

    return run


def _sweeps(threads: int) -> dict[str, Entry]:
    makers = {
        "NumPy": in_numpy, "`set_parameters`": by_swapping, "new objects": with_new_objects
    }  # fmt: skip
    return {name: Entry(looped(make(threads))) for name, make in makers.items()}


def _training(threads: int) -> dict[str, Entry]:
    import torch

    from examples import torch_backend

    torch.set_num_threads(threads)
    rows = torch.from_numpy(digits(20 * N_CHAINS).astype(np.float32))
    samplers: dict[str, Any] = {
        "PyTorch alone": torch_backend.TorchChains,
        "with fastgibbs": partial(torch_backend.FastChains, threads=threads),
    }

    def fits(make: Any, k: int, n_epochs: int) -> None:
        torch_backend.train(rows, 500, make, n_epochs=n_epochs, k=k)

    return {
        f"{name}, PCD-{k}": Entry(partial(fits, make, k), 20)
        for k in (1, 10)
        for name, make in samplers.items()
    }


def main() -> None:
    from threadpoolctl import threadpool_limits

    options = report.parse_options(__doc__, ["sweep", "training"], rounds=5, seconds=0.25)
    print(report.machine(), report.method(options), sep="\n")
    if not data.has_data():
        print(STAND_INS)
    threadpool_limits(options.threads, "blas")
    if "sweep" in options.names:
        times = options.stopwatch.race(_sweeps(options.threads))
        print_head("new weights and states, one sweep, states out", "time", "against NumPy")
        for name, rounds in times.items():
            ratio = np.median(times["NumPy"]) / np.median(rounds)
            print_row(name, duration(np.median(rounds)), f"{figure(ratio)}x")
    if "training" in options.names and find_spec("torch"):
        times = options.stopwatch.race(_training(options.threads))
        print_head("an update with autograd and Adam", "time")
        for name, rounds in times.items():
            print_row(name, duration(np.median(rounds)))


if __name__ == "__main__":
    main()
