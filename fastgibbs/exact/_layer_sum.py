"""Sums over the smaller layer of an RBM, with the larger one summed out in closed form.

With x the smaller layer, the weight of x is ``exp(a'x) prod_j (1 + exp(f_j(x)))``, where f_j is
the field on unit j of the larger layer. Split x into inner and outer units, and
``exp(f_j)`` is a product of two tabulated factors. So a term takes a multiplication and an
addition in place of an exponential, and many terms share one logarithm.
"""

from collections.abc import Iterator

import numpy as np

from fastgibbs._enumeration.quadratic import log_sum_exp, state_sums, states_of, times
from fastgibbs._models import RBM

_BLOCK_ENTRIES = 2**18
_LOG_RANGE = 700.0  # exp(-700) and exp(700) are ordinary float64 numbers


class LayerSum:
    """The states of an RBM's smaller layer, at one inverse temperature."""

    def __init__(self, rbm: RBM, beta: float) -> None:
        self._over_hidden = rbm.n_hidden <= rbm.n_visible
        biases = beta * rbm.visible_bias, beta * rbm.hidden_bias
        self._large_bias, self._small_bias = biases if self._over_hidden else biases[::-1]
        self._weights = beta * (rbm.weights if self._over_hidden else rbm.weights.T)
        n_large, n_small = self._weights.shape
        self._n_inner = min(n_small, max(0, (_BLOCK_ENTRIES // n_large).bit_length() - 1))

    def _blocks(self, with_units: bool) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield an outer state, the log-weights of the inner ones, and a (unit, inner) table.

        If `with_units`, the table holds the probabilities that the larger layer's units are on.
        """
        from scipy.special import expit

        n_inner, n_outer = self._n_inner, len(self._small_bias) - self._n_inner
        inner_logs = state_sums(self._small_bias[:n_inner], 0)
        inner_fields = state_sums(self._weights[:, :n_inner], 0)
        peak = inner_fields.max(axis=1)
        inner_fields -= peak[:, None]
        factors, table = np.exp(inner_fields), np.empty_like(inner_fields)
        # A scaled term lies between the least factor and 2: this many can be multiplied safely.
        run = int(_LOG_RANGE / (1 - inner_fields.min()))
        for index in range(1 << n_outer):
            outer = states_of(np.array(index), n_outer, 0)
            logs = inner_logs + (self._small_bias[n_inner:] * outer).sum()
            top = times(outer, self._weights[:, n_inner:].T) + self._large_bias + peak
            if run:
                scale = np.maximum(top, 0)
                on, off = np.exp(top - scale)[:, None], np.exp(-scale)[:, None]
                np.multiply(factors, on, out=table)
                table += off
                logs += scale.sum()
                for start in range(0, len(table), run):
                    logs += np.log(table[start : start + run].prod(axis=0))
                if with_units:
                    np.divide(factors, table, out=table)
                    table *= on
            else:  # weights so large that a single factor could underflow
                fields = inner_fields + top[:, None]
                logs += np.logaddexp(0, fields).sum(axis=0)
                expit(fields, out=table)
            yield outer, logs, table

    def log_partition(self) -> float:
        """Return log Z."""
        sums = [log_sum_exp(logs) for _, logs, _ in self._blocks(with_units=False)]
        return float(log_sum_exp(np.array(sums)))

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return E[v h'], E[v] and E[h]."""
        n_large, n_small = self._weights.shape
        inner = states_of(np.arange(1 << self._n_inner), self._n_inner, 0)
        # A constant unit ends each layer, so that one matrix holds means and total weight too.
        inner = np.column_stack([inner, np.ones(len(inner))])
        sums, scale = np.zeros((n_large + 1, n_small + 1)), -np.inf
        for outer, logs, table in self._blocks(with_units=True):
            if logs.max() > scale:
                sums *= np.exp(scale - logs.max())
                scale = logs.max()
            weighted = inner * np.exp(logs - scale)[:, None]
            block = np.vstack([table @ weighted, weighted.sum(axis=0)])
            sums[:, : self._n_inner] += block[:, :-1]
            sums[:, self._n_inner :] += np.outer(block[:, -1], np.append(outer, 1))
        means = (sums if self._over_hidden else sums.T) / sums[-1, -1]
        return means[:-1, :-1], means[:-1, -1], means[-1, :-1]
