"""Moved."""

from fastgibbs._inference.ais import planning
from fastgibbs._runs.loop import RunLoop


def make_plan(model, beta, rates, n_steps, seed, threads, _):  # type: ignore[no-untyped-def]
    return planning.make_plan(model, beta, planning.Hints(rates), n_steps, seed, threads, RunLoop())
