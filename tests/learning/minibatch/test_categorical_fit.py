"""Training categorical RBMs, and weighted rows, against slow exact sums."""

import numpy as np
import pandas as pd
import pytest

import fastgibbs as fg
from fastgibbs._data.table import as_table
from fastgibbs._learning.minibatch.dataset import Dataset
from tests.categorical import (
    all_states,
    random_categorical_rbm,
    random_potts,
    slow_probabilities,
)

N_STATES = [3, 2, 4]
TRUE = random_categorical_rbm(N_STATES, 2, seed=3, scale=1.5)
VISIBLE = all_states(TRUE)[:24, :3]
QUICK = {"epochs": 3, "weight_decay": 0.01, "seed": 0}


def visible_probabilities(model):
    return slow_probabilities(model).reshape(-1, 24).sum(axis=0)


def rows_of(model, n):
    return VISIBLE[np.random.default_rng(0).choice(24, n, p=visible_probabilities(model))]


def divergence(p, q):
    return np.sum(p * np.log(p / q))


def moments(model, p):
    """The means of z h', z and h in one vector, if the visible states have the distribution p."""
    z = np.hstack([np.eye(n)[column] for n, column in zip(N_STATES, VISIBLE.T, strict=True)])
    h = 1 / (1 + np.exp(-z @ model.weights - model.hidden_bias))
    return np.concatenate([((z.T * p) @ h).ravel(), p @ z, p @ h])


def one_sweep(model):
    joint = slow_probabilities(model).reshape(-1, 24) + 1e-300
    return (joint / joint.sum(axis=0)).T @ (joint / joint.sum(axis=1, keepdims=True))


def same(a, b):
    names = "weights", "visible_bias", "hidden_bias"
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for name in names)


@pytest.mark.parametrize("method", [fg.CD(1), fg.CD(3), fg.PCD(30), fg.LongRun(30, 2)])
def test_the_gradient_has_its_exact_mean(method):
    model = random_categorical_rbm(N_STATES, 2, scale=0.7, forbidden=[6])
    n, p = 40_000, np.isin(np.arange(24), [0, 5, 14, 22]) / 4
    chains = fg.Chains(model, n, seed=1) if isinstance(method, fg.PCD) else None
    g = fg.gradient(model, VISIBLE[p > 0].repeat(n // 4, axis=0), method, chains=chains, seed=0)
    q = p @ np.linalg.matrix_power(one_sweep(model), method.k if type(method) is fg.CD else 200)
    found = np.concatenate([g.weights.ravel(), g.visible_bias, g.hidden_bias])
    # A term's deviation is at most 1/2, so 29 entries pass 4.5 of them once in 5,000 times.
    np.testing.assert_allclose(found, moments(model, p) - moments(model, q), atol=2.25 / n**0.5)
    assert g.visible_bias[6] == 0


@pytest.mark.parametrize(
    "method", [fg.CD(5), fg.PCD(1), fg.LongRun(5, 1), fg.PCD(1, 50, fg.Tempering([0.5, 1.0]))]
)
def test_each_method_learns_the_distribution(method):
    rows, p = rows_of(TRUE, 5000), visible_probabilities(TRUE)
    fits = [
        fg.fit(rows, 3, n_states=N_STATES, method=method, seed=0, **options)
        for options in ({"epochs": 16}, {"epochs": 1, "learning_rate": 0.0, "weight_decay": 0.0})
    ]
    trained, independent = (divergence(p, visible_probabilities(x.model)) for x in fits)
    assert trained < independent / 8


def test_weights_count_as_repeated_rows():
    """Both fits make 1,000 updates. Independent units are 0.06 away from the truth."""
    p, call = visible_probabilities(TRUE), {"n_states": N_STATES, "method": fg.PCD(3), "seed": 0}
    counts = np.round(1e5 * p).astype(int)
    weighted = fg.fit(VISIBLE, 3, row_weights=counts, epochs=1000, **call)
    repeated = fg.fit(VISIBLE.repeat(counts, axis=0), 3, epochs=1, **call)
    gaps = [divergence(p, visible_probabilities(x.model)) for x in (weighted, repeated)]
    assert gaps[0] < 1.5 * gaps[1] < 0.02
    assert weighted.settings["weight_decay"] == repeated.settings["weight_decay"]
    assert (weighted.problem, weighted.categories) == (None, None)


@pytest.mark.parametrize(
    "start", [{"n_hidden": 4}, {"model": fg.BoltzmannMachine(np.zeros((3, 3)))}]
)
def test_binary_fits_take_weights(start):
    rows, weights = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 0], [0, 1, 1]]), [600, 300, 100, 0]
    model = fg.fit(rows, row_weights=weights, epochs=1500, seed=0, **start).model
    np.testing.assert_allclose(fg.exact.marginals(model)[:3], [0.7, 0.6, 0.3], atol=0.03)


