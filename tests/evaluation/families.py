"""Models with first-order transitions, whose log Z is a sum over counts of units."""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import gammaln, logsumexp

import fastgibbs as fg


def log_choose(n):
    k = np.arange(n + 1)
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def rbm_terms(n_visible, n_hidden, weight, b, c):
    """The log of the part of Z in which k hidden units are on, for each k."""
    k = np.arange(n_hidden + 1)
    return log_choose(n_hidden) + c * k + n_visible * np.logaddexp(0, b + weight * k)


def clique_terms(n, weight, bias):
    k = np.arange(n + 1)
    return log_choose(n) + bias * k + weight * k * (k - 1) / 2


def tilted(terms, log_odds):
    """The bias at which the upper half of the counts has these log-odds against the lower."""

    def excess(bias):
        lower, upper = np.array_split(terms(bias), 2)
        return logsumexp(upper) - logsumexp(lower) - log_odds

    return brentq(excess, -1000, 1000)


def uniform_rbm(n_visible, n_hidden, weight, b, c):
    weights = np.full((n_visible, n_hidden), weight)
    model = fg.RBM(weights, np.full(n_visible, b), np.full(n_hidden, c))
    return model, logsumexp(rbm_terms(n_visible, n_hidden, weight, b, c))


def two_phase_rbm(rng, log_odds):
    n_visible, n_hidden = rng.integers(30, 90), rng.integers(28, 60)
    weight = rng.uniform(0.25, 1.0)
    b = -weight * n_hidden * rng.uniform(-0.02, 0.6)
    c = tilted(lambda c: rbm_terms(n_visible, n_hidden, weight, b, c), log_odds)
    return uniform_rbm(n_visible, n_hidden, weight, b, c)


def two_phase_clique(rng, log_odds):
    n = rng.integers(32, 120)
    weight = rng.uniform(5, 30) / n
    bias = tilted(lambda bias: clique_terms(n, weight, bias), log_odds)
    model = fg.BoltzmannMachine(weight * (1 - np.eye(n)), np.full(n, bias))
    return model, logsumexp(clique_terms(n, weight, bias))


def side_by_side(*pairs):
    """Independent RBMs as one, which has every combination of their phases."""
    models, log_zs = zip(*pairs, strict=True)
    b, c = (
        np.concatenate([getattr(m, k) for m in models]) for k in ("visible_bias", "hidden_bias")
    )
    return fg.RBM(block_diag(*(m.weights for m in models)), b, c), sum(log_zs)


def flipped(rng, model, log_z):
    """Replace x by 1 - x in a random half of the units, so that no phase is all on or all off."""
    flips = rng.random(model.n_units) < 0.5
    signs, pairwise = 1 - 2 * flips, model.to_boltzmann()
    weights = pairwise.weights * np.outer(signs, signs)
    bias = signs * (pairwise.bias + pairwise.weights @ flips)
    log_z += float(model.energy(flips))
    if not isinstance(model, fg.RBM):
        return fg.BoltzmannMachine(weights, bias), log_z
    n = model.n_visible
    return fg.RBM(weights[:n, n:], bias[:n], bias[n:]), log_z


def draw(family, rng):
    """Return a model of the family, with its phases within 12 nats of each other, and its log Z."""

    def odds():
        return rng.uniform(-4, 12) * rng.choice([-1, 1])

    if family.startswith("flipped "):
        return flipped(rng, *draw(family.removeprefix("flipped "), rng))
    if family.startswith("spins of "):
        model, log_z = draw(family.removeprefix("spins of "), rng)
        return model.to_ising(), log_z
    if family == "blocks":
        return side_by_side(*(two_phase_rbm(rng, odds()) for _ in range(3)))
    return {"rbm": two_phase_rbm, "clique": two_phase_clique}[family](rng, odds())


FAMILIES = ["rbm", "flipped rbm", "flipped clique", "spins of flipped rbm", "flipped blocks"]
