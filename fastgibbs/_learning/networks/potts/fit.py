"""A Potts model's penalties, the warnings about its table, and its `Network`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastgibbs._checks import check_memory
from fastgibbs._learning.networks import degenerate
from fastgibbs._learning.networks.degenerate import WEAK_PRIOR, name_pairs, weak_ridge
from fastgibbs._learning.networks.layout import check_graph
from fastgibbs._learning.networks.lbfgs import history_length
from fastgibbs._learning.networks.methods import Fit, warn_of
from fastgibbs._learning.networks.network import IsingErrors, Network
from fastgibbs._learning.networks.potts import methods
from fastgibbs._learning.networks.potts.layout import BlockLayout
from fastgibbs._learning.networks.potts.problem import PottsProblem
from fastgibbs._learning.networks.potts.summed import MAX_ENTRIES, SUMMED_ENTRIES, n_entries
from fastgibbs._learning.networks.potts.table import CodeTable
from fastgibbs._learning.networks.summed import check_exact
from fastgibbs._runs.progress import progress_bar

# For each coupling into a unit's field. Contacts are alike from 0.02 to 0.08. New samples need a
# weaker prior to have the data's correlations, but one much below this lets the model learn single
# rows, in which its chains stick.
_RIDGE_PER_INPUT = {"pseudolikelihood": 0.03, "likelihood": 0.002}
_SINGLE_PRECISION = 2**15  # the number of parameters from which they are float32


def fit_potts(
    table: CodeTable,
    method: str,
    graph: Any,
    l1: float | None,
    l2: float | None,
    exact: object,
    seed: int,
    threads: int | None,
    progress: bool | None,
) -> Network:
    """Do the work of `fit_network` for categorical units."""
    if isinstance(graph, str):
        raise ValueError(
            "graph='select' is for binary units only; fit all pairs, rank them by "
            "model.coupling_scores(), and pass the best as a boolean graph"
        )
    # Weights that were scaled to a sum of 1 must not leave the prior to outweigh all the rows.
    if (heaviest := min(1.0, table.counts.max())) < 1:
        table = replace(table, counts=table.counts / heaviest)
    allowed = check_graph(graph, (table.n_units, table.n_units))
    varies = np.add.reduceat(table.tallies > 0, table.coding.starts[:-1], dtype=int) > 1
    edges = allowed & np.outer(varies, varies) & ~np.eye(table.n_units, dtype=bool)
    notes = _describe(table, allowed, varies)
    edges &= table.seen > 0
    layout = BlockLayout(table.coding, edges, threads)
    dtype = np.float32 if layout.size >= _SINGLE_PRECISION and not l1 else np.float64
    per_parameter = 4 * (10 + 2 * history_length(layout.size)) if dtype == np.float32 else 400
    n_bytes = per_parameter * layout.size + 16 * layout.n_bits**2
    check_memory(n_bytes, f"a fit of {layout.size:,} parameters", "fit fewer columns or states")
    solve = _solver(table, layout, method, exact)
    if l2 is None:
        inputs = (edges @ (table.coding.n_states - 1)).mean().item()
        l2 = max(_RIDGE_PER_INPUT[method] * inputs, WEAK_PRIOR**-2) / table.total

    ridge, unbounded = _ridge(table, layout, l1, l2, dtype)
    if unbounded.any():
        notes.append(
            "these pairs of columns never show some pair of states: "
            f"{name_pairs(table, layout.first[unbounded], layout.second[unbounded])}. The data "
            "put no bound on such a coupling, so a weak prior holds their blocks"
        )
    lasso = layout.is_edge * (table.total * l1) if l1 else np.broadcast_to(0.0, layout.size)
    with progress_bar(0, "fit", "step", progress) as bar:
        problem = PottsProblem(table, layout, ridge, lasso, threads, bar.update)
        fit = solve(problem, seed)

    for note in notes:
        warnings.warn(note, stacklevel=3)
    warn_of(doubts := fit.doubts + _undetermined(problem, fit), stacklevel=3)
    if l1:
        used = np.logical_or.reduceat(fit.theta != 0, np.append(0, layout.offsets[:-1]))[1:]
        edges[layout.first, layout.second] = edges[layout.second, layout.first] = used
    unknown = (np.broadcast_to(np.nan, (layout.n_bits,) * k) for k in (2, 1))
    spreads = np.sqrt(fit.variances.clip(0) / heaviest)
    stderr = unknown if fit.errors == "none" else layout.split(spreads)
    return Network(
        model=layout.model(fit.theta),
        stderr=IsingErrors(*stderr),
        converged=not doubts,
        names=list(table.names),
        graph=edges,
        errors=fit.errors,
        l1=l1 or 0.0,
        l2=l2,
        categories=table.categories,
        seed=seed if fit.sampled else None,
    )


def _solver(
    table: CodeTable, layout: BlockLayout, method: str, exact: object
) -> Callable[[PottsProblem, int], Fit]:
    if method == "pseudolikelihood":
        return methods.by_pseudolikelihood
    entries = n_entries(table, len(layout.first))
    if check_exact(exact) and entries > MAX_ENTRIES:
        raise ValueError(
            f"exact sums are limited to {MAX_ENTRIES:,} terms, one for each unit and edge in each "
            f"state, and these have {entries:.3g}; leave exact=True out"
        )
    summed = entries <= SUMMED_ENTRIES if exact is None else exact
    return methods.by_summed_likelihood if summed else methods.by_sampled_likelihood


def _ridge(
    table: CodeTable, layout: BlockLayout, l1: float | None, l2: float, dtype: type
) -> tuple[np.ndarray, np.ndarray]:
    """Return each parameter's ridge, and the edges that would be infinite without a weak prior.

    So would the fields of a unit with a state that is never seen.
    """
    weak = weak_ridge(table)
    lacks_state = np.logical_or.reduceat(table.tallies == 0, table.coding.starts[:-1])
    unbounded = np.zeros(len(layout.first), bool)
    if not (l1 or l2):
        for edge, (i, j) in enumerate(zip(layout.first, layout.second, strict=True)):
            pairs = table.codes[i] * np.uint16(256) + table.codes[j]
            shown = np.unique(pairs[~(table.holes[i] | table.holes[j])])
            unbounded[edge] = len(shown) < layout.sizes[edge]
    for_edges = np.where(unbounded, weak, table.total * l2)
    return layout.fill(weak * lacks_state, for_edges, dtype), unbounded


def _describe(table: CodeTable, allowed: np.ndarray, varies: np.ndarray) -> list[str]:
    """Return the warnings about columns and pairs that get no edge."""
    notes = degenerate.describe_apart(table, allowed, varies)
    if len(units := np.flatnonzero(~varies)):
        columns = name_pairs(table, units, units)
        notes.insert(0, f"these columns are constant: {columns}. They get no edges")
    return notes


def _undetermined(problem: PottsProblem, fit: Fit) -> list[str]:
    if fit.errors == "none":
        return []
    # With two states, a weight of the 0/1 model is four times an entry of the block.
    loose = degenerate.undetermined(problem, 16 * fit.variances, fit.sampled)
    loose &= problem.ridge < weak_ridge(problem.table) / 2
    layout = problem.layout
    ends = np.unique(layout.coding.unit_of[np.stack([layout.i, layout.j])[:, loose]], axis=1)
    return degenerate.describe_undetermined(problem.table, *ends)
