"""Is there a heavy mode that no chain visited?

Chains that all sit in one mode agree with each other, so R-hat cannot see this.
"""

from functools import singledispatch

import numpy as np

from fastgibbs._diagnostics.modes import ModeSearch
from fastgibbs._diagnostics.recorded import RecordedRun
from fastgibbs._diagnostics.symmetry import symmetry_of
from fastgibbs._models import Model, PairwiseModel, pack, unpack, unpack_bits

# Past these, a search for modes would take seconds.
_MAX_BITS = 4096
_MAX_TERMS = 2**21
_SEARCH_CHAINS = 64
_SEARCH_BURN_IN = 16
_MIN_SHARE = 0.02  # of the probability, in a mode that is worth a warning
_FALSE_ALARM_RATE = 1e-3


def run_doubts(run: RecordedRun) -> list[str]:
    """Return what speaks against every estimate from these draws, as phrases."""
    found = []
    trips = run.end.arrays.get("round_trips")
    if trips is not None and trips.sum() < len(trips) / 10:
        found.append(
            f"the replicas of {len(trips)} chains made {trips.sum()} round trips of the ladder, "
            "too few for tempering to have weighed any modes"
        )
    if share := missed_share(run.end.model, run):
        found.append(
            f"no chain visited a mode that a search found, and that holds {share:.0%} of the "
            "probability or more"
        )
    return found


@singledispatch
def missed_share(model: Model, run: RecordedRun) -> float:
    """Return the probability, at least, of the heaviest mode that the run is known to have missed.

    That is 0 for a model that has registered no search for its modes.
    """
    return 0.0


@missed_share.register
def _(model: PairwiseModel, run: RecordedRun) -> float:
    # A lower bound on a mode's weight is set against an upper bound on that of the chains' own
    # region. So loose bounds make this silent, and never raise a false alarm.
    symmetry = symmetry_of(run)
    if (
        model._n_bits > _MAX_BITS
        or model._n_terms > _MAX_TERMS
        or run.groups is not None
        or not (run.has_states or run.rung == -1)
        or symmetry.shows_mixing()
    ):
        return 0.0
    last = run.read("packed", run.span[-1:])[:, 0] if run.has_states else run.end.arrays["packed"]
    free = ~unpack_bits(model, run.end.arrays.get("clamp", 0 * last)[0])
    if not free.any():
        return 0.0
    free_units = model._coding.of_units(free)
    part = model if free.all() else model._given(free_units, unpack(model, last[0]))
    search = ModeSearch(part, run.beta, _SEARCH_BURN_IN, run.end.seed, run.threads)
    picked = last[np.arange(_SEARCH_CHAINS) * len(last) // _SEARCH_CHAINS]
    profiles, log_visited = search.weigh(pack(unpack_bits(model, picked)[:, free]))
    log_visited += np.log(symmetry.n_images)
    modes = search.explore(profiles, _SEARCH_CHAINS, log_visited)

    # A few draws, such as the ends that alone are known without states, may miss a mode by chance.
    n_known = len(last) * (len(run.span) if run.has_states else 1)
    min_share = max(_MIN_SHARE, 1 - _FALSE_ALARM_RATE ** (1 / n_known))
    shares = np.exp(modes.bounds - np.logaddexp(modes.bounds, log_visited))
    shares[modes.bounds < log_visited + symmetry.image_margin] = 0
    for block in run.blocks("packed", model._n_bits) if run.has_states else [last]:
        for bits in symmetry.images(unpack_bits(model, block)[..., free]):
            shares[modes.nearest(bits)] = 0
        if shares.max() < min_share:
            return 0.0
    return float(shares.max())
