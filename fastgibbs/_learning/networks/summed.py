"""The exact likelihood of a small pairwise model, with missing cells summed out.

Z is the sum over the completions of a row with no cell given, so that row joins the others with
the count -N. Parameters may have leading axes, which threads share out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastgibbs._kernels.learning.completions import Cases, sum_completions
from fastgibbs._learning.networks.counting import blocks, distinct, pair_sums, unpacked
from fastgibbs._learning.networks.layout import Layout
from fastgibbs._learning.networks.table import Table

SUMMED_UNITS = 22  # a fit of so many takes a few seconds
MAX_TERMS = 2**27 - 1  # of one model's sums: well under a second, so that Ctrl-C is answered
_STEP = 1e-4  # of central differences


def n_missing(table: Table) -> np.ndarray:
    """Count the missing cells of each row."""
    return np.bitwise_count(table.missing).sum(axis=1, dtype=np.int64)


def n_terms(table: Table) -> float:
    """Return the number of terms in the likelihood's sums, about a nanosecond each."""
    rows = table.take(table.incomplete)
    sizes = n_missing(rows)[distinct(np.hstack([rows.on, rows.missing]), rows.counts)[0]]
    return float(np.exp2(np.append(sizes, table.n_units).clip(max=500)).sum())


def check_exact(exact: object) -> bool:
    """Tell whether exact sums were asked for."""
    if not isinstance(exact, bool | np.bool_ | None):
        raise TypeError(f"exact must be True, False or None, got {exact!r}")
    return bool(exact)


def use_exact(exact: object, terms: float, affordable: float) -> bool:
    """Check the argument `exact`, and tell whether to take sums of so many terms."""
    if check_exact(exact) and terms > MAX_TERMS:
        raise ValueError(
            f"exact sums are limited to {MAX_TERMS:,} terms, as with 26 units, and these have "
            f"{terms:.3g}; leave exact=True out"
        )
    return terms <= affordable if exact is None else bool(exact)


def cases_of(on: np.ndarray, missing: np.ndarray, counts: np.ndarray) -> Cases:
    """List (row, unit) zeros and ones for the kernel."""
    units = np.argsort(2 - 2 * missing - on, axis=1, kind="stable").astype(np.int32)
    sizes = missing.sum(axis=1, dtype=np.int64)
    return Cases(units, sizes, sizes + on.sum(axis=1, dtype=np.int64), counts)


def log_sums(
    layout: Layout, theta: np.ndarray, cases: Cases, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log total weight, (model, row), and the expected sums of statistics."""
    models = layout.square(theta.reshape(-1, layout.size))
    logs, pairs = np.empty((len(models), len(cases.counts))), np.zeros(models.shape)
    cost = float((2.0**cases.n_missing + 2 * cases.n_listed**2 + 100).sum())
    sum_completions(models, cases, logs, pairs, items=len(models), item_ns=cost, threads=threads)
    return logs, layout.flat(pairs) + layout.is_edge * pairs[:, layout.j, layout.i]


class SummedLikelihood:
    """The objective."""

    def __init__(self, table: Table, layout: Layout, threads: int | None) -> None:
        n, whole, rest = table.n_units, table.take(~table.incomplete), table.take(table.incomplete)
        self._statistics = layout.flat(pair_sums(whole.on, n, whole.counts, threads))
        rows, counts = distinct(np.hstack([rest.on, rest.missing]), rest.counts)
        self._cases = cases_of(
            np.vstack([unpacked(rest.on[rows], n), np.zeros(n, np.uint8)]),
            np.vstack([unpacked(rest.missing[rows], n), np.ones(n, np.uint8)]),
            np.append(counts, -table.total),
        )
        self._layout, self._threads = layout, threads

    def __call__(self, theta: np.ndarray) -> tuple[Any, np.ndarray]:
        logs, expected = log_sums(self._layout, theta, self._cases, self._threads)
        value = (logs * self._cases.counts).sum(axis=1).reshape(theta.shape[:-1])
        linear = (theta * self._statistics).sum(axis=-1)
        return value + linear, expected.reshape(theta.shape) + self._statistics


def curvature(objective: Callable[..., Any], theta: np.ndarray) -> np.ndarray:
    """Return minus the Hessian of an exact objective, by differences of its gradient."""
    steps, result = _STEP * np.eye(len(theta)), np.empty((len(theta), len(theta)))
    for block in blocks(len(theta), 2**16):
        result[block] = objective(theta - steps[block])[1] - objective(theta + steps[block])[1]
    return (result + result.T) / (4 * _STEP)
