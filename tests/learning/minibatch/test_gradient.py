"""Each method's mean gradient against its exact value."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._chains.engines.rbm_chains import RBMChains
from fastgibbs._learning.minibatch.learners import RBMLearner

N = 60_000
FALSE_ALARMS = 1e-6


def tolerance(n_parameters=100, n=N, span=1.0):
    """Bound, by Hoeffding, the error of means of n independent terms in a range of `span`."""
    return span * np.sqrt(np.log(2 * n_parameters / FALSE_ALARMS) / (2 * n))


def gap(a, b):
    def flat(g):
        parts = vars(g).values() if not isinstance(g, tuple) else g
        return np.concatenate([(x.toarray() if sparse.issparse(x) else x).ravel() for x in parts])

    return np.abs(flat(a) - flat(b)).max()


def states(n):
    return np.array(list(itertools.product([0, 1], repeat=n)))


RBM = fg.RBM([[2.1, -1.9], [1.8, 2.0], [-2.2, 1.7]], [-0.5, -1.5, 0.3], [-1.0, -0.6])
ROWS = np.array([[1, 0, 1], [0, 0, 0], [1, 0, 0], [1, 0, 0]])


def chances(p, outcomes):
    return np.where(outcomes[None], p[:, None], 1 - p[:, None]).prod(axis=2)


def after_sweeps(start, k, RBM=RBM):
    """The law of RBM's v after k block sweeps, written without the library."""
    v, h = states(3), states(2)
    up = chances(expit(v @ RBM.weights + RBM.hidden_bias), h)
    down = chances(expit(h @ RBM.weights.T + RBM.visible_bias), v)
    return start @ np.linalg.matrix_power(up @ down, k)


def gradient_for(law, RBM=RBM, data_law=None):
    v, weight = states(3), (DATA_LAW if data_law is None else data_law) - law
    s = expit(v @ RBM.weights + RBM.hidden_bias)
    return (v.T * weight) @ s, weight @ v, weight @ s


