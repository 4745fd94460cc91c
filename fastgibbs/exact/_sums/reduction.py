"""Summing out units with at most two neighbours, many at a time. What is left is again pairwise.

A round removes a fixed share of a tree, so a few dozen rounds of array operations remove it all.
"""

from typing import NamedTuple

import numpy as np

_CASES = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])  # the values of a unit's two neighbours
_FEWEST = 0.01  # the share of the units below which a round does not pay


class Terms(NamedTuple):
    """The log-weight of 0/1 units: edge k joins ``ends[:, k]``, and counts if both are on."""

    constant: float
    bias: np.ndarray
    ends: np.ndarray
    weights: np.ndarray


class Round:
    """The units that go in one round: no two of them are neighbours.

    A missing neighbour is a spare unit with the number -1, which is always off.
    """

    def __init__(self, terms: Terms, goes: np.ndarray) -> None:
        self._goes = goes
        self._n_edges = len(terms.weights)
        number = np.where(goes, np.cumsum(goes), np.cumsum(~goes)) - 1  # among its own kind
        side, edge = np.nonzero(goes[terms.ends])
        unit = number[terms.ends[side, edge]]
        by_unit = np.full((2, goes.sum(), 2), -1)
        order = np.argsort(unit, kind="stable")
        slot = 1 * (np.diff(unit[order], prepend=-1) == 0)
        by_unit[:, unit[order], slot] = edge[order], number[terms.ends[1 - side, edge]][order]
        self._edges, self._near = by_unit
        weights = np.append(terms.weights, 0.0)[self._edges]
        self._log_odds = terms.bias[goes, None] + weights @ _CASES.T
        none, first, second, both = np.logaddexp(0, self._log_odds).T

        bias = np.append(terms.bias[~goes], 0.0)
        np.add.at(bias, self._near, np.column_stack([first - none, second - none]))
        self._stays, self._joins = ~goes[terms.ends].any(axis=0), self._near[:, 1] >= 0
        ends = np.hstack([number[terms.ends[:, self._stays]], self._near[self._joins].T])
        keys, self._merged = np.unique(ends.min(0) * len(bias) + ends.max(0), return_inverse=True)
        added = np.r_[terms.weights[self._stays], (both - first - second + none)[self._joins]]
        self.rest = Terms(
            terms.constant + none.sum(),
            bias[:-1],
            np.array(np.divmod(keys, len(bias))),
            np.bincount(self._merged, added, len(keys)).astype(np.float64),
        )

    def extend(self, on: np.ndarray, both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn the marginals of the units and edges of `rest` into those from before the round."""
        from scipy.special import expit

        of_edges, of_joins = np.split(both[self._merged], [self._stays.sum()])
        (first, second) = np.append(on, 0.0)[self._near].T
        joint = np.zeros(len(self._near))
        joint[self._joins] = of_joins
        cases = np.column_stack([1 - first - second + joint, first - joint, second - joint, joint])
        with_unit = cases.clip(0) * expit(self._log_odds)
        units = np.empty(len(self._goes))
        edges = np.empty(self._n_edges + 1)
        units[~self._goes], units[self._goes] = on, with_unit.sum(axis=1)
        edges[:-1][self._stays] = of_edges
        edges[self._edges] = with_unit @ _CASES
        return units, edges[:-1]


def reduce_terms(terms: Terms) -> tuple[list[Round], Terms]:
    """Return the rounds that are worth making, and what they leave."""
    rounds = []
    rng = np.random.default_rng(0)
    while n := len(terms.bias):
        goes = np.bincount(terms.ends.ravel(), minlength=n) <= 2
        rivals = terms.ends[:, goes[terms.ends].all(axis=0)]
        luck = rng.random(n)[rivals]
        goes[np.where(luck[0] < luck[1], *rivals)] = False
        if goes.sum() <= _FEWEST * n:
            break
        rounds.append(Round(terms, goes))
        terms = rounds[-1].rest
    return rounds, terms
