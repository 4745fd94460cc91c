"""From plain data to running chains."""

from fastgibbs._chains import selection
from fastgibbs._chains.ensemble import Ensemble
from fastgibbs._chains.snapshot import Snapshot
from fastgibbs._chains.tempering import TemperedEnsemble
from fastgibbs._models import Model
from fastgibbs._samplers import Sampler, Tempering, replicated


def resume(snapshot: Snapshot, threads: int | None = None, kernel: str | None = None) -> Ensemble:
    """Return chains that go on from a snapshot, on the fastest kernel or the one named."""
    kind = TemperedEnsemble if isinstance(snapshot.sampler, Tempering) else Ensemble
    return kind(snapshot, threads, kernel)


def kernel_names(model: Model, sampler: Sampler) -> list[str]:
    """Name every kernel that `resume` could take for a model of this kind, at any size."""
    return selection.kernel_names(model, replicated(sampler)[0])
