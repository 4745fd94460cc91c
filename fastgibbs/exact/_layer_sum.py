"""Sums over the smaller layer of an RBM, with the larger one summed out in closed form.

With x the smaller layer, the weight of x is ``exp(a'x) prod_j (1 + exp(f_j(x)))``, where f_j is
the field on unit j of the larger layer. Split x into inner and outer units, and
``exp(f_j)`` is a product of two tabulated factors. So a term takes a multiplication and an
addition in place of an exponential, and many terms share one logarithm. A categorical unit of the
larger layer has the sum of ``exp(f_j)`` over its states in place of ``1 + exp(f_j)``.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastgibbs._models import RBM, CategoricalRBM
from fastgibbs._models.units import Bits, Categories
from fastgibbs.exact._enumeration.quadratic import log_sum_exp, times
from fastgibbs.exact._limits import cheaper_layers

_BLOCK_ENTRIES = 2**18
_LOG_RANGE = 700.0  # exp(-700) and exp(700) are ordinary float64 numbers
# Each unit's scaled terms, the log of its scale, and what each bit's factors were multiplied by.
_Terms = tuple[np.ndarray, np.ndarray, np.ndarray]


class LayerSum:
    """The states of an RBM's smaller layer, at one inverse temperature."""

    def __init__(self, rbm: RBM | CategoricalRBM, beta: float) -> None:
        small, large, self._over_hidden = cheaper_layers(rbm)
        binary = rbm._over_bits
        self._allowed = rbm._coding.allowed[: binary.n_visible]
        weights = beta * binary.weights[self._allowed]
        biases = beta * binary.visible_bias[self._allowed], beta * binary.hidden_bias
        self._large_bias, self._small_bias = biases if self._over_hidden else biases[::-1]
        self._weights = weights if self._over_hidden else weights.T
        self._large = Bits(len(large)) if large.is_binary else Categories(large.widths)
        n_inner = small.n_leading(max(1, _BLOCK_ENTRIES // len(self._weights)))
        self._inner, self._outer = small[:n_inner], small[n_inner:]

    def _blocks(self, with_units: bool) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield an outer state, the log-weights of the inner ones, and a (bit, inner) table.

        If `with_units`, the table holds the probabilities that the larger layer's bits are on.
        """
        n_inner = self._inner.starts[-1]
        inner_logs = self._inner.sums(self._small_bias[:n_inner])
        inner_fields = self._inner.sums(self._weights[:, :n_inner])
        peak = inner_fields.max(axis=1)
        inner_fields -= peak[:, None]
        factors, table = np.exp(inner_fields), np.empty_like(inner_fields)
        # A scaled term lies between the least factor and the unit's number of states: this many
        # can be multiplied safely.
        run = int(_LOG_RANGE / (1 + np.log(self._large.sizes.max()) - inner_fields.min()))
        terms_of = self._binary_terms if self._large.is_binary else self._categorical_terms
        for index in range(self._outer.n_states):
            outer = self._outer.values(np.array(index))
            logs = inner_logs + (self._small_bias[n_inner:] * outer).sum()
            top = times(outer, self._weights[:, n_inner:].T) + self._large_bias + peak
            if run:
                terms, scale, on = terms_of(factors, top, table)
                logs += scale.sum()
                for start in range(0, len(terms), run):
                    logs += np.log(terms[start : start + run].prod(axis=0))
                if with_units:
                    np.divide(factors, self._large.spread(terms.T).T, out=table)
                    table *= on[:, None]
            else:  # weights so large that a single factor could underflow
                chances, log_terms = self._large.softmax(inner_fields.T + top)
                logs += log_terms.sum(axis=1)
                table = chances.T
            yield outer, logs, table

    def _binary_terms(self, factors: np.ndarray, top: np.ndarray, room: np.ndarray) -> _Terms:
        scale = np.maximum(top, 0)
        on = np.exp(top - scale)
        np.multiply(factors, on[:, None], out=room)
        room += np.exp(-scale)[:, None]
        return room, scale, on

    def _categorical_terms(self, factors: np.ndarray, top: np.ndarray, room: np.ndarray) -> _Terms:
        scale = np.maximum.reduceat(top, self._large.starts[:-1])
        on = np.exp(top - self._large.spread(scale))
        return sparse.csr_array((on, np.arange(len(on)), self._large.starts)) @ factors, scale, on

    def log_partition(self) -> float:
        """Return log Z."""
        sums = [log_sum_exp(logs) for _, logs, _ in self._blocks(with_units=False)]
        return float(log_sum_exp(np.array(sums)))

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return E[v h'], E[v] and E[h], with v as bits."""
        (n_large, n_small), n_inner = self._weights.shape, self._inner.starts[-1]
        inner = self._inner.values(np.arange(self._inner.n_states))
        # A constant unit ends each layer, so that one matrix holds means and total weight too.
        inner = np.column_stack([inner, np.ones(len(inner))])
        sums, scale = np.zeros((n_large + 1, n_small + 1)), -np.inf
        for outer, logs, table in self._blocks(with_units=True):
            if logs.max() > scale:
                sums *= np.exp(scale - logs.max())
                scale = logs.max()
            weighted = inner * np.exp(logs - scale)[:, None]
            block = np.vstack([table @ weighted, weighted.sum(axis=0)])
            sums[:, :n_inner] += block[:, :-1]
            sums[:, n_inner:] += np.outer(block[:, -1], np.append(outer, 1))
        found = (sums if self._over_hidden else sums.T) / sums[-1, -1]
        means = np.zeros((len(self._allowed) + 1, found.shape[1]))
        means[np.append(self._allowed, True)] = found
        return means[:-1, :-1], means[:-1, -1], means[-1, :-1]
