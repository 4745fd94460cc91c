"""Learning as inference: draws from the posterior over a model's parameters."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._chains.contracts import Sampler
from fastgibbs._checks import (
    Seed,
    check_count,
    check_memory,
    check_number,
    check_threads,
    derive_seed,
    resolve_seed,
)
from fastgibbs._data.table import Data
from fastgibbs._diagnostics import MixingWarning
from fastgibbs._learning.networks.binary import BinaryProblem
from fastgibbs._learning.networks.index import LayerIndex, PairIndex, check_graph
from fastgibbs._learning.networks.optimizer import LOOSE, maximize
from fastgibbs._learning.networks.rows import CountedRows, names_or_positions, network_table
from fastgibbs._learning.networks.summed import SummedLikelihood, use_sums
from fastgibbs._learning.posterior.draws import Posterior
from fastgibbs._learning.posterior.hamiltonian import Hamiltonian
from fastgibbs._learning.posterior.langevin import Langevin
from fastgibbs._learning.posterior.prior import Prior
from fastgibbs._models.units.binary import BinaryUnits
from fastgibbs._runs.loop import RunLoop

_AFFORDABLE = 2**22 - 1  # terms: 21 units
_MAX_PARAMETERS = 5200  # all pairs of 101 units
_MAX_AXES = 2**26  # numbers, over all chains
_MAX_DRAWN = 2**29  # numbers in the draws: 4 GB


def posterior(
    data: Data,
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
    sampler: Sampler | None = None,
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
    data : array_like, sparse matrix, data frame or Table, shape (n_rows, n_visible)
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
        The names of the columns; by default the data's own, or else their positions.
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
    n_draws = check_count(n_draws, "n_draws")
    n_chains = check_count(n_chains, "n_chains", 1, 1024)
    n_hidden = check_count(n_hidden, "n_hidden", 0, 2048)
    burn_in = check_count(burn_in, "burn_in", 0)
    prior_scale = check_number(prior_scale, "prior_scale")
    if not 1e-6 <= prior_scale <= 1e3:
        raise ValueError(f"prior_scale must be between 1e-6 and 1000, got {prior_scale:g}")
    inner_sweeps = None if inner_sweeps is None else check_count(inner_sweeps, "inner_sweeps")
    seed = resolve_seed(seed)
    threads = check_threads(threads)
    table = network_table(data, names)
    if not isinstance(table._coding, BinaryUnits):
        raise ValueError(
            "data has columns of text or categories; drop them, since posterior takes binary units "
            "only; fit_network fits categorical ones"
        )
    rows = CountedRows.of(table, row_weights).informative().with_hidden(n_hidden)
    index = _index(graph, table.shape[1], n_hidden)
    summed = use_sums(exact, rows, index, _AFFORDABLE)
    if summed and (sampler is not None or inner_sweeps is not None):
        raise ValueError("this posterior needs no inner chains; to use them, pass exact=False")
    _check_size(index, n_chains if summed or n_hidden else 1, n_chains * max(n_draws, burn_in))

    ridge = np.full(index.size, prior_scale**-2)
    problem = BinaryProblem(rows, index, ridge, np.zeros(index.size), threads)
    prior = Prior(index, prior_scale, n_chains)
    starts = _starts(problem, prior, seed)
    theta = np.empty((n_chains, n_draws, index.size))
    n_done = 0
    chains: Hamiltonian | Langevin

    def result(doubts: list[str]) -> Posterior:
        return Posterior(
            theta[:, :n_done],
            index,
            table._columns,
            doubts,
            names=names_or_positions(table),
            approximate=chains.approximate,
            inner_sweeps=chains.inner_sweeps,
            seed=seed,
            _weight_per_coupling=(1 - table._coding.low) ** 2,
        )

    def so_far() -> Posterior | None:
        return result(["the run was interrupted"]) if n_done else None

    # The draws that are counted are whole, so Ctrl-C need not wait for the end of a move.
    loop = RunLoop("posterior", "draw", burn_in + n_draws, progress=progress, partial=so_far)
    with loop, loop.interruptible():
        if summed:
            likelihood = SummedLikelihood(rows, index, threads)
            modes = np.array([maximize(problem, likelihood, x, LOOSE / 10)[0] for x in starts])
            chains = Hamiltonian(likelihood, prior, modes, seed)
        else:
            chains = Langevin(problem, prior, starts, sampler, inner_sweeps, seed)
        chains.burn_in(burn_in, loop.advance)
        while n_done < n_draws:
            theta[:, n_done] = chains.draw(loop.advance)
            n_done += 1
        draws = result(chains.doubts())
    if not draws.converged:
        warnings.warn(
            f"the posterior has not converged: {'; '.join(draws._doubts)}. "
            "More draws, a longer burn_in or a smaller prior_scale may help",
            MixingWarning,
            stacklevel=2,
        )
    return draws


def _index(graph: ArrayLike | None, n_visible: int, n_hidden: int) -> PairIndex:
    if n_hidden:
        return LayerIndex(check_graph(graph, (n_visible, n_hidden), symmetric=False))
    return PairIndex.of(check_graph(graph, (n_visible, n_visible)))


def _starts(problem: BinaryProblem, prior: Prior, seed: int) -> np.ndarray:
    """Return the points from which modes are sought: one for all chains, or one for each."""
    if not problem.index.n_hidden:
        return problem.independent()[None]
    # Hidden units need unequal weights to start from, and may lead each chain to its own mode.
    rng = np.random.default_rng(derive_seed(seed, "starts"))
    noise = rng.normal(0, min(0.3, prior.scale), (prior.n_chains, problem.index.size))
    return problem.independent() + noise


def _check_size(index: PairIndex, n_sets_of_axes: int, n_draws: int) -> None:
    limit = min(_MAX_PARAMETERS, int((_MAX_AXES / n_sets_of_axes) ** 0.5))
    if index.size > limit:
        raise ValueError(
            f"this model has {index.size:,} parameters, and the limit is {limit:,}; "
            "pass a sparser graph, or use fit_network"
        )
    if n_draws * index.size > _MAX_DRAWN:
        raise ValueError(
            f"the draws would take {8 * n_draws * index.size:,} bytes, and the limit is "
            f"{8 * _MAX_DRAWN:,}; ask for fewer"
        )
    n_bytes = 8 * (n_draws * index.size + (2 * n_sets_of_axes + 2) * index.size**2)
    check_memory(
        n_bytes, f"a posterior of {index.size:,} parameters", "ask for fewer draws or columns"
    )
