"""An approximation of a model by each unit's probability."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class Marginals:
    """The result of `mean_field`, and part of that of `belief_propagation`. It can be an `init`.

    For several clamps or starts, each attribute has a first axis with a row for each.

    Attributes
    ----------
    marginals : ndarray, shape (n_units,)
        The probability that each unit is 1 or +1.
    log_z : float
        Mean field's lower bound, or the Bethe estimate. Under a clamp, Z sums over the free units.
    converged : bool
    """

    marginals: np.ndarray = field(repr=False)
    log_z: Any
    converged: Any
