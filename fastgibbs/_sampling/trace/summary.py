"""Estimates by name, which print as a table."""

import numpy as np

from fastgibbs._diagnostics.estimate import Estimate

_MAX_COMPONENTS = 10


class Summary(dict[str, Estimate]):
    """A dict from each name to its `Estimate`."""

    @property
    def converged(self) -> bool:
        """Whether every estimate has converged."""
        return all(each.converged for each in self.values())

    @property
    def seed(self) -> int | None:
        """The seed of the run that the estimates come from."""
        return next((each.seed for each in self.values()), None)

    def __repr__(self) -> str:
        rows = [("", "value", "stderr", "ess", "rhat")]
        notes = []
        for name, e in self.items():
            shape = np.shape(e.value)
            for index, _ in zip(np.ndindex(shape), range(_MAX_COMPONENTS), strict=False):
                value, stderr, ess, rhat = (
                    np.asarray(x)[index] for x in (e.value, e.stderr, e.ess, e.rhat)
                )
                label = f"{name}{list(index)}" if index else name
                rows.append((label, f"{value:.6g}", f"{stderr:.2g}", f"{ess:.0f}", f"{rhat:.3f}"))
            if np.size(e.value) > _MAX_COMPONENTS:
                notes.append(f"{name}: the first {_MAX_COMPONENTS} of {np.size(e.value)} are shown")
            if e.batch_size > 1:
                notes.append(f"{name}: errors from means of batches of {e.batch_size} draws")
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([r[0].ljust(first), *map(str.rjust, r[1:], others)]) for r in rows]
        return "\n".join(lines + notes)
