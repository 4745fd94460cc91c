"""Do the chains still remember where they are? That can be asked of a run with a single draw.

The chains' last states give a few directions in which they differ most. A handful of chains, spread
along each direction, are followed over a third of the run's length. If they keep their places, they
would have kept them from the start.
"""

from dataclasses import replace

import numpy as np

from fastgibbs._chains import resume
from fastgibbs._sampling.trace.draws import Draws

_MAX_CHAINS, _MAX_BITS, _SVD_CHAINS = 2048, 2048, 128  # that are looked at
_COMPONENTS, _FOLLOWED = 3, 8  # leading directions, and chains along each
_TIMES, _FEWEST_TIMES = 16, 6
_MAX_WORK = 2e9  # of further sweeps, in units or weights over 16: a few seconds at most
_FROZEN = 0.9  # of the variance lies between the chains: what a memory of the whole run gives


def lasting_memory(draws: Draws) -> str | None:
    """Return the doubt, as a phrase, if chains that have one target stay apart."""
    chains = _comparable_chains(draws)
    if len(chains) < 2 or not draws.span:
        return None
    model = draws.end.model
    bits = np.random.default_rng(0).choice(model._n_bits, min(model._n_bits, _MAX_BITS), False)
    last = _some_bits(draws.read("packed", draws.span[-1:])[chains, 0], bits)
    directions = _widest_directions(last - last.mean(axis=0))
    ranks = np.unique(np.linspace(0, len(chains) - 1, _FOLLOWED).round().astype(int))
    followed = np.argsort(last @ directions.T, axis=0)[ranks].T  # (direction, chain)
    distinct, places = np.unique(followed, return_inverse=True)
    if (found := _follow(draws, chains[distinct])) is None:
        return None
    states, n_sweeps = _some_bits(found[0], bits), found[1]
    for direction, own in zip(directions, places.reshape(followed.shape), strict=True):
        series = states[own] @ direction
        if series.mean(axis=1).var() > _FROZEN * series.var() + 1e-6:
            return f"the chains are in different modes, and stayed there for {n_sweeps:,} sweeps"
    return None


def _comparable_chains(draws: Draws) -> np.ndarray:
    """Return the largest set of chains that have the same clamps."""
    if (groups := draws.groups) is None:
        return np.arange(min(draws.end.n_chains, _MAX_CHAINS))
    return np.flatnonzero(groups == np.bincount(groups).argmax())[:_MAX_CHAINS]


def _some_bits(packed: np.ndarray, bits: np.ndarray) -> np.ndarray:
    return (packed[..., bits >> 3] >> (bits & 7).astype(np.uint8) & 1).astype(np.float32)


def _widest_directions(centred: np.ndarray) -> np.ndarray:
    """Return unit vectors: the leading components, and the way to the chain that lies farthest."""
    some = centred[:_SVD_CHAINS]
    leading = np.linalg.eigh(some @ some.T)[1][:, -_COMPONENTS:].T @ some
    directions = np.vstack([leading, centred[np.square(centred).sum(axis=1).argmax()]])
    return directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-3)


def _follow(draws: Draws, chains: np.ndarray) -> tuple[np.ndarray, int] | None:
    """Return (chain, time, byte) states other than the last draw's, and the sweeps that they span.

    They are earlier draws, if there are enough. Otherwise copies of the chains run on.
    """
    end, span, thin = draws.end, draws.span, draws.thin
    n_sweeps = max((draws.burn_in + span.stop * thin) // 3, _TIMES)
    n_back = n_sweeps // thin
    if _FEWEST_TIMES <= n_back < len(span):
        times = np.unique(np.linspace(len(span) - 1 - n_back, len(span) - 2, _TIMES).astype(int))
        kept = [draws.read("packed", span[time : time + 1])[chains] for time in times]
        return np.concatenate(kept, axis=1), n_back * thin
    if any(part._is_users for part in end.sampler._parts()):
        return None
    work = len(chains) * len(end.sampler._fractions) * (end.model._n_bits + end.model._n_terms / 16)
    spacing = max(int(min(n_sweeps, _MAX_WORK / work)) // _TIMES, 1)
    copies = replace(
        end, arrays={name: array[chains] for name, array in end.arrays.items()}, first=0
    )
    states = resume(copies, draws.threads).record(_TIMES, spacing)
    return states[:, :, draws.rung] if states.ndim == 4 else states, _TIMES * spacing