def test_weights_of_one_change_no_bit_and_rows_of_no_weight_are_left_out():
    rows = np.random.default_rng(0).random((150, 9)) < 0.4
    plain = fg.fit(rows[:130], 4, **QUICK).model
    assert same(plain, fg.fit(rows, 4, row_weights=np.arange(150) < 130, **QUICK).model)


def test_an_epoch_gives_each_row_its_share():
    rng, weights = np.random.default_rng(0), np.array([0.02, 3.3, 100.0, 0.5, 46.18])
    data = Dataset(as_table(np.eye(5))).weighted(weights)
    counts = [np.bincount(data.pick(np.arange(100), rng), minlength=5) for _ in range(2000)]
    assert np.abs(counts - weights / 1.5).max() < 1
    np.testing.assert_allclose(np.mean(counts, axis=0), weights / 1.5, atol=0.05)
    np.testing.assert_allclose(data.mean, weights / 150)


@pytest.mark.parametrize("method", [fg.CD(1), fg.PCD(3, 130)])
def test_a_resume_on_other_threads_ends_in_the_same_bits(method, tmp_path):
    rng = np.random.default_rng(0)
    rows, weights = rng.integers(21, size=(300, 20)), rng.random(300)
    call = QUICK | {"n_states": 21, "row_weights": weights, "method": method, "momentum": 0.5}
    fg.fit(rows, 70, store=tmp_path / "a", callback=lambda _: True, threads=2, **call)
    resumed = fg.fit(rows, 70, store=tmp_path / "a", threads=2, **call).model
    assert same(resumed, fg.fit(rows, 70, threads=1, **call).model)
    assert same(resumed, fg.load(tmp_path / "a"))
    with pytest.raises(ValueError, match="row_weights differs"):
        fg.fit(rows, 70, store=tmp_path / "a", **call | {"row_weights": weights[::-1]})


def test_validation_scores_are_exact_and_pilots_run():
    rows = rows_of(TRUE, 400)
    result = fg.fit(rows[:200], 2, n_states=N_STATES, validation=rows[200:], epochs=40, seed=0)
    index = np.ravel_multi_index(rows[200:].T, N_STATES, order="F")
    score = np.log(visible_probabilities(result.model))[index].mean()
    assert np.nanmax(result.history["validation"]) == pytest.approx(score)


@pytest.mark.parametrize("n_states", [[2] * 8, [1, 2, 256, 5, 21, 3]])
def test_units_of_any_size_learn_families(n_states):
    """Rows are noisy copies of three founders, so independent units lose about a nat."""
    rng = np.random.default_rng(1)
    founders, noise = (rng.integers(n_states, size=(n, len(n_states))) for n in (3, 3000))
    rows = np.where(rng.random(noise.shape) < 0.3, noise, founders[rng.integers(3, size=3000)])
    model = fg.fit(rows[:2000], 4, n_states=n_states, epochs=15, seed=0).model
    rates = [
        (np.bincount(rows[:2000, i], None, n) + 1) / (2000 + n) for i, n in enumerate(n_states)
    ]
    independent = sum(np.log(p[rows[2000:, i]]).mean() for i, p in enumerate(rates))
    assert fg.exact.log_likelihood(model, rows[2000:]).value > independent + 0.5


