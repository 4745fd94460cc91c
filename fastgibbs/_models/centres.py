"""The centres of a model's modes: all that a jump between them needs to know."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgibbs._checks import check_count, check_number
from fastgibbs._models.arrays import as_numbers, freeze, own_matrix
from fastgibbs._models.units import Coding

MAX_CENTRES = 64
MAX_JUMP_SWEEPS = 4096


@dataclass(frozen=True, eq=False)
class Centres:
    """The means of groups of visible rows, and the share of the rows in each group."""

    means: np.ndarray  # (group, bit) float64; categorical units are one-hot
    shares: np.ndarray  # (group,), positive
    n_sweeps: int = 0  # of the paths by which a jump reaches them
    chance: float = 1.0  # that a step of sampling makes a jump

    @classmethod
    def checked(cls, means: Any, shares: Any, n_sweeps: Any = 0, chance: Any = 1.0) -> "Centres":
        """Return the centres of values that may have come from a file."""
        means = own_matrix(means, "centres", "(group, bit)")
        shares = np.array(as_numbers(shares, "shares"), np.float64)
        if len(means) > MAX_CENTRES or means.min() < 0 or means.max() > 1:
            raise ValueError(f"centres must be at most {MAX_CENTRES} rows of probabilities")
        if shares.shape != (len(means),) or not ((shares > 0) & (shares <= 1)).all():
            raise ValueError("each centre must have a share above 0 and at most 1")
        n_sweeps = check_count(n_sweeps, "n_sweeps", 0, MAX_JUMP_SWEEPS)
        return cls(means, freeze(shares), n_sweeps, check_number(chance, "chance", 0.0))

    def check_width(self, coding: Coding, n_visible: int) -> "Centres":
        """Return these centres, if they have the bits of so many leading units."""
        if (found := self.means.shape[1]) != (wanted := coding.bits_in(n_visible)):
            raise ValueError(
                f"the modes' centres have {found} values, and the model takes {wanted}"
            )
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the checks, because unpickled arrays would be writable.
        return self.checked, (self.means, self.shares, self.n_sweeps, self.chance)
