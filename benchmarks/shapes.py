"""Look for cliffs: many shapes, each against its fastest peer, then growth and the cost of calls.

One axis varies at a time, around the centre of each family.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fastgibbs as fg
from benchmarks import calls, generators, growth, report
from benchmarks.contests import US, contest_for, entries
from benchmarks.report import duration, figure, print_head, print_row
from benchmarks.workloads import CRITICAL_BETA, Sampling, Training

_BURN_IN = 30
_LAYERS = ["16x16", "64x64", "256x256", "1024x1024", "4096x4096", "16x4096", "4096x16"]


def _layers(size: str) -> list[int]:
    return [int(n) for n in size.split("x")]


def _rbm(size: str = "512x512", chains: int = 256, on: float = 0.2, beta: float = 1.0) -> Sampling:
    build = partial(generators.random_rbm, *_layers(size), on)
    return Sampling(build, chains, beta=beta, burn_in=3)


def _fit(size: str = "512x512", batch: int = 100, on: float = 0.2) -> Training:
    n_visible, n_hidden = _layers(size)
    # About a fifth of a second for a peer, and enough batches to outweigh the set-up.
    row_ns = 0.1 * n_visible * n_hidden * (1 + 10 / batch) + 10 * (n_visible + n_hidden)
    n_rows = batch * max(5, round(2e8 / (row_ns + 40e3 / batch) / batch))
    epochs = -(-n_rows // 20_000)
    n_rows = n_rows // epochs // batch * batch
    rows = partial(generators.random_rows, n_rows, n_visible, on)
    return Training(rows, n_hidden, batch, epochs=epochs)


def _graph(
    build: Callable[[int], Any], sampler: Any, size: int, chains: int = 64, beta: float = 1.0
) -> Sampling:
    return Sampling(partial(build, size), chains, sampler, beta, burn_in=_BURN_IN)


def _family(
    name: str, make: Callable[..., Any], **axes: list[Any]
) -> Iterator[tuple[str, Sampling | Training]]:
    yield name, make()
    for axis, values in axes.items():
        for value in values:
            yield f"{name},{axis}={value}", make(**{axis: value})


def _shapes() -> Iterator[tuple[str, Sampling | Training]]:
    counts = [1, 4, 16, 64, 1024, 4096]
    yield from _family("rbm", _rbm, size=_LAYERS, chains=counts, on=[0.05, 0.5], beta=[0.1, 10])
    yield from _family("rbm-one-chain", partial(_rbm, chains=1), size=_LAYERS[:5:2], on=[0.5])
    yield from _family("fit", _fit, size=_LAYERS, batch=[1, 10, 1000], on=[0.05, 0.5])
    for name, build, beta, (small, centre, large) in [
        ("dense", generators.dense_glass, 1.0, (16, 500, 2000)),
        ("lattice", generators.torus, CRITICAL_BETA, (4, 64, 256)),
        ("glass", generators.torus_glass, 1.0, (4, 64, 256)),
        ("heavy-tailed", generators.heavy_tailed_glass, 0.5, (64, 4096, 65_536)),
    ]:
        for suffix, sampler in [("", None), ("-random", fg.RandomScan())]:
            make = partial(_graph, build, sampler, size=centre, beta=beta)
            axes = {"size": [small, large], "chains": [1, 8, 4096], "beta": [0.1, 10]}
            yield from _family(name + suffix, make, **axes)
            yield f"{name}{suffix},chains=1,beta=10", make(chains=1, beta=10)


SHAPES = dict(_shapes())
_SECTIONS = {"growth": growth.print_table, "calls": calls.print_table}


def main() -> None:
    options = report.parse_options(__doc__, [*SHAPES, *_SECTIONS], rounds=2, seconds=0.03)
    print(report.machine(), report.method(options), sep="\n")
    names, slower = [name for name in options.names if name in SHAPES], []
    if names:
        print_head("shape", "time for one", US, "fastest peer", "its time", "ratio")
    for name in names:
        contest = contest_for(SHAPES[name], options.threads)
        times = options.stopwatch.race(entries(contest, options.threads))
        medians = {who: np.median(rounds) for who, rounds in times.items()}
        ours = medians.pop(US)
        rival = ["none installed", "", ""]
        if medians:
            best = min(medians, key=medians.__getitem__)
            rival = [best, duration(medians[best]), f"{figure(medians[best] / ours)}x"]
            slower += [name] * bool(medians[best] < ours)
        print_row(name, contest.unit, duration(ours), *rival)
    if names:
        print(f"\nSlower than a peer: {len(slower)} of {len(names)}.", *slower, sep="\n- ")
    for name, print_table in _SECTIONS.items():
        if name in options.names:
            print_table(options.stopwatch, options.threads)


if __name__ == "__main__":
    main()
