"""The numbering that users see, in which forbidden states have their places too."""

from functools import cached_property

import numpy as np
from scipy import sparse

from fastgibbs._models import Coding
from fastgibbs._models.arrays import Matrix
from fastgibbs.exact._enumeration.digits import Digits


class Listing:
    """All states of the units in the mask `free`, in each of some replicas."""

    def __init__(self, coding: Coding, free: np.ndarray, n_replicas: int = 1) -> None:
        self.digits = Digits.of(coding, with_forbidden=True)[free].repeated(n_replicas)
        self._of_allowed = Digits.of(coding)[free].repeated(n_replicas)
        self._allowed = np.tile(coding.allowed[coding.spread(free)], n_replicas)
        self.is_all_allowed = bool(self._allowed.all())

    @cached_property
    def indices(self) -> np.ndarray:
        """The index in the listing of each allowed state."""
        return self._of_allowed.sums(self.digits.places[self._allowed]).astype(np.intp)

    def vector(self, p: np.ndarray) -> np.ndarray:
        """Return probabilities of the allowed states, with a 0 for each of the others."""
        if self.is_all_allowed:
            return p
        listed = np.zeros(self.digits.n_states)
        listed[self.indices] = p
        return listed

    def matrix(self, matrix: Matrix) -> Matrix:
        """Return a transition matrix of the allowed states as one of all states.

        A unit in a forbidden state counts as being in its first allowed one. So the rows still sum
        to 1, and the chain has the same stationary distributions and spectral gap.
        """
        if self.is_all_allowed:
            return matrix
        places = np.zeros(len(self._allowed))
        shape = (self.digits.n_states,) * 2
        places[self._allowed] = self._of_allowed.places
        rows = matrix[self.digits.sums(places).astype(np.intp)]
        if sparse.issparse(rows):
            return sparse.csr_array((rows.data, self.indices[rows.indices], rows.indptr), shape)
        listed = np.zeros(shape)
        listed[:, self.indices] = rows
        return listed
