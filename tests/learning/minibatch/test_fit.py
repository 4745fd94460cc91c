"""The training loop: its steps against a slow twin, its data, and what it learns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import fastgibbs as fg
from fastgibbs._data.table import as_table
from fastgibbs._kernels.base.bits import from_words, to_words
from fastgibbs._learning.minibatch.dataset import Dataset
from fastgibbs._learning.minibatch.learners import RBMLearner, fit_learner
from fastgibbs._models import parameters


def bars(n_rows, seed=0):
    """Bars and stripes on 3x3: 14 images, of which two come twice as often."""
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 2, (n_rows, 3, 1)).repeat(3, axis=2)
    images[::2] = images[::2].transpose(0, 2, 1).copy()
    return images.reshape(n_rows, 9)


def assert_same(a, b):
    for x, y in zip(parameters(a).values(), parameters(b).values(), strict=True):
        np.testing.assert_array_equal(*(z.toarray() if sparse.issparse(z) else z for z in (x, y)))


def quick(data, **options):
    return fg.fit(data, **({"n_hidden": 5, "epochs": 3, "batch_size": 10, "seed": 0} | options))


def shrink(weights, amount):
    return np.sign(weights) * np.maximum(np.abs(weights) - amount, 0)


@pytest.mark.parametrize(("momentum", "n_samples"), [(0.0, 7), (0.8, 7), (0.8, 300)])
def test_rbm_steps_follow_their_formulas(momentum, n_samples):
    rng = np.random.default_rng(0)
    w, b, c = rng.normal(0, 0.2, (70, 66)), rng.normal(size=70), rng.normal(size=66)
    live, m = RBMLearner(fg.RBM(w, b, c), None, momentum), rng.random(70)
    live.center(m)
    offset, vw, vb, vc = expit(m @ w + c), 0, 0, 0
    rate, l2, l1 = 0.1, 0.05, 0.01
    for _ in range(3):
        data, samples = rng.random((13, 70)) < 0.3, rng.random((n_samples, 70)) < 0.6
        live.add(to_words(data), 1 / len(data))
        live.add(to_words(samples), -1 / len(samples))
        live.ascend(rate, l2, l1)

        sd, sm = expit(data @ w + c), expit(samples @ w + c)
        offset += 0.01 * (sd.mean(0) - offset)
        gw = (data - m).T @ (sd - offset) / len(data) - (samples - m).T @ (sm - offset) / n_samples
        vw = momentum * vw + gw - l2 * w
        vb = momentum * vb + data.mean(0) - samples.mean(0)
        vc = momentum * vc + sd.mean(0) - sm.mean(0)
        dw = shrink(w + rate * vw, rate * l1 / (1 - momentum)) - w
        w, b, c = w + dw, b + rate * vb - dw @ offset, c + rate * vc - m @ dw
    for ours, twin in zip(live.parameters(), (w, b, c), strict=True):
        np.testing.assert_allclose(ours, twin, atol=2e-5)
    assert live.weight_rms() == pytest.approx(np.sqrt(np.mean(w**2)), rel=1e-4)


@pytest.mark.parametrize("kind", [fg.Ising, fg.BoltzmannMachine])
def test_pairwise_steps_follow_their_formulas(kind):
    rng = np.random.default_rng(0)
    w, b, share = np.triu(rng.normal(0, 0.2, (9, 9)), 1), rng.normal(size=9), rng.random(9)
    w, own = w + w.T, (lambda x: 2 * x - 1) if kind is fg.Ising else (lambda x: 1 * x)
    live, m, vw, vb = fit_learner(kind(w, b), None, 0.5), own(share), 0, 0
    live.center(share)
    steps = w  # with no hidden units the L1 penalty is cumulative
    for n_updates in (1, 2, 3):
        data, samples = rng.random((13, 9)) < 0.3, rng.random((70, 9)) < 0.6
        live.add(to_words(data), 1 / 13)
        live.add(to_words(samples), -1 / 70)
        live.ascend(0.1, 0.05, 0.01)

        x, y = own(data) - m, own(samples) - m
        vw = 0.5 * vw + (x.T @ x / 13 - y.T @ y / 70) * (1 - np.eye(9)) - 0.05 * w
        vb = 0.5 * vb + x.mean(0) - y.mean(0)
        steps = steps + 0.1 * vw
        dw = shrink(steps, n_updates * 0.1 * 0.01 / 0.5) - w
        w, b = w + dw, b + 0.1 * vb - dw @ m
    for ours, twin in zip(parameters(live.model()).values(), (w, b), strict=False):
        np.testing.assert_allclose(ours, twin, atol=1e-12)


def test_a_short_batch_takes_a_whole_step():
    # The chains stay at 0 and the data is 1, so each of the two batches moves the bias by the rate.
    first = fg.RBM([[1e-9]], [-50.0])
    plain = {"learning_rate": 1, "center": False, "scale_steps": False}
    result = fg.fit(np.ones((13, 1)), model=first, epochs=1, batch_size=10, **plain)
    assert result.model.visible_bias[0] == pytest.approx(-48, abs=1e-4)


def test_the_default_fit_learns_bars_and_stripes():
    model = fg.fit(bars(2000), 12, seed=0).model
    assert fg.exact.log_likelihood(model, bars(2000, seed=1)).value > -3.2  # -2.6 at best; -6.2


@pytest.mark.parametrize(
    "method",
    [fg.CD(3), fg.LongRun(10, 2), fg.PCD(sampler=fg.Tempering(n_replicas=3))],
    ids=["cd", "long run", "tempering"],
)
def test_every_method_learns(method):
    data = bars(1000)
    model = quick(data, n_hidden=12, method=method, epochs=40, batch_size=50, learning_rate=0.5)
    assert fg.exact.log_likelihood(model.model, data).value > -4.5


def test_an_ising_fit_recovers_its_couplings_and_keeps_its_graph():
    rng = np.random.default_rng(0)
    blank = fg.Ising.lattice((3, 3), coupling=0.0)
    upper = sparse.triu(fg.Ising.lattice((3, 3)).couplings, 1, format="csr")
    upper.data = rng.normal(0, 0.3, upper.nnz)
    truth = fg.Ising(upper + upper.T, rng.normal(0, 0.2, 9))
    codes = rng.choice(512, 20_000, p=fg.exact.probabilities(truth))
    spins = 2 * (codes[:, None] >> np.arange(9) & 1) - 1
    for first in (blank, fg.Ising(np.zeros((9, 9)))):
        model = fg.fit(
            spins, model=first, epochs=20, batch_size=500, learning_rate=decay, seed=0
        ).model
        # The standard error of each estimate is below 0.01.
        assert abs(model.couplings - truth.couplings).max() < 0.05
        assert abs(model.field - truth.field).max() < 0.05
        assert sparse.issparse(model.couplings) == (first is blank)


def decay(done):
    return 0.1 * (1 - done)


def test_l1_makes_zeros_and_the_graph_keeps_them():
    first = fg.Ising.lattice(8, coupling=0.3)
    spins = np.random.default_rng(0).choice([-1, 1], (500, 8))
    with pytest.warns(UserWarning, match="learned nothing"):
        model = fg.fit(spins, model=first, epochs=10, learning_rate=0.1, l1_decay=1.0, seed=0).model
    assert model.couplings.nnz == 16
    assert not model.couplings.data.any()


def test_l1_leaves_absent_edges_at_exactly_zero():
    rng = np.random.default_rng(0)
    i, j = rng.permutation(np.transpose(np.triu_indices(50, 1)))[:75].T
    truth = np.zeros((50, 50))
    truth[i, j] = truth[j, i] = rng.choice([-0.4, 0.4], 75)
    chains = fg.Chains(fg.Ising(truth), 5120, seed=0)
    chains.advance(100)
    blank = fg.Ising(np.zeros((50, 50)))
    found = fg.fit(chains.states, model=blank, l1_decay=0.06, epochs=20, seed=0).model.couplings
    np.testing.assert_array_equal(np.sign(found[i, j]), np.sign(truth[i, j]))
    # The penalty weakens true edges, so the optimum itself has a few that bridge two of them.
    assert np.count_nonzero(found[truth == 0]) // 2 < 115


def test_hidden_units_learn_what_pairs_cannot():
    parity = np.tile([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]], (50, 1))
    first = fg.BoltzmannMachine(np.zeros((7, 7)), n_hidden=4)
    options = {"epochs": 800, "batch_size": 200, "learning_rate": lambda done: 6 * (1 - done)}
    model = fg.fit(parity, model=first, weight_decay=0, seed=0, **options).model
    assert model.n_hidden == 4
    assert fg.exact.log_likelihood(model, parity).value > -1.8  # pairs alone give -2.08


@pytest.mark.parametrize("method", [fg.CD(2), fg.PCD(2), fg.LongRun(1, 2)], ids=str)
def test_bits_do_not_depend_on_threads(method):
    data = np.random.default_rng(0).random((700, 200))
    one, two = (
        quick(data, n_hidden=130, batch_size=300, method=method, momentum=0.5, threads=threads)
        for threads in (1, 2)
    )
    assert_same(one.model, two.model)


def test_the_settings_repeat_the_run_and_global_state_is_untouched():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first = fg.fit(bars(150), 4, epochs=5)
    assert_same(first.model, fg.fit(bars(150), 4, **first.settings).model)
    assert not np.array_equal(first.model.weights, fg.fit(bars(150), 4, epochs=5).model.weights)
    np.testing.assert_array_equal(before, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist, np.asfortranarray, pd.DataFrame, sparse.csc_matrix, sparse.coo_array,
        lambda x: x.astype(bool), lambda x: x.astype(np.float16), lambda x: x.repeat(2, 1)[:, ::2],
    ],
)  # fmt: skip
def test_any_array_like_gives_the_same_model(convert):
    assert_same(quick(convert(bars(50))).model, quick(bars(50)).model)


def test_grey_levels_are_drawn_anew_each_epoch():
    data = np.zeros((6000, 70))  # several blocks, and the first is binary
    data[:, 0], data[4000:, 69] = 1, 0.25
    rows = Dataset(as_table(data))
    first, second = (from_words(rows.draw(np.arange(6000), 1, epoch, 1), 70) for epoch in (0, 1))
    np.testing.assert_allclose(rows.mean, data.mean(axis=0))
    np.testing.assert_array_equal(first[:4000], data[:4000])
    # Hoeffding: each mean of 2000 misses by 0.06 with probability 1e-6.
    assert abs(first[4000:, 69].mean() - 0.25) < 0.06
    assert abs((first & second)[4000:, 69].mean() - 0.25**2) < 0.06


def test_binary_data_stays_packed():
    data = np.zeros((100_000, 256), np.uint8)
    quick(data[:10])
    tracemalloc.start()
    quick(data, epochs=1, batch_size=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 2


def test_constant_columns_and_single_rows_stay_finite():
    for data in ([[0, 1, 1]], [[0, 1, 0], [0, 1, 1]] * 20):
        model = quick(data, epochs=50, weight_decay=0).model
        assert fg.exact.log_likelihood(model, data).value > -1


def test_zero_weights_do_not_keep_hidden_units_identical():
    weights = quick(bars(50), n_hidden=None, model=fg.RBM(np.zeros((9, 2)))).model.weights
    assert not np.allclose(weights[:, 0], weights[:, 1])
    ring = fg.BoltzmannMachine(fg.Ising.lattice(11, coupling=0.0).couplings, n_hidden=2)
    weights = quick(bars(50), n_hidden=None, model=ring, learning_rate=0).model.weights
    assert weights.nnz == np.count_nonzero(weights.data) == 22


def test_history_schedule_callback_and_progress(capsys):
    seen = []

    def callback(result):
        seen.append(result)
        return len(seen) == 3 or seen  # only True stops

    result = quick(bars(25), epochs=4, learning_rate=decay, callback=callback, progress=True)
    assert list(result.history) == ["epoch", "updates", "learning_rate", "weight_rms", "train"]
    np.testing.assert_array_equal(result.history["updates"], [3, 6, 9])
    np.testing.assert_allclose(result.history["learning_rate"], decay(np.array([2, 5, 8]) / 12))
    assert [len(earlier.history["epoch"]) for earlier in seen] == [1, 2, 3]
    assert_same(seen[-1].model, result.model)
    assert "9/12" in capsys.readouterr().err
    quick(bars(25))
    assert capsys.readouterr() == ("", "")


def test_validation_returns_the_best_model():
    rng = np.random.default_rng(0)
    train, held_out = rng.integers(0, 2, (2, 12, 10))  # noise: all learning is overfitting
    options = {"n_hidden": 12, "epochs": 500, "learning_rate": 0.1, "validation": held_out}
    with pytest.warns(UserWarning, match="independent units"):
        result = quick(train, weight_decay=0, **options)
    scores = result.history["validation"]
    assert np.nanmax(scores) > scores[-1] + 1
    assert fg.exact.log_likelihood(result.model, held_out).value == np.nanmax(scores)


def test_validation_chooses_the_penalties():
    train, held_out = bars(90), bars(90, 1)  # free of noise, so the usual penalties are too strong
    options = {"n_hidden": 12, "epochs": 100, "batch_size": 30, "learning_rate": 0.5}
    usual, result = quick(train, **options), quick(train, validation=held_out, **options)
    assert result.settings["weight_decay"] < usual.settings["weight_decay"]
    assert fg.exact.log_likelihood(usual.model, held_out).value < result.history["validation"][-1]
    assert_same(result.model, fg.fit(train, 12, validation=held_out, **result.settings).model)


def test_validation_by_ais_is_close_to_the_exact_score(monkeypatch):
    monkeypatch.setattr("fastgibbs._learning.minibatch.scoring._AFFORDABLE", 0)
    result = quick(bars(100), epochs=1, weight_decay=0, learning_rate=2, validation=bars(50, 1))
    truth = fg.exact.log_likelihood(result.model, bars(50, 1)).value
    assert 0 < abs(result.history["validation"][-1] - truth) < 0.05


@pytest.mark.parametrize(
    "method", [None, fg.CD(), fg.LongRun(1, 1), fg.PCD(sampler=fg.Tempering([0.5, 1]))], ids=str
)
@pytest.mark.parametrize("model", [fg.RBM(np.zeros((9, 4))), fg.BoltzmannMachine(np.zeros((9, 9)))])
def test_a_rate_that_could_overflow_is_refused(model, method):
    for rate in (1e38, lambda done: 1e38 if done else 0.1):
        with pytest.raises(ValueError, match=r"learning_rate.* must be at most 1e\+06, got 1e\+38"):
            fg.fit(bars(10), model=model, method=method, learning_rate=rate)


@pytest.mark.parametrize("model", [fg.RBM(np.zeros((9, 4))), fg.BoltzmannMachine(np.zeros((9, 9)))])
def test_divergence_names_the_setting(model):
    with pytest.raises(FloatingPointError, match=r"lower learning_rate.*momentum"):
        fg.fit(bars(100), model=model, learning_rate=300, momentum=0.5, weight_decay=0, seed=0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"data": [[0, 255]]}, ValueError, "/ 255"),
        ({"data": [[0, np.nan]]}, ValueError, "NaN"),
        ({"data": [[1, -1]]}, ValueError, "data > 0"),
        ({"data": [0, 1]}, ValueError, "2-D"),
        ({"data": np.zeros((0, 3))}, ValueError, "empty"),
        ({"n_hidden": None}, ValueError, "either n_hidden"),
        ({"n_hidden": fg.RBM([[1.0]])}, TypeError, "model="),
        ({"n_hidden": 10**9}, ValueError, "limit"),
        ({"model": fg.RBM([[1.0]])}, ValueError, "either n_hidden"),
        ({"n_hidden": None, "model": fg.RBM([[1.0]])}, ValueError, "1 columns"),
        ({"n_hidden": None, "model": fg.Ising.lattice(2)}, ValueError, r"-1 and \+1"),
        ({"validation": [[0, 1, 1]]}, ValueError, "validation must have 2 columns"),
        ({"epochs": 0}, ValueError, "epochs"),
        ({"batch_size": 0.5}, TypeError, "batch_size"),
        ({"batch_size": 10**12}, ValueError, "limit"),
        ({"learning_rate": -1}, ValueError, "learning_rate"),
        ({"learning_rate": 1e30, "weight_decay": 0}, ValueError, "learning_rate"),
        ({"learning_rate": lambda done: np.nan if done else 0.1}, ValueError, r"learning_rate\(0"),
        ({"learning_rate": 1, "weight_decay": 3}, ValueError, "weight_decay"),
        ({"momentum": 1}, ValueError, "below 1"),
        ({"center": "no"}, TypeError, "center"),
        ({"callback": 3}, TypeError, "callback"),
        ({"method": "pcd"}, TypeError, "method"),
    ],
)
def test_bad_input_names_the_fix(options, error, message):
    with pytest.raises(error, match=message):
        quick(**({"data": [[0, 1]]} | options))


def test_a_stack_trains_each_layer_on_the_one_below(tmp_path):
    data = np.repeat(np.eye(3), 4, axis=1)[np.arange(600) % 3]
    options = {"epochs": 200, "method": fg.CD(5), "weight_decay": 1e-4, "store": tmp_path}
    dbn = fg.fit_dbn(data, [8, 6], validation=data[:9], seed=0, **options)
    samples = dbn.generate(200, n_sweeps=100, seed=0)
    assert (samples[:, None] == data[:3]).all(axis=2).any(axis=1).mean() > 0.8
    again = fg.fit_dbn(data, [8, 6], validation=data[:9], **options)
    assert_same(again.rbms[1], dbn.rbms[1])
    for sizes in (8, [], [8, 0]):
        with pytest.raises((TypeError, ValueError), match="n_hidden"):
            fg.fit_dbn(data, sizes)


def test_a_stack_past_the_limit_is_refused_before_any_layer_is_trained():
    seen = []
    with pytest.raises(ValueError, match="limit"):
        fg.fit_dbn(np.eye(3), [2, 10**9], callback=seen.append)
    assert not seen
