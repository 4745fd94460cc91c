"""What single calls cost when fastgibbs runs inside someone else's loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastgibbs as fg
from benchmarks import generators
from benchmarks.report import duration, print_head, print_row
from benchmarks.timing import Entry, Stopwatch
from benchmarks.workloads import WORKLOADS, Sampling

_CASES = {
    "RBM 16x16, 1 chain": Sampling(partial(generators.random_rbm, 16, 16), 1),
    "dense 16, 1 chain": Sampling(partial(generators.dense_glass, 16), 1),
    "lattice 4x4, 1 chain": Sampling(partial(generators.torus, 4), 1),
    **{name: WORKLOADS[name] for name in ("rbm-sample", "dense", "sparse", "lattice")},
}


def scaled(model: Any, factor: float) -> Any:
    """Return a new model of the same graph, with its couplings scaled."""
    if isinstance(model, fg.RBM):
        return fg.RBM(factor * model.weights, model.visible_bias, model.hidden_bias)
    return fg.Ising(factor * model.couplings, model.field)


def _looped(body: Callable[[int], object]) -> Entry:
    def run(count: int) -> None:
        for turn in range(count):
            body(turn)

    return Entry(run)


def _entries(chains: fg.Chains) -> dict[str, Entry]:
    models = [scaled(chains.model, factor) for factor in (0.999, 1.001)]

    def assign_and_advance(turn: int) -> None:
        chains.model = models[chains.model is models[0]]
        chains.advance(1)  # an assignment may leave work to the next sweep

    return {
        "a sweep within a long call": Entry(chains.advance),
        "`advance(1)`": _looped(lambda turn: chains.advance(1)),
        "`chains.model = new; advance(1)`": _looped(assign_and_advance),
        "building `new`": _looped(lambda turn: scaled(models[0], 1.001)),
        "`chains.states`": _looped(lambda turn: chains.states),
    }


def print_table(stopwatch: Stopwatch, threads: int) -> None:
    """Print the time of each call, for all chains together."""
    for row, (name, workload) in enumerate(_CASES.items()):
        times = stopwatch.race(_entries(workload.start(threads)))
        if row == 0:
            print_head("chains", *times)
        print_row(name, *(duration(np.median(rounds)) for rounds in times.values()))
