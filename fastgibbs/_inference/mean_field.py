"""The best distribution of independent units."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastgibbs._chains.engines.graphs import graph_of
from fastgibbs._checks import Seed, check_beta, check_count, resolve_seed
from fastgibbs._inference.cases import Cases, Iteration, check_cases, total_entropy
from fastgibbs._kernels.inference.mean_field import Units, ascend_means
from fastgibbs._models import Coding, Marginals, Model, check_model, low_value
from fastgibbs._models.marginals import mean_energy
from fastgibbs._runs.progress import progress_bar


def mean_field(
    model: Model,
    *,
    beta: float = 1.0,
    init: Any = None,
    clamp: Any = None,
    n_starts: int | None = None,
    tolerance: float = 1e-10,
    max_sweeps: int = 2000,
    seed: Seed = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Marginals:
    """Approximate a model by independent units, and bound log Z from below.

    Each update raises the bound or leaves it. It has local maxima, so the best of several starts
    is returned: `init` or one half, all on, all off, then random states. Categorical units start at
    `init` or uniform, all at each of the two codes with the highest fields, then at random.

    Parameters
    ----------
    model : RBM, BoltzmannMachine, Ising, Potts or CategoricalRBM
    beta : float, default 1
    init : array_like, shape (unit,) or (row, unit), or an earlier result, optional
        States or means in the model's own values; the visible units are enough. Categorical
        units take codes.
    clamp : array_like of bool, shape (unit,) or (row, unit), optional
        The units to hold at their `init` values. With several rows, each is a problem of its own,
        and the results have a row for each.
    n_starts : int, optional
        8 by default, or 1 if `init` is given without a clamp.
    tolerance : float
        It has converged when a sweep moves no probability by more.
    max_sweeps : int
        For each start.
    seed : int, SeedSequence or Generator, default 0
    threads : int, optional
        A limit on the threads that share out the rows. It has no bearing on the result.
    progress : bool, optional

    Returns
    -------
    Marginals
        ``marginals``, ``log_z`` and ``converged``. The bound holds whether or not it converged.

    Warns
    -----
    MixingWarning
        If it has not converged.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> model = fg.Ising.lattice((4, 4), coupling=0.5)
    >>> round(fg.mean_field(model).log_z, 2), round(fg.exact.log_partition(model), 2)
    (16.31, 17.11)
    """
    model, beta = check_model(model), check_beta(beta)
    cases, iteration = check_cases(model, init, clamp), Iteration(tolerance, max_sweeps, threads)
    if n_starts is None:
        n_starts = 8 if init is None or cases.held.any() else 1
    starts = _starts(model, cases, check_count(n_starts, "n_starts"), resolve_seed(seed))
    graph, low, n_rows = graph_of(model)[0], low_value(model), len(cases.start)
    units = _units(model._coding)
    best, log_z, converged = cases.start.copy(), np.full(n_rows, -np.inf), np.zeros(n_rows, bool)
    with progress_bar(n_starts, "mean field", "start", progress) as bar:
        for start in starts:
            means = low + (1 - low) * np.where(cases.held, cases.start, start)
            sweep = partial(ascend_means, graph, units, beta, means, cases.held)
            is_fixed = iteration.run(sweep, n_rows, 20 * model._n_bits + 2 * graph.values.size)
            on = (means - low) / (1 - low)
            bound = bound_at(model, beta, on)
            # Of two that are level but for rounding, the earlier stays unless it has not converged.
            slack = 1e-12 * (1 + np.abs(bound)) * np.where(is_fixed & ~converged, -1, 1)
            wins = bound > log_z + slack
            best[wins], log_z[wins], converged[wins] = on[wins], bound[wins], is_fixed[wins]
            bar.update()
    iteration.warn(converged, "mean field", "its bound holds, and a higher max_sweeps may raise it")
    return Marginals(**cases.shaped(marginals=best, log_z=log_z, converged=converged))


def bound_at(model: Model, beta: float, on: np.ndarray) -> np.ndarray:
    """Return the lower bound on log Z that each row of independent units gives."""
    low = low_value(model)
    energy = mean_energy(model._pairwise(), low + (1 - low) * on)[0]
    return total_entropy(model._coding, on) - beta * energy


def _units(coding: Coding) -> Units:
    if coding.is_binary:
        return Units(np.zeros(1, np.int64), np.empty(0, bool))
    return Units(coding.starts[: len(coding.n_states) + 1].copy(), coding.allowed.copy())


def _starts(model: Model, cases: Cases, n_starts: int, seed: int) -> Iterator[np.ndarray | float]:
    """Yield the probabilities to start from. Random ones serve all rows: none sways another."""
    rng, coding = np.random.default_rng(seed), model._coding
    if coding.is_binary:
        yield from (cases.start, 1.0, 0.0)[:n_starts]
        for _ in range(n_starts - 3):
            yield rng.integers(2, size=model.n_units)
        return
    yield cases.start
    fields = np.bincount(coding.code_of, model._pairwise()[1] * coding.allowed)
    codes = np.argsort(-fields, kind="stable")[: min(2, n_starts - 1)]
    for code in codes:
        yield coding.softmax(np.where(coding.code_of == code, 40.0, 0.0))[0]
    for _ in range(n_starts - 1 - len(codes)):
        yield coding.draw(coding.softmax(np.zeros(coding.n_bits))[0], rng)
