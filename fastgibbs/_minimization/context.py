"""What the parts of one run share: random numbers, and the means to stop."""

from collections.abc import Callable

import numpy as np

SLICE_NS = 4e6  # the work between two looks at the clock


class Abandoned(Exception):
    """The time is up, or the result is no longer wanted."""


class RunContext:
    """One run's generator, and a function that says how long the run may go on."""

    def __init__(self, seed: int, seconds_left: Callable[[], float]) -> None:
        self.rng = np.random.default_rng(seed)
        self._seconds_left = seconds_left

    def raise_if_over(self) -> None:
        """Raise `Abandoned` if the work should end."""
        if self._seconds_left() <= 0:
            raise Abandoned

    def kernel_seed(self) -> int:
        """Return the seed for one call of a kernel, unless the work should end."""
        self.raise_if_over()
        return int(self.rng.bit_generator.random_raw()) >> 1

    def log_uniform(self, low: float, high: float) -> float:
        """Draw a setting whose logarithm is uniform."""
        return low * (high / low) ** self.rng.random()
