"""Worker processes, which give every sampling peer all the cores without a GIL between them."""

import functools
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor

Run = Callable[[int], object]

_runs: dict[str, Run] = {}  # in a worker: what it holds for each contender


@functools.cache
def _worker(index: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _hold(name: str, make: Callable[[], Run]) -> None:
    from threadpoolctl import threadpool_limits

    _runs[name] = make()
    threadpool_limits(1, "blas")


def _run(name: str, count: int) -> None:
    _runs[name](count)


def side_by_side(name: str, makers: Sequence[Callable[[], Run]]) -> Run:
    """Return a run that calls the runs of all makers at once, each in its own process."""
    if len(makers) == 1:
        return makers[0]()
    for index, make in enumerate(makers):
        _worker(index).submit(_hold, name, make).result()

    def run(count: int) -> None:
        for job in [_worker(index).submit(_run, name, count) for index in range(len(makers))]:
            job.result()

    return run
