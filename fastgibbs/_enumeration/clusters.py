"""The exact matrices of cluster moves, by sums over sets of units and never over sets of bonds.

A table has an entry for each set of units with each state of that set, 3^n in all: a unit's ternary
digit is 0 outside the set, 1 if it is off and 2 if it is on. Sets and states are bit masks. Only
positive terms are added, so tiny probabilities keep their relative accuracy, and zeros stay zeros.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from fastgibbs._enumeration.quadratic import bits_of, index_of, state_sums
from fastgibbs._enumeration.space import Space
from fastgibbs._models import low_value

FlipRule = Callable[[np.ndarray], np.ndarray]  # from a gain in the log weight to a probability

_CERTAIN = 800.0  # a bond of this strength has no chance to stay closed, in float64
_BLOCK = 2**18  # entries of a temporary array


def spin_rows(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Return beta J, (free unit, unit), and beta h, (free unit,), of the model as one of spins."""
    matrix, vector, _ = space.model._pairwise()
    rows = matrix[space.free].toarray() if sparse.issparse(matrix) else matrix[space.free]
    if low_value(space.model):
        return space.beta * rows, space.beta * vector[space.free]
    return space.beta * rows / 4, space.beta * (vector[space.free] / 2 + rows.sum(axis=1) / 4)


def bond_strengths(couplings: np.ndarray, agree: np.ndarray) -> np.ndarray:
    """Return minus the log of the probability that bonds stay closed, given whether ends agree."""
    return np.clip(np.where(agree, 2, -2) * couplings, 0, _CERTAIN)


