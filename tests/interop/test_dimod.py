import unittest

import numpy as np
import pytest
from scipy import stats

import fastgibbs as fg

dimod = pytest.importorskip("dimod")

from fastgibbs.interop.dimod import GibbsSampler, from_bqm, to_bqm  # noqa: E402

LABELS = ["z", 3, ("a", 1), 0, frozenset([2])]
both_vartypes = pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])


@dimod.testing.load_sampler_bqm_tests(GibbsSampler)
class TestConformance(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(GibbsSampler())


def make_bqm(vartype, labels=LABELS):
    rng = np.random.default_rng(0)
    bqm = dimod.BQM(vartype)
    bqm.add_linear_from((label, rng.normal() / 2) for label in labels)
    for u in labels:
        bqm.add_quadratic_from((u, v, rng.normal() / 4) for v in labels if v != u)  # both orders
    bqm.offset = 1.5
    return bqm


def columns(samples, bqm):
    return samples.record.sample[:, [samples.variables.index(v) for v in bqm.variables]]


@both_vartypes
@pytest.mark.parametrize("labels", [LABELS, [2, 0, 1]])
def test_conversions_keep_every_energy(vartype, labels):
    bqm = make_bqm(vartype, labels)
    everything = dimod.ExactSolver().sample(bqm)
    model = from_bqm(bqm)
    assert np.allclose(model.energy(columns(everything, bqm)), everything.record.energy)
    assert to_bqm(model, bqm.variables) == bqm
    assert to_bqm(from_bqm(bqm, labels[::-1]), labels[::-1]) == bqm
    with pytest.raises(ValueError, match="variables once"):
        from_bqm(bqm, labels[:1] * len(labels))


def test_an_rbm_becomes_a_binary_model():
    rbm = fg.RBM([[1.0, -2.0], [0.0, 3.0]], [0.5, 1], [-1, 2])
    bqm = to_bqm(rbm)
    everything = dimod.ExactSolver().sample(bqm)
    assert np.allclose(rbm.energy(columns(everything, bqm)), everything.record.energy)
    with pytest.raises(ValueError, match="name of its own"):
        to_bqm(rbm, "aabc")


@both_vartypes
@pytest.mark.parametrize(
    "options",
    [{"beta": 0.6}, {"beta_range": (0.6, 0.6)}, {"beta": 0.6, "sampler": fg.Tempering()}],
)
def test_one_temperature_gives_the_boltzmann_distribution(vartype, options):
    bqm = make_bqm(vartype)
    samples = GibbsSampler().sample(bqm, num_reads=20_000, num_sweeps=30, seed=1, **options)
    energies = np.sort(dimod.ExactSolver().sample(bqm).record.energy)
    counts = np.bincount(np.searchsorted(energies, samples.record.energy - 1e-9), minlength=32)

    def pvalue(beta):
        weights = np.exp(-beta * energies)
        return stats.chisquare(counts, weights * counts.sum() / weights.sum()).pvalue

    assert pvalue(0.6) > 1e-5 > pvalue(0.7)


@both_vartypes
@pytest.mark.parametrize("options", [{}, {"beta_range": (0.1, 9)}, {"beta_schedule": [0, 1, 9]}])
def test_annealing_finds_the_ground_state_and_repeats(vartype, options):
    bqm, sampler = make_bqm(vartype, range(12)), GibbsSampler()
    samples = sampler.sample(bqm, num_reads=10, num_sweeps=200, seed=2, **options)
    assert len(samples) == 10
    assert samples.first.energy == pytest.approx(dimod.ExactSolver().sample(bqm).first.energy)
    again = sampler.sample(bqm, num_reads=10, num_sweeps=200, **samples.info, **options)
    assert again == samples


def test_initial_states_are_matched_by_label():
    bqm = dimod.BQM.from_ising({}, {("b", "a"): -1, ("c", "d"): -1})
    start = [{"d": -1, "a": 1, "c": -1, "b": 1}, {"a": -1, "b": -1, "c": 1, "d": 1}]
    samples = GibbsSampler().sample(bqm, beta=50, initial_states=start)
    assert [dict(sample) for sample in samples.samples(sorted_by=None)] == start
    assert len(GibbsSampler().sample(bqm, initial_states=start, num_reads=5)) == 5


def test_it_works_inside_a_composite():
    sampler = dimod.TruncateComposite(GibbsSampler(), 2)
    assert len(sampler.sample(make_bqm("SPIN"), num_reads=9, num_sweeps=5)) == 2


def test_an_unknown_keyword_warns():
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="annealing_time"):
        GibbsSampler().sample(make_bqm("SPIN"), num_sweeps=1, annealing_time=20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 1, "beta_range": (1, 2)}, "only one"),
        ({"beta_range": (0, 2)}, "two positive"),
        ({"num_reads": 0}, "num_reads"),
        ({"num_sweeps": 0}, "num_sweeps"),
        ({"sampler": fg.RandomScan()}, "pass beta"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        GibbsSampler().sample(make_bqm("SPIN"), **options)
