"""Signs that chains have not been everywhere that matters.

Chains that all sit in one mode agree with each other, so R-hat cannot see this.
"""

from collections.abc import Iterator

import numpy as np

from fastgibbs._diagnostics.modes import Search
from fastgibbs._models import Model, pack, to_bits, unpack, unpack_bits
from fastgibbs._sampling.trace.draws import Draws
from fastgibbs._sampling.trace.statistics import products

_MAX_UNITS, _MAX_WEIGHTS = 4096, 2**21  # past these, a search for modes would take seconds
_CHAINS, _BURN_IN = 64, 16
_LEAST_SHARE = 0.02
_FALSE_ALARMS = 1e-3


def run_doubts(draws: Draws) -> list[str]:
    """Return what speaks against every estimate from these draws, as phrases."""
    found = []
    trips = draws.end.arrays.get("round_trips")
    if trips is not None and trips.sum() < len(trips) / 10:
        found.append(
            f"the replicas of {len(trips)} chains made {trips.sum()} round trips of the ladder, "
            "too few for tempering to have weighed any modes"
        )
    if share := _missed_share(draws):
        found.append(
            f"no chain visited a mode that a search found, and that holds {share:.0%} of the "
            "probability or more"
        )
    return found


def keeps_one_sign(draws: Draws) -> bool:
    """Say whether the magnetization kept its sign, in a model in which s and -s weigh the same."""
    has_signs = draws.end.model._coding.is_binary and _is_symmetric(draws)
    return has_signs and _has_one_sign(draws.blocks("magnetization"))


def mirror_images(model: Model, packed: np.ndarray) -> Iterator[np.ndarray]:
    """Yield packed states with the signs reversed, or under each rotation of the codes."""
    states = unpack(model, packed)
    if model._coding.is_binary:
        yield pack(states < 0)
        return
    for shift in range(1, q := model._coding.n_states[0]):
        yield pack(to_bits(model, (states.astype(int) + shift) % q, "states"))


def one_sided_text(model: Model) -> str:
    """Return the doubt about chains that `misses_mirror_image`."""
    if model._coding.is_binary:
        return (
            "the magnetization never changed sign, or the chains kept to one side of some other "
            "pattern, although the model gives s and -s the same weight"
        )
    return "the chains kept near one pattern, although the model treats all codes alike"


def misses_mirror_image(draws: Draws) -> bool:
    """Like `keeps_one_sign`, also for order that the magnetization does not show."""
    if not _is_symmetric(draws) or "packed" not in draws.columns:
        return keeps_one_sign(draws)
    model, last = draws.end.model, draws.read("packed", draws.span[-1:])[0]
    overlaps = (products(model, block, last) for block in draws.blocks("packed"))
    return _has_one_sign(overlaps) or keeps_one_sign(draws)


def _is_symmetric(draws: Draws) -> bool:
    model = draws.end.model
    is_clamped = np.any(draws.end.arrays.get("clamp", 0))
    return not is_clamped and model._is_symmetric


def _has_one_sign(blocks: Iterator[np.ndarray]) -> bool:
    up = down = False
    for block in blocks:
        up, down = up or block.max() > 0, down or block.min() < 0
        if up and down:
            return False
    return bool(up or down)


def _missed_share(draws: Draws) -> float:
    """Return the share of the heaviest mode that no draw is nearest to, if that is telling.

    A lower bound on its weight is set against an upper bound on that of the chains' own region.
    So loose bounds make this silent, and never raise a false alarm.
    """
    model, has_states = draws.end.model, "packed" in draws.columns
    symmetric = _is_symmetric(draws)
    has_signs = symmetric and model._coding.is_binary
    if (
        model._n_bits > _MAX_UNITS
        or model._n_terms > _MAX_WEIGHTS
        or draws.groups is not None
        or not (has_states or draws.rung == -1)
        or (has_signs and not misses_mirror_image(draws))
    ):
        return 0.0
    last = draws.read("packed", draws.span[-1:])[:, 0] if has_states else draws.end.arrays["packed"]
    free = ~unpack_bits(model, draws.end.arrays.get("clamp", 0 * last)[0])
    if not free.any():
        return 0.0
    free_units = free[model._coding.starts[:-1]]
    part = model if free.all() else model._given(free_units, unpack(model, last[0]))
    search = Search(part, draws.beta, _BURN_IN, draws.end.seed, draws.threads)
    picked = last[np.arange(_CHAINS) * len(last) // _CHAINS]
    profiles, visited = search.weigh(pack(unpack_bits(model, picked)[:, free]))
    visited += np.log(1 + has_signs)
    modes = search.explore(profiles, _CHAINS, visited)

    # A few draws, such as the ends that alone are known without states, may miss a mode by chance.
    n_known = len(last) * (len(draws.span) if has_states else 1)
    least = max(_LEAST_SHARE, 1 - _FALSE_ALARMS ** (1 / n_known))
    shares = np.exp(modes.bounds - np.logaddexp(modes.bounds, visited))
    if symmetric and not has_signs:  # a mode no heavier than this region may be it, relabelled
        shares[modes.bounds < visited + 1] = 0
    for block in draws.blocks("packed", model._n_bits) if has_states else [last]:
        bits = unpack_bits(model, block)[..., free]
        shares[modes.nearest(bits)] = 0
        if has_signs:
            shares[modes.nearest(~bits)] = 0
        if shares.max() < least:
            return 0.0
    return float(shares.max())
