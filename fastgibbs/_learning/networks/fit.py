"""Fitting a pairwise model to a table, with standard errors."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._checks import Seed, check_number, check_threads, resolve_seed
from fastgibbs._learning.networks import degenerate, methods
from fastgibbs._learning.networks.counting import unpacked
from fastgibbs._learning.networks.degenerate import WEAK_PRIOR
from fastgibbs._learning.networks.errors import own_coding
from fastgibbs._learning.networks.layout import check_graph, layout_of
from fastgibbs._learning.networks.network import BoltzmannErrors, IsingErrors, Network
from fastgibbs._learning.networks.potts import fit_potts, is_categorical, read_code_table
from fastgibbs._learning.networks.problem import Problem
from fastgibbs._learning.networks.selection import select
from fastgibbs._learning.networks.summed import SUMMED_UNITS, n_terms, use_exact
from fastgibbs._learning.networks.table import Table, informative, read_table
from fastgibbs._models import BoltzmannMachine, Ising
from fastgibbs._models.categories import ONE_HOT_ROWS, warn_if_one_hot
from fastgibbs._runs.progress import progress_bar

_CODES = (
    "for columns of codes 0, 1, 2, ... pass n_states; or drop that column, or apply a threshold"
)
_SUMMED_TERMS = 2**25


def fit_network(
    data: ArrayLike,
    *,
    method: str = "likelihood",
    graph: ArrayLike | str | None = None,
    l1: float | None = None,
    l2: float | None = None,
    row_weights: ArrayLike | None = None,
    n_states: int | Sequence[int] | np.ndarray | None = None,
    names: Sequence[str] | None = None,
    ebic_gamma: float = 1.0,
    exact: bool | None = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Network:
    """Fit a pairwise model to a table, and say how well the data determine each parameter.

    The fit runs to convergence. It maximizes the mean log-likelihood of the rows, or half their
    mean log-pseudolikelihood, less ``l1 * abs(w) + l2 * w**2 / 2`` for each coupling w.

    Parameters
    ----------
    data : array_like, sparse matrix or data frame, shape (n_rows, n_units)
        0 and 1 for a `BoltzmannMachine`, or -1 and +1 for an `Ising` model. Codes 0, 1, ... with
        `n_states`, or columns of text or categories, give a `Potts` model. NaN is a missing cell,
        which is summed or sampled out. There may be up to 2,048 columns.
    method : {"likelihood", "pseudolikelihood"}
        The likelihood is exact up to 22 binary units, or about 100,000 states of a Potts model, and
        sampled beyond. The pseudolikelihood needs no samples of the model, and is much quicker on
        large tables. For a protein family, it finds contacts; the likelihood gives new sequences.
    graph : array_like of bool, shape (n_units, n_units), or "select", optional
        The couplings allowed; by default all. "select" chooses a sparse graph by the extended BIC,
        and fits its edges without the L1 penalty. It takes binary units only.
    l1 : float, optional
        By default 0. Under "select" it acts on standardized couplings, only proposes the edges,
        and is by default chosen too.
    l2 : float, optional
        By default just enough to keep every estimate finite: that of a normal prior with spread 3
        on the weights of the 0/1 model. A Potts model's prior narrows as the model grows: `l2`
        times the total weight of the rows is ``c * (n_states - 1) * (neighbours of a unit)``, and
        at least 1/9, where c is 0.03 for the pseudolikelihood and 0.002 for the likelihood.
        If all weights are below 1, this total counts the largest as 1.
    row_weights : array_like, shape (n_rows,), optional
        How many observations each row stands for: a weight of 2 is the same row twice.
    n_states : int or sequence of int, optional
        The number of states, at most 256: one for all columns, or one for each. A state that no
        row shows gets about the probability of half a row, or less.
    names : sequence of str, optional
        The names of the columns; by default a data frame's own, or else their positions.
    ebic_gamma : float, default 1
        Under "select", an edge must lower the deviance by ``log(n_rows) + 2 * ebic_gamma *
        log(n_pairs)``. Lower values find weaker edges, and more false ones.
    exact : bool, optional
        Whether the likelihood is summed or sampled. Sums are possible up to 26 binary units, and
        for a Potts model while its states times its units and edges are at most 2**26.
    seed : int, SeedSequence or Generator, optional
    threads : int, optional
        A limit on the threads. It has no bearing on the result.
    progress : bool, optional
        Whether to show a bar; by default only for long work in a terminal or notebook.

    Returns
    -------
    Network
        ``model``, ``stderr``, ``converged``, ``names``, and the table ``edges()``.

    Warns
    -----
    UserWarning
        If a column is constant, or a pair of columns never shows one of its combinations. In a
        Potts model that is usual, and gets a warning only if there is no penalty.
    MixingWarning
        If the fit has not converged.

    Notes
    -----
    The sum of `row_weights` sets the errors, so scale survey weights to their effective sample
    size. Errors take no account of the bias of a penalty. A constant column gets no edges. Two
    columns that are identical, or never on together, have a coupling that only the penalty bounds.
    Two that no row has both of are held at 0.

    A sampled likelihood takes Newton steps from the pseudolikelihood's fit, until the parameters
    have settled to about an eighth of a standard error and the moments match within the data's
    noise. If the model has several phases it turns to tempering, which is much slower. A fit whose
    maximum lies at infinity has not converged. A pseudolikelihood fit need not have the data's
    moments.

    A Potts model's sampled likelihood takes many small steps with persistent Gibbs chains, and has
    no tempering. It has converged when its parameters have settled, and new chains from random
    states both forget their past and match the data's moments, less the penalty's pull.

    Errors are "fisher" for the likelihood and "sandwich" for the pseudolikelihood. Beyond 2,600
    parameters, or where the pseudolikelihood's rows times squared parameters pass 2e11, they are
    "conditional": each comes from the logistic regressions of its two units. Those assume that the
    model is right, are rough for a column with few ones, and are too small with many missing cells.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> ring = fg.Ising.lattice(6, coupling=0.5)
    >>> spins = fg.sample(ring, 1, n_chains=2000, burn_in=50, seed=0).states[:, 0]
    >>> net = fg.fit_network(spins, graph="select")
    >>> sorted((edge.first, edge.second) for edge in net.edges())
    [('0', '1'), ('0', '5'), ('1', '2'), ('2', '3'), ('3', '4'), ('4', '5')]
    >>> bool(abs(net.model.couplings[0, 1] - 0.5) < 4 * net.stderr.couplings[0, 1])
    True

    Categorical columns:

    >>> chain = fg.Potts.lattice(5, n_states=3, periodic=False)
    >>> codes = fg.sample(chain, 1, n_chains=2000, burn_in=50, seed=0).states[:, 0]
    >>> net = fg.fit_network(codes, n_states=3, method="pseudolikelihood")
    >>> net.model.coupling_scores()[0].argmax().item()
    1
    """
    if not isinstance(method, str) or method not in ("likelihood", "pseudolikelihood"):
        raise ValueError(f"method must be 'likelihood' or 'pseudolikelihood', got {method!r}")
    if method == "pseudolikelihood" and exact is not None:
        raise ValueError("exact is an option of method='likelihood' only")
    if isinstance(graph, str) and graph != "select":
        raise ValueError(f"graph must be a boolean matrix, 'select' or None, got {graph!r}")
    l1 = None if l1 is None else check_number(l1, "l1", 0.0)
    l2 = None if l2 is None else check_number(l2, "l2", 0.0)
    gamma = check_number(ebic_gamma, "ebic_gamma", 0.0)
    seed, threads, selecting = resolve_seed(seed), check_threads(threads), isinstance(graph, str)
    if is_categorical(data, n_states):
        codes = informative(read_code_table(data, n_states, row_weights, names))
        if codes.categories is None and not codes.incomplete.any():
            warn_if_one_hot(codes.codes.T, stacklevel=2)
        return fit_potts(codes, method, graph, l1, l2, exact, seed, threads, progress)
    table = informative(read_table(data, row_weights, names, _CODES))
    warn_if_one_hot(unpacked(table.on[:ONE_HOT_ROWS], table.n_units), stacklevel=2)
    allowed = check_graph(None if selecting else graph, (table.n_units, table.n_units))
    solve = _solver(table, method, exact)
    unit = 4 if table.spins else 1  # the weight of the 0/1 model for a coupling of 1
    if l2 is None:
        l2 = (unit / WEAK_PRIOR) ** 2 / max(table.total, len(table.counts))

    with progress_bar(0, "fit", "step", progress) as bar:
        layout = layout_of(allowed & degenerate.estimable(table))
        ridge = layout.is_edge * (table.total * l2 / unit**2)
        lasso = layout.is_edge * (0.0 if selecting else table.total * (l1 or 0.0) / unit)
        unbounded = degenerate.has_empty_cell(table, layout) & (ridge + lasso == 0)
        ridge[unbounded] = degenerate.weak_ridge(table)
        problem = Problem(table, layout, ridge, lasso, threads, bar.update)
        if selecting:
            chosen = select(problem, l1, gamma, seed)
            problem, fit, l1 = problem.keep(chosen.kept), chosen.fit, chosen.penalty
            if method == "likelihood":
                fit = solve(problem, fit.theta, seed)
        else:
            fit = solve(problem, problem.independent(), seed)

    layout = problem.layout
    active = layout.keep((fit.theta != 0) | (problem.lasso == 0))
    for message in degenerate.describe_empty_cells(table, allowed, active):
        warnings.warn(message, stacklevel=2)
    loose = degenerate.undetermined(problem, fit.variances * unit**2, fit.sampled)
    doubts = fit.doubts + degenerate.describe_undetermined(table, layout.i[loose], layout.j[loose])
    methods.warn_of(doubts, stacklevel=2)
    model, errors = (Ising, IsingErrors) if table.spins else (BoltzmannMachine, BoltzmannErrors)
    return Network(
        model=model(*layout.split(own_coding(layout, table.spins) @ fit.theta)),
        stderr=errors(*layout.split(np.sqrt(fit.variances))),
        converged=not doubts,
        names=list(table.names),
        graph=active.square(active.is_edge),
        errors=fit.errors,
        l1=l1 or 0.0,
        l2=l2,
        seed=seed if fit.sampled or (selecting and table.incomplete.any()) else None,
    )


def _solver(table: Table, method: str, exact: object) -> Any:
    if method == "pseudolikelihood":
        return methods.by_pseudolikelihood
    affordable = _SUMMED_TERMS if table.n_units <= SUMMED_UNITS else 0
    summed = use_exact(exact, n_terms(table), affordable)
    return methods.by_summed_likelihood if summed else methods.by_sampled_likelihood