class _Clusters:
    """The random clusters of the free units."""

    def __init__(self, space: Space) -> None:
        n, (rows, fields) = space.n_free, spin_rows(space)
        self.sets = np.arange(1 << n)
        self._bits, self._digits = bits_of(self.sets, n), state_sums(3.0 ** np.arange(n), 0)
        self._digits = self._digits.astype(np.intp)
        first, second = np.nonzero(np.triu(rows[:, space.free]))
        self._edges = 1 << first | 1 << second
        agree = self._bits[:, first] == self._bits[:, second]
        self._strengths = bond_strengths(rows[first, space.free[second]], agree)  # (state, edge)
        self._crosses = (~agree).astype(float)  # (set, edge)

        # Tables: the gain of flipping a set, and the strength of all its bonds to clamped units.
        self.gain, self.pinning = np.zeros(1), np.zeros(1)
        for field, row in zip(fields, rows[:, space.held], strict=True):
            pins = [bond_strengths(row, space.bits[space.held] == on).sum() for on in (0, 1)]
            self.gain = np.add.outer([0, 2 * field, -2 * field], self.gain).ravel()
            self.pinning = np.add.outer([0, *pins], self.pinning).ravel()

        self.connected = np.zeros(3**n)  # the probability that its own bonds hold a set together
        self._can_connect = np.zeros(1 << n, bool)
        for whole in self.sets[1:]:
            self._connect(int(whole))

    def entries(self, sets: np.ndarray | int, states: np.ndarray) -> np.ndarray:
        """Return the table index of each set in each state; the two are broadcast."""
        return self._digits[sets] + self._digits[sets & states]

    def crossing(
        self, parts: np.ndarray, whole: int, states: np.ndarray, at: int = -1
    ) -> np.ndarray:
        """Return (part, state): the strength of the bonds from a part to the rest of `whole`.

        Only edges with an end in the set `at` count.
        """
        edges = (self._edges & whole == self._edges) & (self._edges & at > 0)
        return self._crosses[parts][:, edges] @ self._strengths[states][:, edges].T

    def _splits(self, whole: int, without: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of a set's states, with the clusters that its lowest unit can have in it."""
        states = self.sets[self.sets & whole == self.sets]
        parts = states[(states & -whole > 0) & (states & without == 0) & self._can_connect[states]]
        for some in np.array_split(states, 1 + len(states) * len(parts) // _BLOCK):
            yield parts[:, None], some

    def _connect(self, whole: int) -> None:
        """Without the highest unit the set falls into clusters, and each must be bonded to it."""
        top = 1 << whole.bit_length() - 1
        for parts, states in self._splits(whole, top):
            chance = (
                self.connected[self.entries(parts, states)]
                * -np.expm1(-self.crossing(parts[:, 0], whole, states, top))
                * np.exp(-self.crossing(parts[:, 0], whole ^ top, states))
                * self.connected[self.entries(whole ^ parts, states)]
            ).sum(axis=0) + (whole == top)
            self.connected[self.entries(whole, states)] = chance
            self._can_connect[whole] |= chance.any()

    def all_of(self, *outcomes: np.ndarray) -> list[np.ndarray]:
        """Given tables of an outcome's chance for one cluster, return that for all within a set."""
        weights = [self.connected * outcome for outcome in outcomes]
        tables = [np.eye(1, len(self.connected))[0] for _ in outcomes]
        for whole in self.sets[1:].tolist():
            for parts, states in self._splits(whole):
                here, part = self.entries(whole, states), self.entries(parts, states)
                apart, rest = np.exp(-self.crossing(parts[:, 0], whole, states)), here - part
                for table, weight in zip(tables, weights, strict=True):
                    table[here] = (weight[part] * apart * table[rest]).sum(axis=0)
        return tables

    def flip_or_stay(self, flips: FlipRule, stays: FlipRule) -> tuple[np.ndarray, np.ndarray]:
        """Return the tables of both outcomes for one cluster, which may be bonded to a clamp."""
        loose = np.exp(-self.pinning)
        return loose * flips(self.gain), loose * stays(self.gain) - np.expm1(-self.pinning)

    def cuts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of states, and (set, state): the chance that no open bond leaves the set."""
        for states in np.array_split(self.sets, 1 + len(self.sets) ** 2 // _BLOCK):
            yield states, np.exp(-self.crossing(self.sets, int(self.sets[-1]), states))


def swendsen_wang_matrix(space: Space) -> np.ndarray:
    """Return the matrix of a sweep: a set is cut off, its clusters flip, and the others stay."""
    from scipy.special import expit

    clusters = _Clusters(space)
    all_flip, all_stay = clusters.all_of(*clusters.flip_or_stay(expit, lambda gain: expit(-gain)))
    sets, matrix = clusters.sets[:, None], np.empty((len(clusters.sets),) * 2)
    for states, cut in clusters.cuts():
        inside, outside = clusters.entries(sets, states), clusters.entries(sets[::-1], states)
        matrix[states, states ^ sets] = cut * all_flip[inside] * all_stay[outside]
    return matrix


def metropolis(gain: np.ndarray) -> np.ndarray:
    """Return the probability of accepting a change in the log weight."""
    return np.exp(np.minimum(gain, 0))


def wolff_matrix(space: Space) -> np.ndarray:
    """Return the matrix of one cluster's growth and flip. A clamped seed changes nothing."""
    clusters = _Clusters(space)
    flips, stays = clusters.flip_or_stay(metropolis, lambda gain: -np.expm1(np.minimum(gain, 0)))
    sets, matrix = clusters.sets[:, None], np.empty((len(clusters.sets),) * 2)
    for states, cut in clusters.cuts():
        inside = clusters.entries(sets, states)
        grown = np.bitwise_count(sets) / space.model.n_units * cut * clusters.connected[inside]
        matrix[states, states ^ sets] = grown * flips[inside]
        matrix[states, states] = (grown * stays[inside]).sum(axis=0) + space.held.mean()
    return matrix


def houdayer_matrices(space: Space, n_rungs: int) -> list[sparse.csr_array]:
    """Return the matrix of the move on each rung, over the joint states of two ladders."""
    n, coupled = space.n_free, replace(space, beta=1.0).form().matrix != 0
    joint, matrices = np.arange(1 << 2 * n * n_rungs), []
    for rung in range(n_rungs):
        first, second = n * rung, n * (n_rungs + rung)
        differ = bits_of(joint >> first ^ joint >> second, n)[:, None]
        reached = differ & np.eye(n, dtype=bool)  # (state, seed, unit)
        for _ in range(n):
            reached |= reached @ coupled & differ
        seeds = differ[:, 0] | ~differ.any(axis=2)  # where the two are equal, any seed stays put
        ends = joint[:, None] ^ index_of(reached) << first ^ index_of(reached) << second
        chances = seeds / seeds.sum(axis=1, keepdims=True)
        matrices.append(sparse.csr_array((chances[seeds], (np.nonzero(seeds)[0], ends[seeds]))))
    return matrices
