"""How many runs and steps AIS takes. All of it is formulas, never timings, so results repeat."""

import math
from typing import NamedTuple

from fastgibbs._checks import check_count
from fastgibbs._models import Model

_AIM = 0.025  # the standard error that the default tries for
_BUDGET = 2e11  # about 20 s, in multiply-adds
_MAX_GROWTH = 100


class Effort(NamedTuple):
    """The size of a run of AIS."""

    n_runs: int
    n_steps: int
    may_grow: bool


def check_effort(n_runs: int | None, n_steps: int | None) -> Effort:
    """Check the user's numbers; an error bar takes two runs. Given neither, the effort may grow."""
    return Effort(
        128 if n_runs is None else check_count(n_runs, "n_runs", 2, 2**20),
        20_000 if n_steps is None else check_count(n_steps, "n_steps", 1, 10**8),
        may_grow=n_runs is None and n_steps is None,
    )


def grow(effort: Effort, model: Model, variance: float) -> Effort | None:
    """Return a second, larger effort, if the first left too much variance and more is affordable.

    Steps come first, until about a fifth of the runs would be effective. The rest goes into runs,
    because where clusters of units freeze, further steps hardly narrow the weights.
    """
    n_runs, n_steps, may_grow = effort
    size, is_layered = model._n_terms, model._is_rbm
    work = 10 * model._n_bits + (size / 16 + 3000 if is_layered else size)
    growth = min(variance / _AIM**2, _BUDGET / (work * n_runs * n_steps), _MAX_GROWTH)
    if not (may_grow and growth >= 2):
        return None
    longer = min(growth, max(1.0, n_runs * variance / 4))
    return Effort(n_runs * math.ceil(growth / longer), int(n_steps * longer), may_grow=False)
