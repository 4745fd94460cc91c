"""From plain data to running chains."""

from fastgibbs._chains.ensemble import Ensemble
from fastgibbs._chains.snapshot import Snapshot


def resume(snapshot: Snapshot, threads: int | None = None, kernel: str | None = None) -> Ensemble:
    """Return chains that go on from a snapshot, on the fastest kernel or the one named."""
    return Ensemble(snapshot, threads, kernel)
