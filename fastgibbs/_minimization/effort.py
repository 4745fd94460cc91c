"""What the parts of one run share: random numbers, and the means to stop."""

import time

import numpy as np

from fastgibbs._runs.interrupt import Stop

SLICE_NS = 4e6  # the work between two looks at the clock


class Abandoned(Exception):
    """The time is up, or the result is no longer wanted."""


class Effort:
    """One run's generator and deadline."""

    def __init__(self, seed: int, seconds: float, stop: Stop) -> None:
        self.rng = np.random.default_rng(seed)
        self._deadline, self._stop = time.monotonic() + seconds, stop

    def check(self) -> None:
        """Raise `Abandoned` if the work should end."""
        if self._stop.requested or time.monotonic() >= self._deadline:
            raise Abandoned

    def kernel_seed(self) -> int:
        """Check, and return the seed for one call of a kernel."""
        self.check()
        return int(self.rng.bit_generator.random_raw()) >> 1

    def between(self, low: float, high: float) -> float:
        """Draw a setting whose logarithm is uniform."""
        return low * (high / low) ** self.rng.random()
