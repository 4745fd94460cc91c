"""Exact results from outside the package, for tests to judge it by."""

import numpy as np
from scipy.special import logsumexp

CRITICAL_BETA = np.log(1 + np.sqrt(2)) / 2


def kaufman_log_partition(shape, beta):
    """ln Z of the m x n Ising torus with coupling 1 and no field (Kaufman 1949)."""
    m, n = shape
    level = np.arange(1, 2 * n)
    gamma = np.empty(2 * n)
    gamma[0] = 2 * beta + np.log(np.tanh(beta))
    gamma[1:] = np.arccosh(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(np.pi * level / n))
    logs, factors = [], []
    for half in (m * gamma[1::2] / 2, m * gamma[0::2] / 2):
        # A product of 2 sinh is the product of 2 cosh times the product of tanh.
        logs += [np.logaddexp(half, -half).sum()] * 2
        factors += [1.0, np.tanh(half).prod()]
    return m * n / 2 * np.log(2 * np.sinh(2 * beta)) + logsumexp(logs, b=factors) - np.log(2)


def kaufman_mean_energy(shape, beta, step=1e-5):
    """The mean total energy of that torus, -d ln Z / d beta, by a central difference."""
    below, above = (kaufman_log_partition(shape, beta + shift) for shift in (-step, step))
    return (below - above) / (2 * step)
