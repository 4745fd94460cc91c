"""A search for modes of an RBM that lie away from all known centres.

Training can give a state that no row resembles, such as a blend of two clusters, most of the
probability. Neither Gibbs chains nor jumps to the data's centres would ever find it. So scouts
start from scrambled hidden states and settle, and the heaviest that are new become centres too.
Chains then jump there if such a mode has any weight, and the gradient pushes it down.
"""

import numpy as np

from fastgibbs._chains.engines.jumps import Jumps, route_of
from fastgibbs._kernels.base.bits import from_words, to_words
from fastgibbs._kernels.base.rng import make_key
from fastgibbs._kernels.rbm.jump import FALLING, RISING
from fastgibbs._models.centres import Centres

MAX_FOUND = 8
_SWEEPS = 2
_SHARE = 0.1  # of the proposal, for all that are found
_UNCOVERED = 8.0  # nats by which the proposal underweighs a state that is new


def with_scouted_modes(jumps: Jumps, n_scouts: int, seed: int) -> Jumps:
    """Return jumps that also aim at up to `MAX_FOUND` modes that scouts have found."""
    weights = jumps.weights
    known = jumps.centres
    rng = np.random.default_rng(seed)
    chains = weights.chains(n_scouts, make_key(int(rng.integers(2**63))))
    chains.hidden[:] = to_words(_scrambled(jumps.hidden_log_odds > 0, n_scouts, rng))
    chains.sweep(0, _SWEEPS, is_halfway=True)
    chains.draw(True, _SWEEPS)

    state = jumps.new_state(n_scouts)
    state.hidden[:] = chains.hidden
    jumps.jump(state, route_of(0), make_key(int(rng.integers(2**63))), 0)
    excess = state.log_weights[:, FALLING]  # log f(h) - log q(h)
    log_f = excess + jumps.log_densities(from_words(chains.hidden, weights.n_hidden))
    is_new = excess > state.log_weights[:, RISING].max() + _UNCOVERED
    _, distinct = np.unique(-log_f[is_new], return_index=True)
    found = np.flatnonzero(is_new)[distinct[:MAX_FOUND]]
    if not len(found):
        return jumps
    means = np.vstack([jumps.visible_means, from_words(chains.visible[found], weights.n_visible)])
    shares = np.append(known.shares, np.full(len(found), _SHARE / MAX_FOUND))
    return Jumps(weights, jumps.coding, Centres(means, shares))


def _scrambled(codes: np.ndarray, n_scouts: int, rng: np.random.Generator) -> np.ndarray:
    """Return hidden states near the centres' codes, between them, and anywhere."""
    own, other = codes[rng.integers(len(codes), size=(2, n_scouts))]
    is_changed = rng.random(own.shape) < rng.random((n_scouts, 1))
    is_blend = np.arange(n_scouts)[:, None] % 2 == 0
    return np.where(is_changed, np.where(is_blend, other, rng.random(own.shape) < 0.5), own)
