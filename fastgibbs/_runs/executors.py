"""A user's `executor`: any `concurrent.futures.Executor`, or a Dask client."""

from concurrent import futures
from typing import Any, TypeAlias

Executor: TypeAlias = Any
"""One of those two. Dask is optional, so its type cannot be named."""

_UNKNOWN_WORKERS = 64


def check_executor(executor: object) -> None:
    """Refuse what is neither None, an Executor nor a Dask client."""
    if not (executor is None or isinstance(executor, futures.Executor) or _is_dask(executor)):
        raise TypeError(
            "executor must be a concurrent.futures.Executor or a dask.distributed.Client, "
            f"got {type(executor).__name__}"
        )


def _is_dask(executor: object) -> bool:
    return hasattr(executor, "get_executor") and hasattr(executor, "nthreads")


def pool_of(executor: Executor) -> tuple[futures.Executor, int]:
    """Return what takes an executor's tasks, and how many workers to plan for."""
    if _is_dask(executor):
        return executor.get_executor(pure=False), max(1, sum(executor.nthreads().values()))
    # Executors have no public size; the standard ones have this.
    return executor, getattr(executor, "_max_workers", None) or _UNKNOWN_WORKERS


def check_open(executor: Executor, tasks: list[futures.Future[Any]]) -> None:
    """Raise for tasks that will never run, which `futures.wait` would wait for forever."""
    if _is_dask(executor) and getattr(executor, "status", None) in ("closing", "closed"):
        raise futures.BrokenExecutor("the Dask client was closed before the run had ended")
    if any(task.cancelled() for task in tasks):
        raise futures.BrokenExecutor("the executor was shut down, or cancelled a task of the run")
