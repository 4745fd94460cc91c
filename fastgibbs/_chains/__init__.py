"""Running chains: the public `Chains`, and the parts that drivers use without its checks."""

from fastgibbs._chains.chains import Chains, chains_from, ensemble_of, locked_ensemble, snapshot_of
from fastgibbs._chains.checks import check_snapshot, start
from fastgibbs._chains.engine import Engine
from fastgibbs._chains.ensemble import Ensemble, PrecisionWarning
from fastgibbs._chains.ladder import tune_ladder
from fastgibbs._chains.resume import kernel_names, resume
from fastgibbs._chains.selection import packed_energy
from fastgibbs._chains.snapshot import Snapshot
from fastgibbs._chains.tempering import replicas_of, round_trips, swap_rates, with_replicas

__all__ = [
    "Chains",
    "Engine",
    "Ensemble",
    "PrecisionWarning",
    "Snapshot",
    "chains_from",
    "check_snapshot",
    "ensemble_of",
    "kernel_names",
    "locked_ensemble",
    "packed_energy",
    "replicas_of",
    "resume",
    "round_trips",
    "snapshot_of",
    "start",
    "swap_rates",
    "tune_ladder",
    "with_replicas",
]
