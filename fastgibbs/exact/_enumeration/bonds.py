"""Random bonds among a few units: the chances that sets of them form clusters.

Sets are bit masks. If a bond depends on the states of binary ends, a table has an entry for each
set with each state of that set, 3^n in all: a unit's ternary digit is 0 outside the set, 1 if it is
off and 2 if it is on. Otherwise the only state is 0, and a table has an entry for each set.
"""

from collections.abc import Iterator

import numpy as np

from fastgibbs.exact._enumeration.digits import Digits

CERTAIN = 800.0  # a bond of this strength has no chance to stay closed, in float64
BLOCK = 2**18  # entries of a temporary array


def metropolis(gain: np.ndarray) -> np.ndarray:
    """Return the probability of accepting a change in the log weight."""
    return np.exp(np.minimum(gain, 0))


class Bonds:
    """Edges from the units `first` to the units `second`.

    `strengths` is (state, edge): minus the log of the probability that a bond stays closed.
    """

    def __init__(
        self, n: int, first: np.ndarray, second: np.ndarray, strengths: np.ndarray
    ) -> None:
        self.sets = np.arange(1 << n)
        base = 3 if len(strengths) > 1 else 2
        members = Digits.binary(n).bits(self.sets)
        self._digits = members @ base ** np.arange(n)
        self._edges = (1 << first) | (1 << second)
        self._strengths = strengths
        self._crosses = (members[:, first] != members[:, second]).astype(float)  # (set, edge)
        self.connected = np.zeros(base**n)  # the probability that its own bonds hold a set together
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
        edges = ((self._edges & whole) == self._edges) & ((self._edges & at) > 0)
        return self._crosses[parts][:, edges] @ self._strengths[states][:, edges].T

    def _splits(self, whole: int, without: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of a set's states, with the clusters that its lowest unit can have in it."""
        subsets = self.sets[(self.sets & whole) == self.sets]
        has_lowest = (subsets & -whole) > 0
        is_part = has_lowest & ((subsets & without) == 0) & self._can_connect[subsets]
        parts = subsets[is_part]
        states = subsets[subsets < len(self._strengths)]
        for some in np.array_split(states, 1 + len(states) * len(parts) // BLOCK):
            yield parts[:, None], some

    def _connect(self, whole: int) -> None:
        """Without the highest unit the set falls into clusters, and each must be bonded to it."""
        top = 1 << (whole.bit_length() - 1)
        for parts, states in self._splits(whole, top):
            chance = (
                self.connected[self.entries(parts, states)]
                * -np.expm1(-self.crossing(parts[:, 0], whole, states, top))
                * np.exp(-self.crossing(parts[:, 0], whole ^ top, states))
                * self.connected[self.entries(whole ^ parts, states)]
            ).sum(axis=0) + (whole == top)
            self.connected[self.entries(whole, states)] = chance
            self._can_connect[whole] |= chance.any()

    def all_of(self, outcomes: np.ndarray) -> np.ndarray:
        """Given tables of an outcome's chance for one cluster, return that for all within a set."""
        weights = self.connected * outcomes
        tables = np.zeros(outcomes.shape)
        tables[:, 0] = 1
        for whole in self.sets[1:].tolist():
            for parts, states in self._splits(whole):
                here = self.entries(whole, states)
                part = self.entries(parts, states)
                apart = np.exp(-self.crossing(parts[:, 0], whole, states))
                terms = weights.take(part, axis=1) * apart * tables.take(here - part, axis=1)
                tables[:, here] = terms.sum(axis=1)
        return tables
