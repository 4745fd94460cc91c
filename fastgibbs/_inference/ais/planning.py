"""Pilot runs that choose where AIS starts and where it spends its steps.

The pilots have seeds of their own, so the estimate of Z stays unbiased whatever they choose.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._checks import derive_seed
from fastgibbs._inference.ais.paths import BasePath, ModePath, Path, TemperaturePath
from fastgibbs._models import RBM, Marginals, Model, n_visible, unpack, visible_blocks

_PILOT_RUNS = 64
_BLOCKS = 32
_HINTED_ROWS = 32
_STAGES = 500  # of a path on which each is a new model
_RAREST = 1e-4  # mean field is too sure of itself, and a start must cover the model
_BASES = 4  # starts that are tried for an RBM without data


class Plan(NamedTuple):
    """A path, and the values of t at which runs stop on it, from 0 to 1."""

    path: Path
    fractions: np.ndarray


class Hints(NamedTuple):
    """What rows of data tell of where a model's mass lies."""

    rates: np.ndarray  # the share of rows in which each bit is on; never 0 or 1
    rows: np.ndarray  # a few of them, evenly spaced, as bools; none that the model forbids
    start: np.ndarray | None = None  # the log-odds of all units, if the runs are to begin there


def read_hints(model: Model, data: ArrayLike) -> Hints:
    """Check data, and sum it up."""
    allowed = model._coding.allowed[: model._coding.bits_in(n_visible(model))]
    total, n_rows, rows = np.zeros(len(allowed)), 0, []
    for block in visible_blocks(model, data, probabilities=True):
        total += block.sum(axis=0, dtype=np.float64)
        n_rows += len(block)
        rows.append(_spaced(block[~block[:, ~allowed].any(axis=1)]) > 0.5)
    return Hints((total + 0.5) / (n_rows + 1), _spaced(np.concatenate(rows)))


def hints_from(model: Model, init: object) -> Hints:
    """Check an approximation of the model, and have the runs start at its independent units."""
    if not isinstance(init, Marginals) or init.marginals.shape != (model._n_bits,):
        raise ValueError(
            "init must be a result of mean_field or belief_propagation on this model, for one row"
        )
    on, coding = init.marginals.clip(_RAREST, 1 - _RAREST), model._coding
    n_states, width = coding.n_bits - coding.n_binary, coding.bits_in(n_visible(model))
    start = np.concatenate([np.log(on[:n_states]), _log_odds(on[n_states:])])
    return Hints(on[:width], coding.likeliest(start)[None, :width], start)


def plan_from(
    model: Model,
    beta: float,
    start: np.ndarray,
    n_steps: int,
    threads: int | None,
    count: Callable[[int], object],
) -> Plan:
    """Return the path from independent units with the log-odds `start`, for any model."""
    n_stages = min(n_steps, _STAGES)
    path = ModePath(model, beta, start, threads, n_steps // n_stages, count)
    return Plan(path, path.fractions(np.linspace(0, 1, n_stages + 1)))


def _spaced(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _HINTED_ROWS), dtype=int)]


def pilot_steps(model: Model, rates: np.ndarray | None, n_steps: int) -> int:
    """Return the number of steps that `make_plan` takes."""
    n_pilots = 1 + _BASES // 2 * (isinstance(model, RBM) and rates is None)
    return n_pilots * _BLOCKS * _block_length(n_steps)


def _block_length(n_steps: int) -> int:
    return 1 + n_steps // (10 * _BLOCKS)


def make_plan(
    model: Model,
    beta: float,
    rates: np.ndarray | None,
    n_steps: int,
    seed: int,
    threads: int | None,
    count: Callable[[int], object],
) -> Plan:
    """Choose a path to the model, and `n_steps` steps along it."""
    path: Path
    if not isinstance(model, RBM):
        stride = max(1, n_steps // max(5000, 50 * model.n_units))
        path = TemperaturePath(model, beta, threads, count, stride)
    elif rates is not None:
        path = BasePath(model, beta, _log_odds(rates), threads, count)
    else:
        path = _find_base(model, beta, n_steps, seed, threads, count)
    return Plan(path, _schedule(path, n_steps, derive_seed(seed, "schedule")))


def _log_odds(rates: np.ndarray) -> np.ndarray:
    return np.log(rates / (1 - rates))


def _find_base(
    rbm: RBM,
    beta: float,
    n_steps: int,
    seed: int,
    threads: int | None,
    count: Callable[[int], object],
) -> Path:
    """Start each short run from the rates at which the last one ended, and keep the best start.

    The mean log-weight is a lower bound on log Z that is the tighter the better the path.
    """
    fractions = np.linspace(0, 1, _BLOCKS // 2 * _block_length(n_steps) + 1)
    base, paths, bounds = np.zeros(rbm.n_visible), [], []
    for attempt in range(_BASES):
        path = BasePath(rbm, beta, base, threads, count)
        runs = path.begin(_PILOT_RUNS, derive_seed(seed, f"base {attempt}"))
        paths.append(path)
        bounds.append(path.log_z0 + path.follow(runs, fractions).mean())
        base = _log_odds(read_hints(rbm, unpack(rbm, runs.packed())[:, : rbm.n_visible]).rates)
    return paths[int(np.argmax(bounds))]


def _schedule(path: Path, n_steps: int, seed: int) -> np.ndarray:
    """Spend the steps where a pilot's log-weights spread the most.

    A stretch of the path adds a variance that falls like one over its steps. So the total is least
    when steps are in proportion to the spread that equal steps gave. A quarter stay even, in case
    the pilot has missed something.
    """
    length, runs = _block_length(n_steps), path.begin(_PILOT_RUNS, seed)
    even = path.fractions(np.linspace(0, 1, _BLOCKS * length + 1))
    blocks = (even[k * length : (k + 1) * length + 1] for k in range(_BLOCKS))
    spreads = np.array([path.follow(runs, block).std() for block in blocks]) + 1e-12
    marks = np.concatenate([[0.0], np.cumsum(spreads + spreads.mean() / 3)])
    steps = np.linspace(0, marks[-1], n_steps + 1)
    return path.fractions(np.interp(steps, marks, np.linspace(0, 1, _BLOCKS + 1)))


def weighted_draws(
    model: Model, n_runs: int, n_steps: int, seed: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Run AIS with no checks. Return the packed ends, and log-weights whose mean weight is Z."""
    path, fractions = make_plan(model, 1.0, None, n_steps, seed, threads, int)
    runs = path.begin(n_runs, seed)
    log_weights = path.log_z0 + path.follow(runs, fractions)
    return runs.packed(), log_weights
