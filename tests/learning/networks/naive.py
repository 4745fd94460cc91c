"""Slow, obvious twins of the network code. Parameters are the biases, then the upper triangle."""

import numpy as np
from scipy import stats
from scipy.special import log_expit, logsumexp

FALSE_ALARM = 1e-6  # for each comparison
Z = stats.norm.isf(FALSE_ALARM / 2)


def states(n):
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(float)


def statistics(x):
    i, j = np.triu_indices(x.shape[-1], 1)
    return np.concatenate([x, x[..., i] * x[..., j]], axis=-1)


def flat(weights, bias):
    return np.concatenate([bias, weights[..., *np.triu_indices(bias.shape[-1], 1)]], axis=-1)


def square(theta, n):
    weights = np.zeros((n, n))
    weights[np.triu_indices(n, 1)] = theta[n:]
    return weights + weights.T


def completions(rows):
    """(state, row): whether the state agrees with the cells that the row has."""
    every = states(rows.shape[1])[:, None]
    return ((every == rows) | np.isnan(rows)).all(axis=-1)


def log_probabilities(theta, rows):
    """(..., row), with missing cells summed out."""
    logs = theta @ statistics(states(rows.shape[1])).T
    seen = np.stack([logsumexp(logs[..., fits], axis=-1) for fits in completions(rows).T], axis=-1)
    return seen - logsumexp(logs, axis=-1, keepdims=True)


def half_pseudolikelihoods(theta, rows):
    n = rows.shape[1]
    return log_expit((2 * rows - 1) * (rows @ square(theta, n) + theta[:n])).sum(axis=1) / 2


def jacobian(f, x, step=1e-5):
    return np.array([(f(x + d) - f(x - d)) / (2 * step) for d in step * np.eye(len(x))]).T


def draw(theta, n, n_rows, rng, missing=0.0):
    logs = statistics(states(n)) @ theta
    rows = rng.choice(states(n), n_rows, p=np.exp(logs - logsumexp(logs)))
    return np.where(rng.random(rows.shape) < missing, np.nan, rows)


def two_phases(n, weight):
    """Units that are mostly all off, or all on."""
    return flat(np.full((n, n), weight), np.full(n, 0.05 - weight * (n - 1) / 2))
