"""Running chains: the public `Chains`, and the parts that drivers use without its checks."""

from fastgibbs._chains.chains import Chains, chains_from, locked_ensemble, snapshot_of
from fastgibbs._chains.checks import check_snapshot, start, start_gibbs
from fastgibbs._chains.contracts import Snapshot
from fastgibbs._chains.engines.energies import packed_energy
from fastgibbs._chains.ensemble import Ensemble, PrecisionWarning, resume
