"""Finite Markov chains.

A chain on states 0 .. n - 1 is a stochastic matrix, ``T[a, b] = P(b | a)``. A distribution p is
*stationary* if ``p T = p``. The chain is *irreducible* if every state can reach every other, and
its *period* is the greatest common divisor of the lengths of its cycles. An irreducible chain of
period 1 converges to its one stationary distribution from every start, and the distance shrinks
like ``(1 - gap) ** steps``. It is *reversible* if ``p[a] T[a, b] = p[b] T[b, a]`` for all a and b.
That is detailed balance, which implies stationarity but is not needed for it.
"""

import math
import numbers
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastgibbs._checks import check_count
from fastgibbs._models.arrays import Matrix, as_numbers, own_csr, own_matrix
from fastgibbs.exact._balance import balance, tolerance_of
from fastgibbs.exact._spectrum import second_modulus
from fastgibbs.exact._stationary import log_stationary_if_reversible, reach_graph, solve_stationary

_MAX_SQUARED_STATES = 4096


class MarkovChain:
    """A finite Markov chain, from any stochastic matrix.

    Parameters
    ----------
    matrix : array_like or sparse matrix, shape (n, n)
        ``matrix[a, b]`` is the probability of a step from state a to state b. It is copied.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> chain = fg.exact.MarkovChain([[0.9, 0.1], [0.3, 0.7]])
    >>> chain.irreducible, chain.period, chain.reversible, round(chain.spectral_gap, 6)
    (True, 1, True, 0.4)
    """

    def __init__(self, matrix: ArrayLike | Matrix) -> None:
        self._tolerance = tolerance_of(matrix)
        self._matrix = _own_stochastic(matrix, self._tolerance)
        self._n_states: int = self._matrix.shape[0]

    @property
    def irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return len(self._closed_classes[0]) == self._n_states

    @cached_property
    def period(self) -> int:
        """The period, 1 for an aperiodic chain.

        For a reducible chain it is the least common multiple over the classes it cannot leave.
        """
        loops = self._matrix.diagonal() > 0
        cyclic = (states for states in self._closed_classes if not loops[states].any())
        return math.lcm(*(_period(self._within(states)) for states in cyclic))

    @cached_property
    def reversible(self) -> bool:
        """Whether detailed balance holds in every stationary distribution."""
        return all(logs is not None for logs in self._balancing_logs)

    @cached_property
    def spectral_gap(self) -> float:
        """One less the modulus of the second largest eigenvalue.

        It is NaN if the chain has over 4096 states and the iterative solver does not converge.
        """
        if len(self._closed_classes) > 1 or self.period > 1:
            return 0.0
        logs = self._balancing_logs[0] if self.irreducible else None
        return float(np.clip(1 - second_modulus(self._matrix, logs), 0, 1))

    def stationary(self) -> np.ndarray:
        """Return the stationary distribution.

        Returns
        -------
        ndarray, shape (n,)

        Raises
        ------
        ValueError
            If there are several, because the chain has several classes that it cannot leave.

        Examples
        --------
        >>> import fastgibbs as fg
        >>> fg.exact.MarkovChain([[0.9, 0.1], [0.3, 0.7]]).stationary()
        array([0.75, 0.25])
        """
        states, *others = self._closed_classes
        if others:
            raise ValueError(
                f"the chain is reducible, with {len(others) + 1} classes that it cannot leave, so "
                "its stationary distribution depends on the start; use distribution_after"
            )
        (logs,) = self._balancing_logs
        p = np.zeros(self._n_states)
        p[states] = solve_stationary(self._within(states)) if logs is None else np.exp(logs)
        return p

    def distribution_after(self, start: int | ArrayLike, k: int) -> np.ndarray:
        """Return the distribution after `k` steps.

        Parameters
        ----------
        start : int or array_like of shape (n,)
            The index of a state, or a distribution over the states.
        k : int
            The number of steps.

        Returns
        -------
        ndarray, shape (n,)

        Examples
        --------
        >>> import fastgibbs as fg
        >>> fg.exact.MarkovChain([[0.9, 0.1], [0.3, 0.7]]).distribution_after(0, 2)
        array([0.84, 0.16])
        """
        p = self._start(start)
        k = check_count(k, "k", minimum=0)
        matrix = self._matrix
        # Squaring costs about as much as n_states steps, and halves the steps that are left.
        while k > 4 * self._n_states and self._n_states <= _MAX_SQUARED_STATES:
            matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
            p = p @ matrix if k % 2 else p
            k = k // 2
            matrix = matrix @ matrix
            matrix /= matrix.sum(axis=1, keepdims=True)
        for _ in range(k):
            p = p @ matrix
        return p

    def _start(self, start: int | ArrayLike) -> np.ndarray:
        if isinstance(start, numbers.Integral):
            p = np.zeros(self._n_states)
            p[check_count(start, "start", 0, self._n_states - 1)] = 1
            return p
        p = as_numbers(start, "start").astype(np.float64)
        if p.shape != (self._n_states,) or not (
            p.min() >= 0 and abs(p.sum() - 1) <= tolerance_of(start)
        ):
            raise ValueError(
                f"start must be the index of a state, or {self._n_states} probabilities "
                "that are not negative and sum to 1"
            )
        return p

    def _within(self, states: np.ndarray) -> Matrix:
        return self._matrix if len(states) == self._n_states else self._matrix[states][:, states]

    @cached_property
    def _closed_classes(self) -> list[np.ndarray]:
        """The sets of states that reach each other and nothing else."""
        from scipy.sparse.csgraph import connected_components

        graph = reach_graph(self._matrix)
        n_classes, labels = connected_components(graph, connection="strong")
        if n_classes == 1:
            return [np.arange(self._n_states)]
        source, target = (labels[ends] for ends in graph.nonzero())
        members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels)))
        return [members[c] for c in np.setdiff1d(np.arange(n_classes), source[source != target])]

    @cached_property
    def _balancing_logs(self) -> list[np.ndarray | None]:
        """For each closed class, the log of the distribution that balances it, if there is one."""
        return [self._balancing_log(states) for states in self._closed_classes]

    def _balancing_log(self, states: np.ndarray) -> np.ndarray | None:
        if len(states) == 1:
            return np.zeros(1)
        matrix = self._within(states)
        logs = log_stationary_if_reversible(matrix)
        if logs is None or balance(matrix, logs).relative > self._tolerance:
            return None
        return logs

    def __repr__(self) -> str:
        return f"MarkovChain({self._n_states} states)"


