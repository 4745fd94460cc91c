"""Finding out by the clock whether short launches gain from threads.

No estimate can tell: waking a thread takes from 2 microseconds to a scheduler's time slice, and the
data move between the cores' caches. The kernels of one loop share those data, so all of them are
switched together.
"""

import math

# Launches are timed together: this many, or fewer if they take long. A window ends at a multiple of
# six, so that it holds whole turns of a loop over two or three kernels.
WINDOW, _WINDOW_SECONDS = 30, 0.02
_MOST_PATIENCE, _LONGEST_WAIT = 128, 2.0


class Trials:
    """Keeps to the quicker way, and tries the other for one window now and then.

    The wait for the next trial is a multiple of the time that a trial loses, and that multiple
    grows while the trials agree.
    """

    def __init__(self) -> None:
        self.use_threads = False
        self._rates = [math.inf, math.inf]  # the last seconds for a unit of work: alone, on threads
        self._is_trial = False
        self._patience = 4
        self._wait = 0.0
        self._launches = 0
        self._work = 0.0
        self._seconds = 0.0

    def record(self, work: float, seconds: float) -> None:
        """Count a launch that went as `use_threads` said."""
        self._launches += 1
        self._work += work
        self._seconds += seconds
        if self._launches % 6 == 0 and (
            self._launches >= WINDOW or self._seconds > _WINDOW_SECONDS
        ):
            self._decide(self._work, self._seconds)
            self._launches = 0
            self._work = 0.0
            self._seconds = 0.0

    def _decide(self, work: float, seconds: float) -> None:
        self._rates[self.use_threads] = seconds / work
        lost = seconds - work * self._rates[not self.use_threads]
        if self._is_trial:
            self._patience = min(4 * self._patience, _MOST_PATIENCE) if lost > 0 else 4
            self._wait = min(self._patience * max(abs(lost), seconds / 8), _LONGEST_WAIT)
            self._is_trial = False
            switch = lost > 0
        else:
            self._wait -= seconds
            self._is_trial = switch = self._wait <= 0 or (self.use_threads and lost > 0)
        self.use_threads ^= bool(switch)
