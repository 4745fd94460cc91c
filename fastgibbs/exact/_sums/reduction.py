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
        number = np.where(goes, np.cumsum(goes), np.cumsum(~goes)) - 1  # among those like it
        self._edges, self._neighbours = _neighbourhoods(terms, goes, number)
        weights = np.append(terms.weights, 0.0)[self._edges]
        self._log_odds = terms.bias[goes, None] + weights @ _CASES.T
        # The log of the sum over a unit's two values, by which of its neighbours are on.
        none, first, second, both = np.logaddexp(0, self._log_odds).T

        # That adds to each neighbour's bias, and puts a new edge between the two.
        bias = np.append(terms.bias[~goes], 0.0)
        np.add.at(bias, self._neighbours, np.column_stack([first - none, second - none]))
        self._edge_stays = ~goes[terms.ends].any(axis=0)
        self._makes_edge = self._neighbours[:, 1] >= 0
        old_ends = number[terms.ends[:, self._edge_stays]]
        ends = np.hstack([old_ends, self._neighbours[self._makes_edge].T])
        new_weights = (both - first - second + none)[self._makes_edge]
        weights = np.concatenate([terms.weights[self._edge_stays], new_weights])

        # Edges between the same two units merge.
        keys, self._merged = np.unique(ends.min(0) * len(bias) + ends.max(0), return_inverse=True)
        self.rest = Terms(
            constant=terms.constant + none.sum(),
            bias=bias[:-1],
            ends=np.array(np.divmod(keys, len(bias))),
            weights=np.bincount(self._merged, weights, len(keys)).astype(np.float64),
        )

    def extend(self, on: np.ndarray, both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn the marginals of the units and edges of `rest` into those from before the round."""
        from scipy.special import expit

        of_old_edges, of_new_edges = np.split(both[self._merged], [self._edge_stays.sum()])
        first, second = np.append(on, 0.0)[self._neighbours].T
        joint = np.zeros(len(self._neighbours))
        joint[self._makes_edge] = of_new_edges
        cases = np.column_stack([1 - first - second + joint, first - joint, second - joint, joint])
        with_unit_on = cases.clip(0) * expit(self._log_odds)
        units = np.empty(len(self._goes))
        units[~self._goes] = on
        units[self._goes] = with_unit_on.sum(axis=1)
        edges = np.empty(self._n_edges + 1)
        edges[:-1][self._edge_stays] = of_old_edges
        edges[self._edges] = with_unit_on @ _CASES
        return units, edges[:-1]


def _neighbourhoods(
    terms: Terms, goes: np.ndarray, number: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (unit, 2) edges and neighbours of the units that go, with -1 for none."""
    side, edge = np.nonzero(goes[terms.ends])
    order = np.argsort(number[terms.ends[side, edge]], kind="stable")
    side = side[order]
    edge = edge[order]
    unit = number[terms.ends[side, edge]]
    slot = (np.diff(unit, prepend=-1) == 0).astype(int)  # 1 for a unit's second edge
    edges = np.full((goes.sum(), 2), -1)
    edges[unit, slot] = edge
    neighbours = np.full_like(edges, -1)
    neighbours[unit, slot] = number[terms.ends[1 - side, edge]]
    return edges, neighbours


def reduce_terms(terms: Terms) -> tuple[list[Round], Terms]:
    """Return the rounds that are worth making, and what they leave."""
    rounds = []
    rng = np.random.default_rng(0)
    while n := len(terms.bias):
        goes = np.bincount(terms.ends.ravel(), minlength=n) <= 2
        rivals = terms.ends[:, goes[terms.ends].all(axis=0)]
        luck = rng.random(n)[rivals]  # of two neighbours, only the luckier one goes
        goes[np.where(luck[0] < luck[1], *rivals)] = False
        if goes.sum() <= _FEWEST * n:
            break
        rounds.append(Round(terms, goes))
        terms = rounds[-1].rest
    return rounds, terms
