"""Variable elimination: log Z and the marginals of a model whose graph is narrow.

Each unit in turn is summed out of the terms that hold it, which leaves one table over its
neighbours. The log-odds of the unit given those neighbours then carry the marginals back.
"""

from collections import defaultdict

import numpy as np
from scipy import sparse

from fastgibbs._checks import check_memory
from fastgibbs._enumeration.quadratic import state_sums
from fastgibbs._models import Model, low_value
from fastgibbs.exact._ordering import MAX_WIDTH, best_order
from fastgibbs.exact._reduction import Terms, reduce_terms

MAX_ENTRIES = 2**33
Table = tuple[list[int], np.ndarray]  # units by their turn, ascending; an axis for each


class Elimination:
    """The plan for one model. Making it takes no table, so `cost` can be asked first."""

    def __init__(self, model: Model, beta: float) -> None:
        self._rounds, self._terms = reduce_terms(_terms_of(model, beta))
        n, ends = len(self._terms.bias), self._terms.ends
        self.width, self._n_entries, self._units = 0, 0.0, np.arange(n)
        if n:
            both_ways = np.ones(ends.size, bool), (ends.ravel(), ends[::-1].ravel())
            order = best_order(sparse.csr_array(both_ways, shape=(n, n)))
            self.width, self._n_entries, self._units = (
                order.widths.max(),
                order.n_entries,
                order.units,
            )

    @property
    def cost(self) -> float:
        """The work in terms of an enumeration, or infinity if it is past the limits."""
        is_feasible = self.width <= MAX_WIDTH and self._n_entries <= MAX_ENTRIES
        return 16 * self._n_entries if is_feasible else np.inf

    def log_partition(self) -> float:
        """Return log Z."""
        return self._eliminate(None)

    def marginals(self) -> np.ndarray:
        """Return the probability that each unit is on."""
        from scipy.special import expit

        conditionals: list[Table] = []
        self._eliminate(conditionals)
        on, both = np.empty(len(self._units)), np.empty(len(self._terms.weights))
        children = defaultdict(list)
        given: dict[int, np.ndarray] = {}
        for turn, (scope, _) in enumerate(conditionals):
            children[scope[0] if scope else None].append((turn, scope))
        for turn, edges in reversed(list(enumerate(self._later_edges()))):
            (scope, log_odds), p = conditionals.pop(), given.pop(turn, 1.0)
            joint = np.stack([p * expit(-log_odds), p * expit(log_odds)])
            on[self._units[turn]] = joint[1].sum()
            for other, edge in edges:
                both[edge] = joint[1].take(1, scope.index(other)).sum()
            for child, kept in children[turn]:
                given[child] = joint.sum(tuple(k for k, u in enumerate(scope, 1) if u not in kept))
        for step in reversed(self._rounds):
            on, both = step.extend(on, both)
        return on

    def _later_edges(self) -> list[list[tuple[int, int]]]:
        """For each turn, list the later turns that it is coupled to, and by which edge."""
        edges: list[list[tuple[int, int]]] = [[] for _ in self._units]
        for edge, (a, b) in enumerate(np.argsort(self._units)[self._terms.ends.T].tolist()):
            edges[min(a, b)].append((max(a, b), edge))
        return edges

    def _eliminate(self, conditionals: list[Table] | None) -> float:
        n_kept = 0 if conditionals is None else self._n_entries
        what = f"elimination at width {self.width}"
        check_memory(8 * n_kept + 64 * 2.0**self.width, what, "estimate with ais or sample instead")
        terms, log_z = self._terms, self._terms.constant
        waiting: dict[int, list[Table]] = defaultdict(list)
        for turn, edges in enumerate(self._later_edges()):
            tables = waiting.pop(turn, [])
            scope = sorted({u for u, _ in edges}.union(*(units[1:] for units, _ in tables)))
            weights = np.zeros(len(scope))
            weights[[scope.index(u) for u, _ in edges]] = terms.weights[[e for _, e in edges]]
            on = state_sums(weights[::-1], 0).reshape((2,) * len(scope))
            on += terms.bias[self._units[turn]]
            off = np.zeros_like(on)
            for units, table in tables:
                shape = [2 if unit in units else 1 for unit in scope]
                off += table[0].reshape(shape)
                on += table[1].reshape(shape)
            if conditionals is not None:
                conditionals.append((scope, on - off))
            summed = np.logaddexp(off, on, out=on)
            log_z += (top := summed.max())
            if scope:
                waiting[scope[0]].append((scope, summed - top))
        return float(log_z)


def _terms_of(model: Model, beta: float) -> Terms:
    matrix, bias, offset = model._pairwise()
    upper = sparse.triu(sparse.coo_array(matrix), 1, format="coo")
    upper.eliminate_zeros()
    if low_value(model):  # s = 2 x - 1
        offset, bias = offset - upper.sum() + bias.sum(), 2 * (bias - matrix.sum(axis=1))
        upper = 4 * upper
    return Terms(-beta * offset, beta * bias, np.array(upper.coords, np.int64), beta * upper.data)
