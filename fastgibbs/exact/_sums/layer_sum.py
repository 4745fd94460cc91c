"""Sums over the smaller layer of an RBM, with the larger one summed out in closed form.

With x the smaller layer, the weight of x is ``exp(a'x) prod_j (1 + exp(f_j(x)))``, where f_j is
the field on unit j of the larger layer. Split x into inner and outer units, and
``exp(f_j)`` is a product of two tabulated factors. So a term takes a multiplication and an
addition in place of an exponential, and many terms share one logarithm. A categorical unit of the
larger layer has the sum of ``exp(f_j)`` over its states in place of ``1 + exp(f_j)``.
"""

import math
from collections.abc import Iterator
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastgibbs._models import Bits, Categories, Coding, TwoLayerModel
from fastgibbs.exact._enumeration.digits import Digits
from fastgibbs.exact._enumeration.quadratic import log_sum_exp, times

MAX_SMALLER_LAYER = 26
MAX_TERMS = 2**35
_BLOCK_ENTRIES = 2**18
_LOG_RANGE = 700.0  # exp(-700) and exp(700) are ordinary float64 numbers
# Each unit's scaled terms, the log of its scale, and what each bit's factors were multiplied by.
_Terms = tuple[np.ndarray, np.ndarray, np.ndarray]


class Split(NamedTuple):
    """The layers of an RBM: one whose states are listed, and one that is summed in closed form."""

    listed: Digits
    summed: Digits
    lists_hidden: bool

    @property
    def cost(self) -> float:
        """The number of terms, or infinity if it is past the limits."""
        if self.listed.log2_states > MAX_SMALLER_LAYER:
            return math.inf
        n_terms = self.listed.n_states * float(self.summed.widths.sum())
        return n_terms if n_terms <= MAX_TERMS else math.inf


def cheaper_split(rbm: TwoLayerModel) -> Split:
    """Return the quicker of the two ways to sum over an RBM's states."""
    digits = Digits.of(rbm._coding)
    visible = digits[: rbm._n_visible]
    hidden = digits[rbm._n_visible :]
    ways = Split(hidden, visible, lists_hidden=True), Split(visible, hidden, lists_hidden=False)
    return min(ways, key=lambda way: (way.cost, way.listed.log2_states))


class _SummedBits:
    """A summed layer of binary units."""

    def __init__(self, digits: Digits) -> None:
        self.coding = Bits(len(digits))

    def terms(self, factors: np.ndarray, top: np.ndarray, room: np.ndarray) -> _Terms:
        scale = np.maximum(top, 0)
        on = np.exp(top - scale)
        np.multiply(factors, on[:, None], out=room)
        room += np.exp(-scale)[:, None]
        return room, scale, on


class _SummedCategories:
    """A summed layer of categorical units, without their forbidden states."""

    def __init__(self, digits: Digits) -> None:
        self.coding = Categories(digits.widths)

    def terms(self, factors: np.ndarray, top: np.ndarray, room: np.ndarray) -> _Terms:
        starts = self.coding.starts
        scale = np.maximum.reduceat(top, starts[:-1])
        on = np.exp(top - self.coding.spread(scale))
        return sparse.csr_array((on, np.arange(len(on)), starts)) @ factors, scale, on


@singledispatch
def _summed_visible(coding: Coding, digits: Digits) -> _SummedBits | _SummedCategories:
    return _SummedBits(digits)


@_summed_visible.register
def _summed_codes(coding: Categories, digits: Digits) -> _SummedCategories:
    return _SummedCategories(digits)


class LayerSum:
    """The states of an RBM's smaller layer, at one inverse temperature."""

    def __init__(self, rbm: TwoLayerModel, beta: float) -> None:
        small, large, self._over_hidden = cheaper_split(rbm)
        over_bits = rbm._over_bits
        self._allowed = rbm._coding.allowed[: over_bits.n_visible]
        weights = beta * over_bits.weights[self._allowed]
        visible_bias = beta * over_bits.visible_bias[self._allowed]
        hidden_bias = beta * over_bits.hidden_bias
        if self._over_hidden:
            self._large = _summed_visible(rbm._coding, large)
            self._weights = weights
            self._large_bias = visible_bias
            self._small_bias = hidden_bias
        else:
            self._large = _SummedBits(large)
            self._weights = weights.T
            self._large_bias = hidden_bias
            self._small_bias = visible_bias
        n_inner = small.n_leading(max(1, _BLOCK_ENTRIES // len(self._weights)))
        self._inner = small[:n_inner]
        self._outer = small[n_inner:]

    def _blocks(self, with_units: bool) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield an outer state, the log-weights of the inner ones, and a (bit, inner) table.

        If `with_units`, the table holds the probabilities that the larger layer's bits are on.
        """
        large = self._large.coding
        n_inner = self._inner.starts[-1]
        inner_logs = self._inner.sums(self._small_bias[:n_inner])
        inner_fields = self._inner.sums(self._weights[:, :n_inner])
        peak = inner_fields.max(axis=1)
        inner_fields -= peak[:, None]
        factors = np.exp(inner_fields)
        table = np.empty_like(inner_fields)
        # A scaled term lies between the least factor and the unit's number of states: this many
        # can be multiplied safely.
        run = int(_LOG_RANGE / (1 + np.log(large.sizes.max()) - inner_fields.min()))
        for index in range(self._outer.n_states):
            outer = self._outer.values(np.array(index))
            logs = inner_logs + (self._small_bias[n_inner:] * outer).sum()
            top = times(outer, self._weights[:, n_inner:].T) + self._large_bias + peak
            if run:
                terms, scale, on = self._large.terms(factors, top, table)
                logs += scale.sum()
                for start in range(0, len(terms), run):
                    logs += np.log(terms[start : start + run].prod(axis=0))
                if with_units:
                    np.divide(factors, large.spread(terms.T).T, out=table)
                    table *= on[:, None]
            else:  # weights so large that a single factor could underflow
                chances, log_terms = large.softmax(inner_fields.T + top)
                logs += log_terms.sum(axis=1)
                table = chances.T
            yield outer, logs, table

    def log_partition(self) -> float:
        """Return log Z."""
        sums = [log_sum_exp(logs) for _, logs, _ in self._blocks(with_units=False)]
        return float(log_sum_exp(np.array(sums)))

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return E[v h'], E[v] and E[h], with v as bits."""
        n_large, n_small = self._weights.shape
        n_inner = self._inner.starts[-1]
        inner = self._inner.values(np.arange(self._inner.n_states))
        # A constant unit ends each layer, so that one matrix holds means and total weight too.
        inner = np.column_stack([inner, np.ones(len(inner))])
        sums = np.zeros((n_large + 1, n_small + 1))
        scale = -np.inf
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