DATA_LAW = np.bincount(ROWS @ [4, 2, 1], minlength=8) / len(ROWS)
BATCH = np.tile(ROWS, (N // len(ROWS), 1))


@pytest.mark.parametrize("k", [1, 2, 5])
def test_cd_has_the_exact_k_step_expectation(k):
    slow, n = fg.RBM(np.full((3, 2), 3.0), -2.0, -4.5), 4 * N  # all off drifts to all on
    estimate = fg.gradient(slow, np.zeros((n, 3), bool), fg.CD(k), seed=k)
    off = np.eye(8)[0]
    gaps = [
        gap(estimate, gradient_for(after_sweeps(off, j, slow), slow, off))
        for j in (k - 1, k, k + 1)
    ]
    assert gaps[1] < tolerance(n=n) < min(gaps[0], gaps[2])


@pytest.mark.parametrize(("burn_in", "n_draws"), [(0, 1), (0, 3), (1, 2), (40, 2)])
def test_long_run_averages_the_draws_after_its_burn_in(burn_in, n_draws):
    laws = [after_sweeps(np.full(8, 1 / 8), burn_in + 1 + draw) for draw in range(n_draws)]
    estimate = fg.gradient(RBM, ROWS, fg.LongRun(burn_in, n_draws, N), seed=0)
    assert gap(estimate, gradient_for(np.mean(laws, axis=0))) < tolerance()


@pytest.mark.parametrize("sampler", [None, fg.RandomScan(), fg.Tempering([0.3, 1])], ids=str)
def test_pcd_in_equilibrium_gives_the_enumerated_gradient(sampler):
    chains = fg.Chains(RBM, N, sampler=sampler, seed=1)
    chains.advance(40)
    estimate = fg.gradient(RBM, ROWS, fg.PCD(2, sampler=sampler), chains=chains)
    assert gap(estimate, fg.exact.gradient(RBM, ROWS)) < tolerance()
    assert chains.sweeps_done == 42
    # The hidden probabilities are those of the chains' final v, and not of the one before.
    law = np.bincount(chains.states[:, :3] @ [4, 2, 1], minlength=8) / N
    assert gap(estimate, gradient_for(law)) < 1e-4


def test_the_mean_update_of_fit_is_the_enumerated_gradient():
    rates = iter([0.0] * 41 + [1.0])  # one call checks the schedule, and 40 updates only mix
    moved = fg.fit(
        ROWS, model=RBM, method=fg.PCD(1, N), epochs=41, learning_rate=lambda _: next(rates),
        weight_decay=0, center=False, seed=0,
    ).model  # fmt: skip
    step = tuple(getattr(moved, name) - getattr(RBM, name) for name in RBM._keywords)
    assert gap(step, fg.exact.gradient(RBM, ROWS)) < tolerance()


def test_a_planted_wrong_sign_fails(monkeypatch):
    add = RBMLearner.add
    monkeypatch.setattr(
        RBMLearner, "add", lambda self, rows, share, *x: add(self, rows, -share, *x)
    )
    estimate = fg.gradient(RBM, BATCH, fg.CD(1), seed=0)
    assert gap(estimate, gradient_for(after_sweeps(DATA_LAW, 1))) > 10 * tolerance()


def test_a_planted_shared_stream_fails(monkeypatch):
    make = RBMChains.__init__

    def one_stream(self, live, n, key):
        make(self, live, n, key._replace(forced=np.full(n, 2**31, np.uint32)))

    monkeypatch.setattr(RBMChains, "__init__", one_stream)
    estimate = fg.gradient(RBM, BATCH, fg.CD(1), seed=0)
    assert gap(estimate, gradient_for(after_sweeps(DATA_LAW, 1))) > tolerance()


def pairwise(kind):
    rng = np.random.default_rng(3)
    matrix = np.triu(rng.normal(0, 0.8, (6, 6)), 1)
    if "sparse" in kind:
        matrix[0, 2:5] = matrix[2, 3] = 0
    matrix += matrix.T
    matrix = sparse.csr_array(matrix) if "sparse" in kind else matrix
    bias, rows = rng.normal(0, 0.5, 6), rng.integers(0, 2, (4, 6))
    if "ising" in kind:
        return fg.Ising(matrix / 2, bias), 2 * rows - 1
    n_hidden = 3 * ("hidden" in kind)
    return fg.BoltzmannMachine(matrix, bias, n_hidden=n_hidden), rows[:, : 6 - n_hidden]


@pytest.mark.parametrize("kind", ["visible", "hidden", "sparse hidden", "ising", "sparse ising"])
@pytest.mark.parametrize("method", [fg.LongRun(40, 2), fg.CD(40), fg.PCD(40)], ids=str)
def test_pairwise_gradients_match_enumeration(kind, method):
    model, rows = pairwise(kind)
    chains = fg.Chains(model, N, seed=2) if isinstance(method, fg.PCD) else None
    estimate = fg.gradient(model, np.tile(rows, (N // 4, 1)), method, chains=chains, seed=0)
    truth = fg.exact.gradient(model, rows)
    assert type(estimate) is type(truth)
    assert gap(estimate, truth) < tolerance(span=2.0)  # spins, or two sampled phases
    assert gap(estimate, tuple(-x for x in vars(truth).values())) > 10 * tolerance(span=2.0)
    assert sparse.issparse(next(iter(vars(estimate).values()))) == ("sparse" in kind)


def test_each_phase_is_averaged_over_its_own_count():
    zero = fg.RBM(np.zeros((64, 1)))
    steps = [
        fg.gradient(zero, np.full((1, 64), 0.5), fg.LongRun(0, 1, 10), seed=seed).visible_bias
        for seed in range(200)
    ]
    assert abs(np.mean(steps)) < tolerance(1, 200 * 64, span=2.0)


def test_chains_take_the_new_model():
    chains, new = fg.Chains(RBM, 8, seed=0), fg.RBM(np.zeros((3, 2)), [30, -30, 30])
    estimate = fg.gradient(new, [[0, 0, 0]], fg.PCD(), chains=chains)
    assert chains.model is new
    np.testing.assert_allclose(estimate.visible_bias, [-1, 0, -1])


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (fg.PCD(), None, "needs chains"),
        (fg.CD(), {}, "starts its own chains"),
        (fg.PCD(), {"beta": 2.0}, "beta"),
        (fg.PCD(), {"init": [0, 0, 0], "clamp": [True, False, False]}, "free chains"),
        (fg.PCD(1, 5), {}, "4 chains"),
        (fg.PCD(sampler=fg.RandomScan()), {}, "give the sampler to Chains"),
    ],
)
def test_chains_must_fit_the_method(method, options, message):
    chains = None if options is None else fg.Chains(RBM, 4, **options)
    with pytest.raises(ValueError, match=message):
        fg.gradient(RBM, ROWS, method, chains=chains)


def test_methods_are_checked_immutable_settings():
    assert fg.PCD(np.int64(2)) == fg.PCD(2) != fg.CD(2)
    with pytest.raises(AttributeError):
        fg.CD().k = 2
    for make in (lambda: fg.CD(0), lambda: fg.LongRun(-1, 1), lambda: fg.PCD(1, 0)):
        with pytest.raises(ValueError, match="at least"):
            make()
    for make in (lambda: fg.CD(1.5), lambda: fg.PCD(sampler="gibbs")):
        with pytest.raises(TypeError, match="must be"):
            make()
    with pytest.raises(TypeError, match=r"such as CD\(1\)"):
        fg.gradient(RBM, ROWS, fg.CD)
    with pytest.raises(ValueError, match="limit"):
        fg.gradient(RBM, ROWS, fg.LongRun(1, 1, 2**31))
