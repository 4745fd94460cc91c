"""Lists of small models, and the judge of their draws, that the tests of `sample_many` share."""

import numpy as np
from scipy import sparse, stats

import fastgibbs as fg
from fastgibbs._chains.members import Members

FALSE_ALARM = 1e-6  # for each list of traces
SHAPE = (3, 3)


def glasses(count, shape=SHAPE, seed=0, **options):
    """Each has its own signs, magnitude and offset."""
    rng = np.random.default_rng(seed)
    bonds = rng.choice([-1, 1], (count, len(shape), *shape))
    plain = [fg.Ising.lattice(shape, each * rng.uniform(0.5, 1), **options) for each in bonds]
    return [fg.Ising(model.couplings, offset=k) for k, model in enumerate(plain)]


def gaussians(count, shape=SHAPE, seed=0):
    """Each has its own couplings, missing bonds, fields and offset."""
    rng, full = np.random.default_rng(seed), (count, len(shape), *shape)
    bonds = rng.normal(0, 0.7, full) * (rng.random(full) < 0.8)
    plain = [fg.Ising.lattice(shape, each, rng.normal(0, 0.4, shape)) for each in bonds]
    return [fg.Ising(model.couplings, model.field, offset=k) for k, model in enumerate(plain)]


def dense(models):
    return [fg.Ising(m.couplings.toarray(), m.field, offset=m.offset) for m in models]


def complete(count, n=6, seed=0):
    upper = np.triu(np.random.default_rng(seed).normal(0, 0.5, (count, n, n)), 1)
    return [fg.Ising(each + each.T) for each in upper]


def bits(models):
    return [model.to_boltzmann() for model in models]


def unit_glasses(count, shape=SHAPE):
    """Couplings of 1 or -1, so that a conversion to bits rounds nothing."""
    signs = np.random.default_rng(1).choice([-1, 1], (count, len(shape), *shape))
    return [fg.Ising.lattice(shape, each) for each in signs]


def medley():
    """Two shared graphs in turn, then lone models of other classes and sizes, one of them twice."""
    rng = np.random.default_rng(2)
    rbm = fg.RBM(rng.normal(0, 0.7, (4, 3)), rng.normal(0, 0.5, 4))
    path = sparse.diags_array([0.8] * 4, offsets=1)
    in_turn = [m for pair in zip(glasses(9), gaussians(9, (2, 3)), strict=True) for m in pair]
    return [*in_turn, rbm, fg.Ising(path + path.T), *complete(1), rbm, fg.Ising([[0.0]], [0.3])]


def engines(models, sampler=None, n_chains=2):
    """Return the name of each engine that runs several different models."""
    members = Members(models, np.ones(len(models)), n_chains, sampler)
    return [
        members.samplers[part.members[0]]._engines(members.shared_graph(part.members), 1)[0].name
        for part in members.parts
        if part.is_mixed
    ]


def fits(traces, models=None):
    """Test each trace's draws, taken as independent, against its model's exact distribution."""
    p_values = []
    for trace, model in zip(traces, models or [trace.model for trace in traces], strict=True):
        index = (trace.states > 0) @ (1 << np.arange(model.n_units))
        p = fg.exact.probabilities(model, trace.beta)
        order = np.argsort(p)  # pool the states into eight bins of about equal weight
        bins = np.empty(len(p), int)
        bins[order] = np.unique((8 * np.cumsum(p[order]) - 1e-9) // 1, return_inverse=True)[1]
        expected = np.bincount(bins, p) * index.size
        found = np.bincount(bins[index].ravel(), minlength=len(expected))
        p_values.append(stats.chisquare(found, expected).pvalue if len(found) > 1 else 1.0)
    return min(p_values) > FALSE_ALARM / len(traces)
