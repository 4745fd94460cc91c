"""The exact matrix of a jump between modes, as a sum over every pair of paths."""

from typing import NamedTuple

import numpy as np

from fastgibbs.exact._enumeration.quadratic import log_sum_exp, times
from fastgibbs.exact._enumeration.space import Space

_MAX_PATHS = 4096


class Proposal(NamedTuple):
    """The settings of a jump. `_kernels/rbm/jump.py` defines the move."""

    log_odds: np.ndarray  # (component, bit), for all of the model's bits
    is_hidden: np.ndarray  # (bit,) bool
    shares: np.ndarray
    fractions: np.ndarray
    sharpness: float


def jump_matrix(space: Space, proposal: Proposal) -> np.ndarray | None:
    """Return the matrix over the space's states, or None if there are too many paths."""
    digits = space.digits
    states = np.arange(space.n_states)
    is_hidden = proposal.is_hidden[space.free_bits][digits.starts[:-1]]
    codes = digits.codes(states)
    bits = digits.values(states)
    # The index of each state in each layer alone.
    v, h = (codes[:, side] @ digits[side].strides for side in (~is_hidden, is_hidden))
    n_components = len(proposal.shares)
    n_hidden_states = digits[is_hidden].n_states
    n_levels = len(proposal.fractions) - 1
    if n_levels > 1 and n_components * n_hidden_states**n_levels > _MAX_PATHS:
        return None
    model = np.empty((n_hidden_states, digits[~is_hidden].n_states))
    components = np.empty((n_components, *model.shape))
    model[h, v] = space.form().log_weights(bits)
    components[:, h, v] = times(bits, proposal.log_odds[:, space.free_bits].T).T
    moves = _hidden_moves(model, components, proposal)
    matrix = moves[np.ix_(h, h)] * np.exp(_normalized(model))[h, v]
    matrix[states, states] += np.maximum(1 - matrix.sum(axis=1), 0)
    return matrix


def _normalized(logs: np.ndarray) -> np.ndarray:
    return logs - log_sum_exp(logs)[..., None]


def _hidden_moves(model: np.ndarray, components: np.ndarray, proposal: Proposal) -> np.ndarray:
    """Return the probability of an accepted jump from each h to each.

    The log-weights of the model are (h, v), and those of the components (component, h, v).
    """
    joint = [t * model + (1 - t) * components for t in proposal.fractions]
    log_f = [log_sum_exp(logs) for logs in joint]
    log_shares = np.log(proposal.shares / proposal.shares.sum())
    log_q = _normalized(log_f[0])
    log_r = _normalized(log_shares + proposal.sharpness * log_q.T).T
    # Each of these has the axes (component, earlier states of the path, its last state).
    rising = np.exp(log_shares[:, None] + log_q)[:, None]
    falling = np.ones_like(rising)
    log_w = (log_f[1] - log_shares[:, None] - log_q)[:, None]
    for level in range(1, len(joint) - 1):
        v_given_h = _normalized(joint[level])
        h_given_v = _normalized(joint[level].swapaxes(1, 2))
        sweep = np.einsum("ahv,avk->ahk", np.exp(v_given_h), np.exp(h_given_v))[:, None]
        shape = len(log_q), -1, len(model)
        rising = (rising[..., None] * sweep).reshape(shape)
        falling = (falling[..., None] * sweep.swapaxes(2, 3)).reshape(shape)
        gain = (log_f[level + 1] - log_f[level])[:, None, None]
        log_w = (log_w[..., None] + gain).reshape(shape)
    falling = falling * np.exp(log_r)[:, None]
    log_w = log_w + log_r[:, None]
    if len(joint) == 2:  # then a weight does not depend on the component
        rising = rising.sum(axis=0)
        falling = falling.sum(axis=0)
        log_w = log_w[0]
    rising, falling, log_w = (x.reshape(-1, len(model)) for x in (rising, falling, log_w))
    accepted = np.exp(np.minimum(0, log_w - log_w[:, :, None, None]))
    return np.einsum("ph,phqk,qk->hk", falling, accepted, rising)
