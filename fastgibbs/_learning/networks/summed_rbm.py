"""The exact likelihood of a small RBM, whose layout has the visible units first.

Given a complete row, the hidden units are independent. An incomplete row is summed over the hidden
states, given each of which its missing cells are independent. Z is summed over the smaller layer.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._learning.networks.counting import distinct, unpacked
from fastgibbs._learning.networks.layout import Layout
from fastgibbs._learning.networks.table import Table
from fastgibbs.exact._enumeration.quadratic import log_sum_exp, states_of

_TERM_NS = 20  # NumPy's time for an exponential and a logarithm, as a number of pairwise terms


class Layers(NamedTuple):
    """The parameters of several RBMs, or the gradients in them."""

    weights: np.ndarray  # (model, visible, hidden)
    visible: np.ndarray  # (model, 1, visible)
    hidden: np.ndarray  # (model, 1, hidden)

    def transposed(self) -> "Layers":
        return Layers(self.weights.mT, self.hidden, self.visible)


def layers_of(layout: Layout, n_visible: int, theta: np.ndarray) -> Layers:
    """Sort (model, parameter) values."""
    n, i, j = layout
    weights = np.zeros((len(theta), n_visible, n - n_visible))
    weights[:, i[n:], j[n:] - n_visible] = theta[:, n:]
    return Layers(weights, theta[:, None, :n_visible], theta[:, None, n_visible:n])


def rbm_terms(table: Table, n_hidden: int) -> float:
    """Return the work of the likelihood, in the units of `summed.n_terms`."""
    rows = distinct(np.hstack([table.on, table.missing]), table.counts)[0]
    n_incomplete, n = int(table.incomplete[rows].sum()), table.n_units
    terms = len(rows) * n_hidden + 2.0 ** min(n, n_hidden, 500) * max(n, n_hidden)
    if n_incomplete:
        terms += 2.0 ** min(n_hidden, 500) * (n_incomplete + n)
    return _TERM_NS * terms


def _softplus(fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log(1 + exp(field)), and its slope."""
    value = np.maximum(fields, 0) + np.log1p(np.exp(-np.abs(fields)))
    return value, np.exp(fields - value)


def _states(n_units: int) -> np.ndarray:
    return states_of(np.arange(1 << n_units), n_units, 0)


def complete_sums(rbm: Layers, rows: np.ndarray, counts: Any) -> tuple[np.ndarray, Layers]:
    """Return each row's log total weight, and the gradient of their counted sum.

    Without `counts`, it is the gradient of the log of the rows' total weight.
    """
    terms, hidden = _softplus(rows @ rbm.weights + rbm.hidden)
    logs = (rbm.visible @ rows.T)[:, 0] + terms.sum(axis=2)
    if counts is None:
        counts = np.exp(logs - log_sum_exp(logs)[:, None])
    shares = np.broadcast_to(counts, logs.shape)[:, None]
    return logs, Layers(rows.T @ (hidden * shares.mT), shares @ rows, shares @ hidden)


def incomplete_sums(
    rbm: Layers, on: np.ndarray, missing: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, Layers]:
    """Like `complete_sums`, for rows with missing cells."""
    states = _states(rbm.hidden.shape[2])
    fields = states @ rbm.weights.mT + rbm.visible  # (model, state, visible)
    terms, visible = _softplus(fields)
    joint = on @ fields.mT + missing @ terms.mT + rbm.hidden @ states.T  # (model, row, state)
    logs = log_sum_exp(joint)
    mass = (np.exp(joint - logs[..., None]) * counts[:, None]).mT
    slopes = mass @ on + (mass @ missing) * visible
    return logs, Layers(slopes.mT @ states, slopes.sum(1)[:, None], mass.sum(2)[:, None] @ states)


def log_partition(rbm: Layers) -> tuple[np.ndarray, Layers]:
    """Return log Z, and its gradient."""
    _, n_visible, n_hidden = rbm.weights.shape
    if n_hidden < n_visible:
        log_z, gradient = log_partition(rbm.transposed())
        return log_z, gradient.transposed()
    logs, gradient = complete_sums(rbm, _states(n_visible), None)
    return log_sum_exp(logs), gradient


class SummedRBM:
    """The objective. Parameters may have leading axes."""

    def __init__(self, table: Table, layout: Layout) -> None:
        rows, counts = distinct(np.hstack([table.on, table.missing]), table.counts)
        on, missing = (unpacked(x[rows], table.n_units) * 1.0 for x in (table.on, table.missing))
        rest = table.incomplete[rows]
        self._whole, self._rest = (
            (on[~rest], counts[~rest]),
            (on[rest], missing[rest], counts[rest]),
        )
        self._table, self._layout = table, layout

    def __call__(self, theta: np.ndarray) -> tuple[Any, np.ndarray]:
        (n, i, j), n_visible = self._layout, self._table.n_units
        rbm = layers_of(self._layout, n_visible, theta.reshape(-1, len(i)))
        log_z, expected = log_partition(rbm)
        logs, seen = complete_sums(rbm, *self._whole)
        value = logs @ self._whole[-1] - self._table.total * log_z
        slopes = [a - self._table.total * b for a, b in zip(seen, expected, strict=True)]
        if len(self._rest[-1]):
            logs, seen = incomplete_sums(rbm, *self._rest)
            value += logs @ self._rest[-1]
            slopes = [a + b for a, b in zip(slopes, seen, strict=True)]
        gradient = np.hstack(
            [slopes[1][:, 0], slopes[2][:, 0], slopes[0][:, i[n:], j[n:] - n_visible]]
        )
        return value.reshape(theta.shape[:-1]), gradient.reshape(theta.shape)
