"""The exact matrices of cluster moves on the standard Potts model.

Bonds join only equal neighbours. So the units of a cluster share one state, its *colour*, and the
chance that a set of one colour holds together is the same for every colour.
"""

from typing import Any

import numpy as np

from fastgibbs.exact._enumeration.bonds import BLOCK, CERTAIN, Bonds, metropolis
from fastgibbs.exact._enumeration.digits import Digits
from fastgibbs.exact._enumeration.space import Space


def potts_rows(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Return the bonds' strengths, (free unit, unit), and beta h, (free unit, colour)."""
    model: Any = space.model
    strengths = np.minimum(space.beta * model._equal_couplings()[space.free].toarray(), CERTAIN)
    fields = np.where(model._coding.allowed, space.beta * model._pairwise()[1], -np.inf)
    return strengths, fields.reshape(model.n_units, -1)[space.free]


class PottsClusters(Bonds):
    """The random clusters of the free units."""

    def __init__(self, space: Space) -> None:
        # A unit with one allowed state pins its cluster as a clamp does, and adds no digit.
        has_one_state = Digits.of(space.model._coding).radices == 1
        space = space.holding(space.held | has_one_state)
        self._space = space
        n = space.n_free
        rows, fields = potts_rows(space)
        first, second = np.nonzero(np.triu(rows[:, space.free]))
        super().__init__(n, first, second, rows[first, space.free[second]][None])

        # Tables over (colour, set): the summed fields, and the strength of the bonds to clamps.
        clamps = space.bits.reshape(space.model.n_units, -1)
        self._fields = Digits.binary(n).sums(np.where(np.isinf(fields), 0, fields).T)
        self._fields[Digits.binary(n).sums(np.isinf(fields).T) > 0] = -np.inf
        self._pinning = Digits.binary(n).sums((rows @ clamps).T)
        # What each (unit, colour) adds to an index, and the colours of each (state, unit).
        places = np.zeros(clamps.size, np.intp)
        places[space.free_bits] = space.digits.places
        self._places = places.reshape(clamps.shape)[space.free]
        bits = space.digits.bits(np.arange(space.n_states))
        self._colours = (space.free_bits % clamps.shape[1])[bits.nonzero()[1]].reshape(len(bits), n)
        self._equal = self._colours[:, first] == self._colours[:, second]  # (state, edge)
        # For each (state, unit), the set of the units that have its colour.
        self._alike = (self._colours[:, :, None] == self._colours[:, None]) @ (1 << np.arange(n))

    def swendsen_wang(self) -> np.ndarray:
        """Return the matrix of a sweep.

        A move splits the units into sets by their old and new colour. No bond may join two sets,
        and all clusters within one must draw its new colour.
        """
        colours = self._colours
        alike = self._alike
        n_colours = len(self._fields)
        occurs = np.zeros((n_colours, n_colours), bool)
        for own in map(np.unique, colours.T):
            occurs[np.ix_(own, own)] = True
        old, new = occurs.nonzero()
        pair_of = occurs.cumsum().reshape(occurs.shape) - 1
        top = self._fields.max(axis=0)
        weights = np.exp(self._fields - np.where(np.isinf(top), 0, top))
        drawn = weights / np.maximum(weights.sum(axis=0), 1)  # a set may have no colour in common
        stays = (old == new)[:, None] * -np.expm1(-self._pinning[old])
        all_draw = self.all_of(np.exp(-self._pinning[old]) * drawn[new] + stays)

        matrix = np.exp(-(self._equal * self._strengths) @ ~self._equal.T)
        for starts in np.array_split(np.arange(len(matrix)), 1 + matrix.size // BLOCK):
            for unit in range(colours.shape[1]):
                sets = alike[starts, unit, None] & alike[:, unit]
                lower_units = (1 << unit) - 1
                sets[(sets & lower_units) > 0] = 0  # a set counts once, at its lowest unit
                pairs = pair_of[colours[starts, unit, None], colours[:, unit]]
                matrix[starts] *= all_draw[pairs, sets]
        return matrix

    def wolff(self) -> np.ndarray:
        """Return the matrix of one cluster's growth, and of the proposal of another colour."""
        space = self._space
        n_colours = len(self._fields)
        matrix = space.held.mean() * np.eye(space.n_states)
        for cluster in np.flatnonzero(self.connected):
            units = np.flatnonzero((cluster >> np.arange(space.n_free)) & 1)
            starts = np.flatnonzero((self._alike[:, units[0]] & cluster) == cluster)
            old = self._colours[starts, units[0]]
            fields = self._fields[:, cluster]
            cut = np.exp(self._equal[starts] @ (-self._strengths[0] * self._crosses[cluster]))
            grown = len(units) / space.model.n_units * self.connected[cluster] * cut
            pinning = self._pinning[old, cluster]
            proposed = (grown * np.exp(-pinning) / (n_colours - 1))[:, None]
            gain = fields - fields[old, None]
            shifts = self._places[units].sum(axis=0)
            refused = (proposed * -np.expm1(np.minimum(gain, 0))).sum(axis=1)
            matrix[starts, starts] += refused - grown * np.expm1(-pinning)
            row, new = np.nonzero(np.isfinite(gain) & (np.arange(n_colours) != old[:, None]))
            ends = starts[row] + shifts[new] - shifts[old[row]]
            matrix[starts[row], ends] = (proposed * metropolis(gain))[row, new]
        return matrix
