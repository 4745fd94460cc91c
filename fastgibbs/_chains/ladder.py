"""The pilot run that tunes a ladder, so that all pairs of rungs swap equally often."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from fastgibbs._chains.snapshot import Snapshot
from fastgibbs._chains.tempering import TemperedEnsemble
from fastgibbs._checks import derive_seed
from fastgibbs._samplers import Tempering

_PILOT_CHAINS = 16
_ROUNDS = (8, 8, 16, 32, 64, 128, 256)  # sweeps; early rounds need only be roughly right


def tune_ladder(snapshot: Snapshot, threads: int | None = None) -> Tempering:
    """Return the snapshot's sampler with its inner rungs moved. The snapshot is left as it is."""
    count = min(snapshot.n_chains, _PILOT_CHAINS)
    chosen = np.arange(count) * snapshot.n_chains // count
    arrays = {name: array[chosen] for name, array in snapshot.arrays.items()}
    seed = derive_seed(snapshot.seed, "pilot")
    first = replace(snapshot, seed=seed, arrays=arrays, first=0, total=count)
    pilot = TemperedEnsemble(first, threads, None)
    before = arrays["swaps"]
    for n_sweeps in _ROUNDS:
        pilot.advance(n_sweeps)
        swaps = pilot.snapshot().arrays["swaps"]
        rates = ((swaps - before).sum(axis=0) + 0.5) / (count * n_sweeps + 1)  # never 0 or 1
        pilot.sampler = replace(pilot.sampler, ladder=_level(pilot.sampler.ladder, rates))
        before = swaps
    return pilot.sampler


def _level(ladder: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Place the rungs at equal distances.

    For Gaussian energies of spread s, rungs that differ by d swap at the rate
    ``2 Phi(-d s / sqrt 2)``. Inverting this gives a distance that adds up along the ladder.
    """
    distances = [-NormalDist().inv_cdf(rate / 2) for rate in rates]
    marks = np.concatenate([[0.0], np.cumsum(distances)])
    return np.interp(np.linspace(0, marks[-1], len(ladder)), marks, ladder)
