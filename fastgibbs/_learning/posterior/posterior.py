"""Learning as inference: draws from the posterior over a model's parameters."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._checks import (
    Seed,
    check_count,
    check_number,
    check_threads,
    derive_seed,
    resolve_seed,
)
from fastgibbs._learning.networks.layout import Layout, check_graph, layout_of
from fastgibbs._learning.networks.problem import LOOSE, Objective, Problem, maximize
from fastgibbs._learning.networks.summed import SummedLikelihood, n_terms, use_exact
from fastgibbs._learning.networks.summed_rbm import SummedRBM, rbm_terms
from fastgibbs._learning.networks.table import informative, read_table
from fastgibbs._learning.posterior.draws import Posterior
from fastgibbs._learning.posterior.hamiltonian import Hamiltonian
from fastgibbs._learning.posterior.langevin import Langevin
from fastgibbs._learning.posterior.prior import Prior
from fastgibbs._models.categories import has_categories
from fastgibbs._runs.interrupt import Interrupted
from fastgibbs._runs.progress import progress_bar
from fastgibbs._sampling.trace import MixingWarning

_AFFORDABLE = 2**22 - 1  # terms: 21 units
_MAX_PARAMETERS = 5200  # all pairs of 101 units
_MAX_AXES = 2**26  # numbers, over all chains
_MAX_DRAWN = 2**29  # numbers in the draws: 4 GB

_BINARY_ONLY = "posterior takes binary units only; fit_network fits categorical ones"


def posterior(
    data: ArrayLike,
    n_draws: int,
    *,
    n_hidden: int = 0,
    graph: ArrayLike | None = None,
    prior_scale: float = 1.0,
    n_chains: int = 4,
    burn_in: int = 300,
    row_weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    exact: bool | None = None,
    sampler: Any = None,
    inner_sweeps: int | None = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Draw the parameters of a Boltzmann machine or an RBM from their posterior.

    Where the partition function is cheap, up to 21 units or for an RBM with a small layer,
    Hamiltonian Monte Carlo samples the true posterior. Otherwise auxiliary data sets stand in for
    it, and the result says that it is approximate. Hidden units and missing cells are summed or
    sampled out.

    Parameters
    ----------
    data : array_like, sparse matrix or data frame, shape (n_rows, n_visible)
        0 and 1, or -1 for 0. NaN is a missing cell.
    n_draws : int
        The draws of each chain.
    n_hidden : int, default 0
        The hidden units of an RBM. With 0, the model couples the columns directly.
    graph : array_like of bool, optional
        The weights allowed, shaped like one draw of them; by default all. There may be up to 5,200
        parameters.
    prior_scale : float, default 1
        The spread of the independent normal priors on all weights and biases of the 0/1 model.
    n_chains : int, default 4
    burn_in : int, default 300
        The draws that tune each chain, and are dropped.
    row_weights : array_like, shape (n_rows,), optional
        How many observations each row stands for.
    names : sequence of str, optional
        The names of the columns; by default a data frame's own, or else their positions.
    exact : bool, optional
        Whether to sum the partition function, which is possible up to 26 units.
    sampler : optional
        What draws the auxiliary data, such as ``Tempering()``; by default Gibbs sampling.
    inner_sweeps : int, optional
        The sweeps that draw each auxiliary data set. By default, as many as it takes the inner
        chains to forget their start, which is checked in either case.
    seed : int, SeedSequence or Generator, optional
    threads : int, optional
        A limit on the threads. It has no bearing on the result.
    progress : bool, optional
        Whether to show a bar; by default only for long work in a terminal or notebook.

    Returns
    -------
    Posterior
        ``weights``, ``bias``, ``converged``, ``approximate``, ``summary()``, ``edges()``,
        ``log_predictive(data)`` and ``to_arviz()``.

    Warns
    -----
    MixingWarning
        If the chains have not converged, or the inner chains were too short.

    Raises
    ------
    Interrupted
        On Ctrl-C after the first draw, with the draws so far.

    Notes
    -----
    A run has not converged if an R-hat is above 1.05, an ESS is below 100, or many trajectories
    diverge. Each chain of an RBM starts at a mode of its own, so modes that truly differ give a
    warning.

    The approximate sampler is Langevin dynamics without an accept-reject test, and checks itself
    twice. Every 100 draws, probes from several starts must forget them within `inner_sweeps`; if
    256 sweeps are not enough, pass ``sampler=Tempering()``. And position and gradient must have the
    covariance -1 along every axis, which fails if the steps are too long.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> draws = fg.posterior([[0, 0, 1], [1, 1, 0], [1, 1, 1], [0, 0, 0]] * 10, 200, seed=0)
    >>> draws.weights.shape, draws.converged
    ((4, 200, 3, 3), True)
    >>> bool((draws.weights[..., 0, 1] > 0).mean() > 0.99)
    True
    """
    n_draws, n_chains = check_count(n_draws, "n_draws"), check_count(n_chains, "n_chains", 1, 1024)
    n_hidden, burn_in = (
        check_count(n_hidden, "n_hidden", 0, 2048),
        check_count(burn_in, "burn_in", 0),
    )
    prior_scale = check_number(prior_scale, "prior_scale")
    if not 1e-6 <= prior_scale <= 1e3:
        raise ValueError(f"prior_scale must be between 1e-6 and 1000, got {prior_scale:g}")
    inner_sweeps = None if inner_sweeps is None else check_count(inner_sweeps, "inner_sweeps")
    seed, threads = resolve_seed(seed), check_threads(threads)
    if has_categories(data):
        raise ValueError(f"data has columns of text or categories; drop them, since {_BINARY_ONLY}")
    remedy = f"drop that column, or apply a threshold, since {_BINARY_ONLY}"
    table = informative(read_table(data, row_weights, names, remedy))
    layout = _layout(graph, table.n_units, n_hidden)
    summed = use_exact(
        exact, rbm_terms(table, n_hidden) if n_hidden else n_terms(table), _AFFORDABLE
    )
    if summed and (sampler is not None or inner_sweeps is not None):
        raise ValueError("this posterior needs no inner chains; to use them, pass exact=False")
    _check_size(layout, n_chains if summed or n_hidden else 1, n_chains * max(n_draws, burn_in))

    theta = np.empty((n_chains, n_draws, layout.size))
    with progress_bar(burn_in + n_draws, "posterior", "draw", progress) as bar:
        ridge, lasso = np.full(layout.size, prior_scale**-2), np.zeros(layout.size)
        problem = Problem(table.with_hidden(n_hidden), layout, ridge, lasso, threads, lambda: None)
        # Hidden units need unequal weights to start from, and may lead each chain to its own mode.
        rng = np.random.default_rng(derive_seed(seed, "starts"))
        noise = rng.normal(0, min(0.3, prior_scale), (n_chains, layout.size))
        starts = problem.independent() + (noise if n_hidden else 0 * noise[:1])
        prior = Prior(layout, table.n_units, prior_scale, n_chains)
        chains: Hamiltonian | Langevin
        if summed:
            likelihood: Objective = (
                SummedRBM(table, layout) if n_hidden else SummedLikelihood(table, layout, threads)
            )
            modes = np.array([maximize(problem, likelihood, x, LOOSE / 10)[0] for x in starts])
            chains = Hamiltonian(likelihood, prior, modes, seed)
        else:
            chains = Langevin(problem, prior, starts, sampler, inner_sweeps, seed)

        def result(n_done: int, doubts: list[str]) -> Posterior:
            return Posterior(
                theta[:, :n_done], layout, doubts, names=list(table.names),
                approximate=chains.approximate, inner_sweeps=chains.inner_sweeps, seed=seed,
            )  # fmt: skip

        chains.burn_in(burn_in, bar.update)
        for draw in range(n_draws):
            try:
                theta[:, draw] = chains.draw(bar.update)
            except KeyboardInterrupt:
                if draw:
                    raise Interrupted(result(draw, ["the run was interrupted"])) from None
                raise
        draws = result(n_draws, chains.doubts())
    if not draws.converged:
        warnings.warn(
            f"the posterior has not converged: {'; '.join(draws._doubts)}. "
            "More draws, a longer burn_in or a smaller prior_scale may help",
            MixingWarning,
            stacklevel=2,
        )
    return draws


def _layout(graph: Any, n_visible: int, n_hidden: int) -> Layout:
    if not n_hidden:
        return layout_of(check_graph(graph, (n_visible, n_visible)))
    allowed = check_graph(graph, (n_visible, n_hidden), symmetric=False)
    return layout_of(np.pad(allowed, ((0, n_hidden), (n_visible, 0))))


def _check_size(layout: Layout, n_sets_of_axes: int, n_draws: int) -> None:
    limit = min(_MAX_PARAMETERS, int((_MAX_AXES / n_sets_of_axes) ** 0.5))
    if layout.size > limit:
        raise ValueError(
            f"this model has {layout.size:,} parameters, and the limit is {limit:,}; "
            "pass a sparser graph, or use fit_network"
        )
    if n_draws * layout.size > _MAX_DRAWN:
        raise ValueError(
            f"the draws would take {8 * n_draws * layout.size:,} bytes, and the limit is "
            f"{8 * _MAX_DRAWN:,}; ask for fewer"
        )
