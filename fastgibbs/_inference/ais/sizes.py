"""How many runs and steps AIS takes. Formulas decide, never timings, so that results repeat."""

import math
from typing import NamedTuple

from fastgibbs._checks import check_count
from fastgibbs._models import Model

_TARGET_STDERR = 0.025  # of the default size
_BUDGET = 2e11  # about 20 s, in multiply-adds
_MAX_GROWTH = 100


class RunSize(NamedTuple):
    """The work of one attempt of AIS, and whether a larger attempt may follow."""

    n_runs: int
    n_steps: int
    may_grow: bool


def check_run_size(n_runs: int | None, n_steps: int | None) -> RunSize:
    """Check the user's numbers; an error bar takes two runs. Given neither, the size may grow."""
    return RunSize(
        128 if n_runs is None else check_count(n_runs, "n_runs", 2, 2**20),
        20_000 if n_steps is None else check_count(n_steps, "n_steps", 1, 10**8),
        may_grow=n_runs is None and n_steps is None,
    )


def grow(size: RunSize, model: Model, variance: float) -> RunSize | None:
    """Return a second, larger size, if the first left too much variance and more is affordable.

    Steps come first, until about a fifth of the runs would be effective. The rest goes into runs,
    because where clusters of units freeze, further steps hardly narrow the weights.
    """
    n_runs, n_steps, may_grow = size
    affordable = _BUDGET / (model._sweep_cost * n_runs * n_steps)
    growth = min(variance / _TARGET_STDERR**2, affordable, _MAX_GROWTH)
    if not (may_grow and growth >= 2):
        return None
    longer = min(growth, max(1.0, n_runs * variance / 4))
    return RunSize(n_runs * math.ceil(growth / longer), int(n_steps * longer), may_grow=False)