@pytest.mark.filterwarnings("ignore:the fit learned nothing")
@pytest.mark.parametrize(("n_states", "weight"), [(1, 1.0), (2, 1e-320)])
def test_pilots_run_on_rows_that_tell_nothing(n_states, weight):
    rows, call = np.zeros((30, 3)), {"row_weights": [weight] * 30, "epochs": 2, "seed": 0}
    model = fg.fit(rows, 2, n_states=n_states, validation=rows, **call).model
    assert 0 <= 1e-9 - fg.exact.log_likelihood(model, rows).value < 3 * np.log(n_states) + 0.5


def test_a_model_keeps_its_forbidden_states():
    bias = np.where(np.arange(9) == 6, -np.inf, 0.0)
    first = fg.CategoricalRBM(np.zeros((9, 2)), bias, n_states=N_STATES)
    model = fg.fit(VISIBLE[VISIBLE[:, 2] != 1], model=first, **QUICK).model
    np.testing.assert_array_equal(np.isinf(model.visible_bias), np.isinf(bias))
    assert (model.weights[:, 0] != model.weights[:, 1]).any()
    with pytest.raises(ValueError, match="state 1 for unit 2, which the model forbids"):
        fg.fit(VISIBLE, model=first)


@pytest.mark.filterwarnings("ignore:the fit learned nothing")
def test_text_is_coded_and_its_labels_are_kept():
    labels = [["blue", "green", "red"], ["yes", "no"], [1, 2, 5, 7]]
    rows, seen = rows_of(TRUE, 300), []
    frame = pd.DataFrame({k: np.array(labels[k])[rows[:, k]] for k in range(3)})
    frame[1] = pd.Categorical(frame[1], labels[1])
    result = fg.fit(frame, 2, validation=frame[:5], callback=seen.append, **QUICK)
    assert result.categories == seen[0].categories == labels
    assert same(
        result.model, fg.fit(rows, 2, n_states=N_STATES, validation=rows[:5], **QUICK).model
    )
    assert fg.fit(frame, model=result.model, **QUICK).categories == labels
    assert same(result.model, fg.fit(frame, 2, validation=frame[[1, 0, 2]][:5], **QUICK).model)
    for call, message in [
        (lambda: fg.fit(frame, 2, n_states=4), "leave n_states out"),
        (lambda: fg.fit(frame[:2], model=TRUE), "does not fit the model"),
        (lambda: fg.fit_dbn(frame, [2]), "binary units only"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fg.fit(VISIBLE, 2), "give n_states"),
        (lambda: fg.fit(VISIBLE, 2, n_states=3), "3 for unit 2, which is out of range"),
        (lambda: fg.fit(VISIBLE / 2, 2, n_states=4), "whole numbers"),
        (lambda: fg.fit([[0, np.nan]], 2, n_states=4), "missing values"),
        (lambda: fg.fit(VISIBLE, 2, n_states=[4, 4]), "each of the 3 units"),
        (lambda: fg.fit(VISIBLE, 2, n_states=257), "256"),
        (lambda: fg.fit(VISIBLE, 10**9, n_states=4), "12 visible states"),
        (lambda: fg.fit(np.eye(2), 2, row_weights=[1e308] * 2), "at most 1e15"),
        (lambda: fg.fit(VISIBLE[0], 2, n_states=4), "must be 2-D"),
        (lambda: fg.fit(VISIBLE, 2, n_states=4, validation=VISIBLE + 1), "validation has 4"),
        (lambda: fg.fit(VISIBLE, model=TRUE, n_states=4), "n_states does not fit"),
        (lambda: fg.fit(VISIBLE, model=random_potts(N_STATES)), "fit_network"),
        (lambda: fg.gradient(random_potts(N_STATES), VISIBLE, fg.CD()), "fit_network"),
        (lambda: fg.fit_dbn(VISIBLE, [2], n_states=4), "binary units only"),
        (lambda: fg.fit_dbm(VISIBLE, [2], n_states=4), "binary units only"),
        (lambda: fg.fit(np.eye(2), 2, row_weights=[0, 0]), "all 0"),
        (lambda: fg.fit(np.eye(2), 2, row_weights=[1, -1]), "not negative"),
        (lambda: fg.fit(np.eye(2), 2, row_weights=[1]), "one for each row"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