def _own_stochastic(value: Matrix, tolerance: float) -> Matrix:
    is_sparse = sparse.issparse(value)
    matrix: Matrix = (
        own_csr(value, "matrix") if is_sparse else own_matrix(value, "matrix", "(n, n)")
    )
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a transition matrix must be square, got shape {matrix.shape}")
    # A diagonal computed as 1 less the rest of its row may fall below 0 by rounding.
    if matrix.min() < -tolerance * 1e-2:
        raise ValueError(f"a transition matrix holds probabilities, but found {matrix.min():g}")
    errors = np.abs(matrix.sum(axis=1) - 1)
    if errors.max() > tolerance:
        row = int(errors.argmax())
        transposed = np.abs(matrix.sum(axis=0) - 1).max() <= tolerance
        fix = "its columns do, so transpose it" if transposed else "divide each row by its sum"
        raise ValueError(
            "each row of a transition matrix must sum to 1, as T[a, b] is P(b | a), but row "
            f"{row} sums to {matrix.sum(axis=1)[row]:.12g}; {fix}"
        )
    if not is_sparse:
        return np.maximum(matrix, 0) if matrix.min() < 0 else matrix
    np.maximum(matrix.data, 0, out=matrix.data)
    matrix.eliminate_zeros()
    return matrix


def _period(matrix: Matrix) -> int:
    """Return the period of an irreducible chain: the gcd of what edges add to shortest paths."""
    from scipy.sparse.csgraph import dijkstra

    graph = sparse.csr_array(matrix)
    depth = dijkstra(graph, indices=0, unweighted=True).astype(np.int64)
    source, target = graph.nonzero()
    return int(np.gcd.reduce(depth[source] + 1 - depth[target]))
