"""Sums over all states of a quadratic form, in blocks of bounded size.

A block is a table with a column for each state of the first few units, the inner ones, and a
row for each of some states of the outer rest. Given the outer units, the inner ones see a
fixed table of their own energies plus a linear term.
"""

from collections.abc import Iterator

import numpy as np

from fastgibbs.exact._enumeration.quadratic import Quadratic, log_sum_exp, times

_INNER_STATES = 2**12
_BLOCK_ENTRIES = 2**17
_BLOCK_ROWS = 2**12


class Enumeration:
    """All states of a form, or all that complete each of some cases.

    A case fixes the last `n_given` units, and `cases` holds the indices of their states.
    """

    def __init__(self, form: Quadratic, n_given: int = 0, cases: np.ndarray | None = None) -> None:
        self._form = form
        self._cases = np.zeros(1, dtype=np.int64) if cases is None else cases
        n_free = form.n_units - n_given
        self._n_inner = form.digits[:n_free].n_leading(_INNER_STATES)
        self._n_outer_states = form.digits[self._n_inner : n_free].n_states
        inner = form.digits[: self._n_inner]
        self._inner = inner.values(np.arange(inner.n_states), form.low)

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield each row's case, its outer state and its log-weights, in the order of indices."""
        form = self._form
        each = self._n_outer_states
        n_columns, n_bits = self._inner.shape
        inner_form = form.part(slice(self._n_inner))._replace(constant=0.0)
        inner_logs = inner_form.log_weights(self._inner)
        outer_form = form.part(slice(self._n_inner, None))
        n_rows = len(self._cases) * each
        step = min(_BLOCK_ROWS, _BLOCK_ENTRIES // n_columns)
        for start in range(0, n_rows, step):
            case, rest = np.divmod(np.arange(start, min(start + step, n_rows)), each)
            outer = outer_form.digits.values(self._cases[case] * each + rest, form.low)
            logs = inner_form.digits.sums(times(outer, form.matrix[n_bits:, :n_bits]), form.low)
            logs += inner_logs
            logs += outer_form.log_weights(outer)[:, None]
            yield case, outer, logs

    def log_sums(self) -> np.ndarray:
        """Return the log of the total weight of each case."""
        totals = np.full(len(self._cases), -np.inf)
        for case, _, logs in self._blocks():
            np.logaddexp.at(totals, case, log_sum_exp(logs))
        return totals

    def log_weights(self) -> np.ndarray:
        """Return the log-weight of every state."""
        result = np.empty(len(self._cases) * self._n_outer_states * len(self._inner))
        done = 0
        for _, _, logs in self._blocks():
            result[done : done + logs.size] = logs.ravel()
            done += logs.size
        return result

    def moments(self, shares: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return E[x] and E[x x'] of the bits, where each case has its share of the probability."""
        scale = self.log_sums() - (0.0 if shares is None else np.log(shares))
        inner = self._inner
        n_inner = self._inner.shape[1]
        n_outer = len(self._form.vector) - n_inner
        inner_mass = np.zeros(len(inner))
        outer_mean = np.zeros(n_outer)
        cross = np.zeros((n_outer, n_inner))
        outer_pairs = np.zeros((n_outer, n_outer))
        for case, outer, logs in self._blocks():
            logs -= scale[case, None]
            mass = np.exp(logs, out=logs)
            weighted = outer.T * mass.sum(axis=1)
            inner_mass += mass.sum(axis=0)
            outer_mean += weighted.sum(axis=1)
            outer_pairs += weighted @ outer
            cross += outer.T @ (mass @ inner)
        mean = np.concatenate([inner_mass @ inner, outer_mean])
        pairs = np.block([[(inner.T * inner_mass) @ inner, cross.T], [cross, outer_pairs]])
        total = inner_mass.sum()
        return mean / total, (pairs + pairs.T) / (2 * total)
