"""Text categories as codes."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastgibbs as fg
from fastgibbs._data.table import as_table, table_like
from fastgibbs._models.categories import has_categories, warn_if_one_hot

ROWS = [["tea", "b"], ["milk", "a"], ["tea", "c"]]


@pytest.mark.parametrize("form", [list, np.array, lambda x: np.array(x, object), pd.DataFrame])
def test_text_is_coded_in_sorted_order(form):
    assert has_categories(form(ROWS))
    found = as_table(form(ROWS))
    assert found.values.tolist() == [[1, 1], [0, 0], [1, 2]]
    assert found.categories == [["milk", "tea"], ["a", "b", "c"]]
    assert (found.n_states, found.names) == ([2, 3], None)


def test_a_categorical_keeps_its_order_and_its_unused_labels():
    size = pd.Categorical(["high", "low", "low"], ["low", "mid", "high"])
    frame = pd.DataFrame({"size": size, "n": [10, 2, 2], "ok": [True, False, True]})
    found = as_table(frame)
    assert found.values.tolist() == [[2, 1, 1], [0, 0, 0], [0, 0, 1]]
    assert found.categories == [["low", "mid", "high"], [2, 10], [False, True]]
    assert found.names == ["size", "n", "ok"]
    like_found = partial(table_like, found._coding, found._columns)
    assert like_found([["mid", 10, False]]).values.tolist() == [[1, 1, 0]]
    with pytest.raises(ValueError, match="column 1 of data has 3, which is none of its categories"):
        like_found([["mid", 3, False]])


def test_what_passes_for_binary_data_has_no_categories():
    frame = pd.DataFrame({"a": [0, 1], "b": [1, 1]})
    tables = frame, frame.astype("category"), frame.astype(str), frame.to_numpy(object), [[0, 1]]
    assert not any(map(has_categories, [*tables, sparse.csr_array(frame), np.eye(2), []]))
    assert has_categories((frame + 1).astype("category"))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_missing_values_and_too_many_values_are_refused(dtype):
    with pytest.raises(ValueError, match="column 'a' of data has no value in row 1"):
        fg.fit(pd.DataFrame({"a": ["x", None, "y"]}, dtype=dtype), 2)
    many = pd.DataFrame({"a": [f"x{k:03}" for k in range(257)]})
    assert as_table(many[:256].astype(dtype)).values.max() == 255
    with pytest.raises(ValueError, match="more than 256 different values"):
        as_table(many.astype(dtype))


def test_a_model_takes_a_frame_that_lists_the_labels_of_its_fit():
    frame = pd.DataFrame(ROWS * 4, columns=["drink", "grade"])
    result = fg.fit(frame, 2, epochs=1, weight_decay=0, seed=0)
    model, new = result.model, frame[:1]
    listed = new.astype(dict(zip(frame, map(pd.CategoricalDtype, result.categories), strict=True)))
    assert model.free_energy(listed) == model.free_energy([[1, 1]])
    assert fg.log_likelihood(model, listed).value == fg.log_likelihood(model, [[1, 1]]).value
    assert fg.log_likelihood(model, new).value == fg.log_likelihood(model, [[1, 1]]).value

    model = fg.CategoricalRBM(model.weights, n_states=model.n_states)  # with no labels
    assert model.free_energy(listed) == model.free_energy([[1, 1]])
    with pytest.raises(TypeError, match=r"Categorical\(column, result.categories"):
        fg.log_likelihood(model, new)
    with pytest.raises(ValueError, match=r"have \[1, 1\] categories"):
        model.hidden_probabilities(new.astype("category"))


@pytest.mark.filterwarnings("error:.*one-hot")
def test_one_hot_tables_and_codes_get_advice_that_names_n_states():
    codes = np.random.default_rng(0).integers([2, 3, 4], size=(60, 3))
    one_hot = pd.get_dummies(pd.DataFrame(codes).astype("category"))
    for table, n_states in (one_hot, None), (sparse.csr_array(one_hot), None), (one_hot, 3):
        with pytest.warns(UserWarning, match="each of 3 runs.*n_states") as caught:
            fg.fit(table, 2, n_states=n_states, epochs=1, weight_decay=0, seed=0)
        assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="one-hot|no row has") as caught:
        fg.fit_network(one_hot, method="pseudolikelihood")
    assert "n_states" in str(caught[0].message)
    with pytest.raises(ValueError, match="if it is one-hot, pass the 3 columns"):
        fg.Potts(np.zeros((9, 9)), n_states=[2, 3, 4]).energy(one_hot)
    for fit, n_states in product([partial(fg.fit, n_hidden=2), fg.fit_network], [None, 3]):
        with pytest.raises(ValueError, match="n_states"):
            fit(codes, n_states=n_states)
    rows = one_hot.to_numpy()
    for other in rows[:, 1:], rows[:, :-1], rows[:, [0, 2, 1, *range(3, 9)]], rows[:3], np.eye(9):
        warn_if_one_hot(other, stacklevel=1)  # A warning would fail the test.
