"""The exact likelihood, its gradient and its information.

Z is the sum over the completions of a row with no cell given. So that row joins the incomplete
ones, with the count -N. Complete rows enter through their statistics alone.
"""

from functools import singledispatch

import numpy as np

from fastgibbs._learning.networks.index import BlockIndex, LayerIndex, PairIndex, ParameterIndex
from fastgibbs._learning.networks.rows import CountedRows
from fastgibbs._learning.networks.summed.bits import BitCompletions
from fastgibbs._learning.networks.summed.codes import CodeCompletions
from fastgibbs._learning.networks.summed.completions import Completions
from fastgibbs._learning.networks.summed.layers import LayerCompletions


@singledispatch
def _completions_for(index: ParameterIndex) -> type[Completions]:
    raise TypeError(f"the parameters of a {type(index).__name__} have no exact sums")


_completions_for.register(PairIndex, lambda _: BitCompletions)
_completions_for.register(LayerIndex, lambda _: LayerCompletions)
_completions_for.register(BlockIndex, lambda _: CodeCompletions)


class SummedLikelihood:
    """The log-likelihood of rows, in which a hidden unit is a column of missing cells."""

    def __init__(self, rows: CountedRows, index: ParameterIndex, threads: int | None) -> None:
        summed = _rows_to_sum(rows)
        self._counts = summed.counts
        self._completions = _completions_for(index)(index, summed, threads)
        self._statistics = index.statistics(rows.take(~rows.incomplete))

    def __call__(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the value and the gradient at (..., parameter) values."""
        logs, expected = self._completions.sums(theta.reshape(-1, theta.shape[-1]))
        of_incomplete = (logs * self._counts).sum(axis=1).reshape(theta.shape[:-1])
        of_complete = (theta * self._statistics).sum(axis=-1)
        gradient = expected.reshape(theta.shape) + self._statistics
        return of_incomplete + of_complete, gradient.astype(theta.dtype, copy=False)

    def information(self, theta: np.ndarray) -> np.ndarray:
        """Return the observed information: minus the Hessian."""
        return -self._completions.covariance(theta)


def log_weights(rows: CountedRows, index: ParameterIndex, theta: np.ndarray) -> np.ndarray:
    """Return each row's log-probability under one model, plus log Z."""
    return _completions_for(index)(index, rows, 1).sums(theta[None])[0][0]


def use_sums(exact: object, rows: CountedRows, index: ParameterIndex, affordable: float) -> bool:
    """Check the argument `exact`, and tell whether to sum: by default, up to `affordable` terms."""
    if not isinstance(exact, bool | np.bool_ | None):
        raise TypeError(f"exact must be True, False or None, got {exact!r}")
    completions = _completions_for(index)
    n_terms = completions.n_terms(index, _rows_to_sum(rows))
    if exact and n_terms > completions.max_terms:
        raise ValueError(
            f"exact sums are limited to {completions.max_terms:,} terms, "
            f"{completions.max_terms_means}, and these have {n_terms:.3g}; leave exact=True out"
        )
    return n_terms <= affordable if exact is None else bool(exact)


def _rows_to_sum(rows: CountedRows) -> CountedRows:
    incomplete = rows.take(rows.incomplete).distinct()
    return incomplete.followed_by(CountedRows.blank(rows.coding, -rows.total))
