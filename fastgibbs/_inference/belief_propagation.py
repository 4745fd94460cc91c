"""Loopy belief propagation."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fastgibbs._checks import check_beta, check_memory, check_number
from fastgibbs._inference.cases import Iteration, check_cases
from fastgibbs._inference.messages.binary import Spins
from fastgibbs._inference.messages.categorical import States
from fastgibbs._models import Marginals, Model, check_model
from fastgibbs._runs.progress import progress_bar

_BLOCK_MESSAGES = 2**21  # of the rows that run together
_KEPT_PAIRS = 2**26


@dataclass(frozen=True, eq=False, kw_only=True)
class Beliefs(Marginals):
    """The result of `belief_propagation`.

    Attributes
    ----------
    pair_marginals : ndarray or sparse matrix
        The probability that both units of a pair are on, laid out like the model's weights or
        couplings; for categorical units, that of each pair of states. For several rows it is a
        list, or None if that would pass 2**26 numbers.
    """

    pair_marginals: Any = field(repr=False)


def belief_propagation(
    model: Model,
    *,
    beta: float = 1.0,
    init: Any = None,
    clamp: Any = None,
    damping: float = 0.5,
    tolerance: float = 1e-10,
    max_sweeps: int = 2000,
    threads: int | None = None,
    progress: bool | None = None,
) -> Beliefs:
    """Find marginals and the Bethe estimate of log Z by passing messages. On a tree both are exact.

    With loops the estimate is no bound, and there may be several fixed points. The messages start
    out uniform, or as if the units had the means of `init` where nothing is clamped.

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
    damping : float, default 0.5
        The share of an old message that is kept in the new one. Trees need none, and get none.
    tolerance : float
        It has converged when no message, as log-odds m, would move by more times ``1 + |m|``.
    max_sweeps : int
    threads : int, optional
        A limit on the threads that share out the rows. It has no bearing on the result.
    progress : bool, optional

    Returns
    -------
    Beliefs
        ``marginals``, ``pair_marginals``, ``log_z`` and ``converged``.

    Warns
    -----
    MixingWarning
        If it has not converged. The figures then mean little.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> chain = fg.Ising.lattice(5, field=0.1, periodic=False)
    >>> round(fg.belief_propagation(chain).log_z - fg.exact.log_partition(chain), 9) + 0
    0.0
    """
    model, beta = check_model(model), check_beta(beta)
    cases, iteration = check_cases(model, init, clamp), Iteration(tolerance, max_sweeps, threads)
    if check_number(damping, "damping", 0.0) >= 1:
        raise ValueError(f"damping must be below 1, got {damping:g}")
    check_memory(100 * model._n_terms, "the messages", "use mean_field, which needs none")
    form = Spins(model, beta) if model._coding.is_binary else States(model, beta)
    n_rows, pairs = len(cases.start), []
    on, log_z, converged = np.empty_like(cases.start), np.empty(n_rows), np.empty(n_rows, bool)
    keeps_pairs = n_rows == 1 or n_rows * model._n_terms <= _KEPT_PAIRS
    at_once = max(2, _BLOCK_MESSAGES // form.row_size)
    with progress_bar(n_rows, "belief propagation", "row", progress) as bar:
        for first in range(0, n_rows, at_once):
            rows = slice(first, first + at_once)
            own, messages = form.begin(cases.start[rows], cases.held[rows])
            kept = 0.0 if form.network.is_strict else float(damping)
            sweep = partial(form.kernel, form.network, kept, messages, own)
            converged[rows] = iteration.run(sweep, len(own), form.sweep_ns)
            for row, state in enumerate(zip(own, messages, strict=True), first):
                on[row], both, log_z[row] = form.beliefs(*state)
                pairs += [form.laid_out(on[row], both)] if keeps_pairs else []
            bar.update(len(own))
    iteration.warn(converged, "belief propagation", "raise damping or max_sweeps, or use sample")
    results = cases.shaped(marginals=on, log_z=log_z, converged=converged)
    return Beliefs(**results, pair_marginals=(pairs or None) if cases.is_batch else pairs[0])
