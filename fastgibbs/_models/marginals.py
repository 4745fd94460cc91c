"""An approximation of a model by each unit's probability."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastgibbs._models.arrays import Matrix, product
from fastgibbs._models.base import Model
from fastgibbs._models.states import from_bits


@dataclass(frozen=True, eq=False, kw_only=True)
class Marginals:
    """The result of `mean_field`, and part of that of `belief_propagation`. It can be an `init`.

    For several clamps or starts, each attribute has a first axis with a row for each.

    Attributes
    ----------
    marginals : ndarray, shape (n_units,)
        The probability that each unit is 1 or +1. A categorical unit has one for each state.
    log_z : float
        Mean field's lower bound, or the Bethe estimate. Under a clamp, Z sums over the free units.
    converged : bool
    seed : int or None
        The seed that repeats the random starts; None if there were none.
    """

    marginals: np.ndarray = field(repr=False)
    log_z: Any
    converged: Any
    seed: int | None = None

    def _draw(self, model: Model, n_chains: int, rng: np.random.Generator) -> np.ndarray:
        """Return a state of independent units for each chain, in the model's own values."""
        coding = model._coding
        n_bits = coding.n_bits
        if self.marginals.shape not in ((n_bits,), (1, n_bits), (n_chains, n_bits)):
            raise ValueError(
                f"init must have marginals of the model's {model.n_units} units, in one row or one "
                f"for each of the {n_chains} chains; got shape {self.marginals.shape}"
            )
        rows = np.broadcast_to(self.marginals, (n_chains, n_bits))
        return from_bits(model, np.array([coding.draw(row, rng) for row in rows]))


def mean_energy(
    form: tuple[Matrix, np.ndarray, float], means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the energy and the fields of rows of independent units, given a pairwise form."""
    matrix, bias, offset = form
    fields = product(means, matrix) + bias
    return offset - (means * (fields + bias)).sum(axis=1) / 2, fields
