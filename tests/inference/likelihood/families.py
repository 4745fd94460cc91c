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


def potts_clique_log_z(n, weight, fields, most):
    """The log of the part of Z in which no code has more than `most` of the n units."""
    k, logs = np.arange(n + 1), np.where(np.arange(n + 1), -np.inf, gammaln(n + 1))
    for field in fields:
        own = np.where(k <= most, field * k + weight * k * (k - 1) / 2 - gammaln(k + 1), -np.inf)
        logs = logsumexp(np.where(k[:, None] >= k, logs[k[:, None] - k] + own, -np.inf), axis=1)
    return logs[n]


def two_phase_potts(rng, log_odds):
    """Equal codes attract, and the ordered phases together have these log-odds."""
    n, q = rng.integers(24, 48), rng.integers(5, 13)
    fields = rng.normal(size=q) / n

    def excess(weight):
        whole, disordered = (potts_clique_log_z(n, weight, fields, most) for most in (n, n // 2))
        return whole - disordered - np.logaddexp(0, log_odds)

    weight = brentq(excess, 0, 1, xtol=1e-5)
    model = fg.Potts(np.kron(weight * (1 - np.eye(n)), np.eye(q)), np.tile(fields, n), n_states=q)
    return model, potts_clique_log_z(n, weight, fields, n)


def as_categorical(rng, rbm, log_z):
    """Split each visible unit's state 0 into several that share its weight."""
    sizes = rng.integers(2, 7, rbm.n_visible)
    weights, bias = np.zeros((sizes.sum(), rbm.n_hidden)), -np.log(sizes - 1).repeat(sizes)
    ones = np.cumsum(sizes) - 1
    weights[ones], bias[ones] = rbm.weights, rbm.visible_bias
    return fg.CategoricalRBM(weights, bias, rbm.hidden_bias, n_states=sizes), log_z


def shuffled(rng, model, log_z):
    """Give each unit's states a random order, so that no phase has one code in all units."""
    sizes = model.n_states
    order = np.argsort(np.arange(len(sizes)).repeat(sizes) + rng.random(sizes.sum()))
    if isinstance(model, fg.Potts):
        return fg.Potts(model.couplings[order][:, order], model.field[order], n_states=sizes), log_z
    parts = model.weights[order], model.visible_bias[order], model.hidden_bias
    return fg.CategoricalRBM(*parts, n_states=sizes), log_z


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

    first, _, rest = family.partition(" ")
    changes = {"flipped": flipped, "shuffled": shuffled, "categorical": as_categorical}
    if first in changes:
        return changes[first](rng, *draw(rest, rng))
    if family.startswith("spins of "):
        model, log_z = draw(family.removeprefix("spins of "), rng)
        return model.to_ising(), log_z
    if family == "blocks":
        return side_by_side(*(two_phase_rbm(rng, odds()) for _ in range(3)))
    makers = {"rbm": two_phase_rbm, "clique": two_phase_clique, "potts": two_phase_potts}
    return makers[family](rng, odds())


FAMILIES = ["rbm", "flipped rbm", "flipped clique", "spins of flipped rbm", "flipped blocks"]
CATEGORICAL_FAMILIES = ["shuffled potts", "shuffled categorical flipped rbm"]
