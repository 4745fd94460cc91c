"""The iteration to a fixed point, which mean field and belief propagation share."""

import warnings
from collections.abc import Callable

import numpy as np

from fastgibbs._chains.contracts import SLICE_NS
from fastgibbs._checks import check_count, check_number, check_threads
from fastgibbs._diagnostics import MixingWarning


class Iteration:
    """The checked settings of a search for a fixed point."""

    def __init__(self, tolerance: object, max_sweeps: object, threads: object) -> None:
        self.tolerance = check_number(tolerance, "tolerance", 0.0)
        self.max_sweeps = check_count(max_sweeps, "max_sweeps")
        self.threads = check_threads(threads)

    def run(self, kernel: Callable[..., None], n_rows: int, sweep_ns: float) -> np.ndarray:
        """Call a kernel in slices, so that Ctrl-C is heard, and return which rows converged."""
        changes = np.full(n_rows, np.inf)
        at_once = max(1, int(SLICE_NS / sweep_ns))
        for done in range(0, self.max_sweeps, at_once):
            n = min(at_once, self.max_sweeps - done)
            kernel(
                changes, self.tolerance, n, items=n_rows, item_ns=n * sweep_ns, threads=self.threads
            )
            if (changes <= self.tolerance).all():
                break
        return changes <= self.tolerance

    def warn(self, converged: np.ndarray, what: str, remedy: str) -> None:
        """Tell the public function's caller of rows that found no fixed point."""
        if not converged.all():
            n_rows = len(converged)
            rows = f" in {(~converged).sum():,} of {n_rows:,} rows" if n_rows > 1 else ""
            message = f"{what} did not converge{rows} within {self.max_sweeps:,} sweeps; {remedy}"
            warnings.warn(message, MixingWarning, stacklevel=3)
