"""Annealed importance sampling (Neal 2001)."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._checks import Seed, check_beta, check_threads, derive_seed, resolve_seed
from fastgibbs._evaluation.effort import Effort, check_effort, grow
from fastgibbs._evaluation.planning import Plan, base_rates, make_plan, pilot_steps
from fastgibbs._models import Model, check_model
from fastgibbs._progress import progress_bar
from fastgibbs._trace import MixingWarning


@dataclass(frozen=True, kw_only=True)
class LogPartition:
    """An estimate of log Z.

    Attributes
    ----------
    value : float
        The natural log of the runs' mean importance weight.
    stderr : float
        The standard error of `value`. It cannot show a mode that no run has found.
    ess : float
        The effective number of runs, ``sum(w)**2 / sum(w**2)``.
    n_runs, n_steps : int
        The runs that gave the estimate, and the sweeps of each.
    """

    value: float
    stderr: float
    ess: float
    n_runs: int
    n_steps: int


def ais(
    model: Model,
    *,
    n_runs: int | None = None,
    n_steps: int | None = None,
    beta: float = 1.0,
    data: ArrayLike | None = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> LogPartition:
    """Estimate the log of a model's partition function by annealed importance sampling.

    Each run starts at a distribution of independent units and moves to the model in small steps.
    A short pilot decides where the steps are smallest. The estimate of Z is unbiased, so that of
    log Z tends to be too low: double `n_steps` until it settles.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
    n_runs, n_steps : int, optional
        The number of independent runs, 128 by default, and the sweeps of each, 20,000 by default.
        Given neither, a small model gets up to 100 times that work, aiming at an error of 0.025.
    beta : float, default 1
        The inverse temperature.
    data : array_like or sparse matrix, shape (n_rows, n_visible), optional
        Rows like those the model was trained on. An RBM's runs start at their base rates; without
        data, at rates found from the model. Other models always start at the uniform distribution.
    seed : int, SeedSequence or Generator, optional
    threads : int, optional
        A limit on threads. It has no bearing on the result.
    progress : bool, optional
        Whether to show a bar; by default only for long work in a terminal or notebook.

    Returns
    -------
    LogPartition
        With ``value``, ``stderr`` and ``ess``.

    Warns
    -----
    MixingWarning
        If a few runs carry nearly all of the weight.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> model = fg.RBM([[2.0, -1.0], [0.5, 1.0]])
    >>> round(fg.ais(model, n_steps=1000, seed=0).value, 1), round(fg.exact.log_partition(model), 1)
    (3.9, 3.9)
    """
    model, beta, threads = check_model(model), check_beta(beta), check_threads(threads)
    effort = check_effort(n_runs, n_steps)
    rates = None if data is None else base_rates(model, data)
    seed = resolve_seed(seed)
    with progress_bar(0, "AIS", "step", progress) as bar:
        return estimate(model, beta, rates, effort, seed, threads, bar)[0]


def average(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log of the mean weight along the last axis, and the variance of that log."""
    top = log_weights.max(axis=-1)
    weights = np.exp(log_weights - top[..., None])
    mean = weights.mean(axis=-1)
    return top + np.log(mean), weights.var(axis=-1, ddof=1) / mean**2 / weights.shape[-1]


def estimate(
    model: Model,
    beta: float,
    rates: np.ndarray | None,
    effort: Effort,
    seed: int,
    threads: int | None,
    bar: Any,
) -> tuple[LogPartition, Plan]:
    """Plan and run AIS, again if the effort grows. Warn the caller's caller of a collapse."""
    while True:
        n_runs, steps, _ = effort
        bar.total += steps + pilot_steps(model, rates, steps)
        path, fractions = plan = make_plan(model, beta, rates, steps, seed, threads, bar.update)
        value, variance = map(float, average(path.follow(path.begin(n_runs, seed), fractions)))
        if (larger := grow(effort, model, variance)) is None:
            break
        effort, seed = larger, derive_seed(seed, "again")
    ess = n_runs / (1 + (n_runs - 1) * variance)
    if not ess > min(n_runs / 2, max(10, n_runs / 100)):
        warnings.warn(
            f"the importance weights have collapsed to {ess:.1f} effective runs of {n_runs}, so "
            "log Z may be too low by far more than its standard error; "
            f"raise n_steps from {steps:,}",
            MixingWarning,
            stacklevel=3,
        )
    log_z, stderr = float(path.log_z0 + value), variance**0.5
    return LogPartition(value=log_z, stderr=stderr, ess=ess, n_runs=n_runs, n_steps=steps), plan
