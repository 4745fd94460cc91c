"""The one Table: from any form of data to packed rows, and how it meets a model."""

import json
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastgibbs as fg
from fastgibbs._cli.inputs import table_in_for
from fastgibbs._data.packed import pack_rows
from fastgibbs._data.table import Table, as_table, table_blocks, table_for
from fastgibbs._kernels.base.bits import from_words
from fastgibbs._models.base import with_columns
from fastgibbs._models.columns import Columns
from fastgibbs._models.units import Bits, Spins

BITS = np.array([[1, 0, 1], [0, 0, 1], [1, 1, 0]])
ORDERS = pd.DataFrame({"drink": ["tea", "milk", "cocoa", "tea"], "stars": [1, 2, 5, 4]})


def named(model, names, categories=None):
    return with_columns(model, Columns.of(names, categories))


def rbm_for(data):
    table = as_table(data)
    weights = np.random.default_rng(0).normal(size=(sum(table.n_states), 2))
    return with_columns(fg.CategoricalRBM(weights, n_states=table.n_states), table._columns)


def codes(model, data):
    return table_for(model, data).values.tolist()


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.array,
        sparse.coo_array,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).astype("boolean"),
        lambda rows: pd.DataFrame(rows).astype("category"),
        Table,
    ],
)
def test_every_form_gives_the_same_bits(form):
    table = as_table(form(BITS))
    assert (table.names, table.categories, table.n_states) == (None, None, None)
    assert np.array_equal(from_words(pack_rows(table).on, 3), BITS)
    assert np.array_equal(np.concatenate(list(table_blocks(table))), BITS)
    assert np.array_equal(np.asarray(table), BITS)


HOLES = [[2, np.nan], [np.nan, 1]]


@pytest.mark.parametrize(
    "data", [HOLES, np.ma.masked_equal([[2, 9], [9, 1]], 9), pd.DataFrame(HOLES).astype("Int64")]
)
def test_missing_cells_are_packed_or_refused_by_column(data):
    table = as_table(data, n_states=[3, 2], names=["a", "b"])
    on, missing, weights = pack_rows(table, [2, 3], missing=True)
    assert from_words(on, 5).tolist() == [[0, 0, 1, 0, 0], [0, 0, 0, 0, 1]]
    assert from_words(missing, 5).tolist() == [[0, 0, 0, 1, 1], [1, 1, 1, 0, 0]]
    assert weights.tolist() == [2, 3]
    with pytest.raises(ValueError, match="column 'b' of data has no value in row 0; drop or fill"):
        pack_rows(table)


@pytest.mark.parametrize("column", [[1j, 0], pd.to_datetime(["2020", "2021"]), [[1], [0]]])
def test_a_column_that_holds_no_real_numbers_is_named(column):
    with pytest.raises(TypeError, match="column 'b' does not hold numbers"):
        pack_rows(as_table(pd.DataFrame({"a": [0, 1], "b": column})))


def test_a_bad_cell_is_found_beyond_the_first_block():
    rows = np.zeros((200_000, 3), np.uint8)
    rows[150_000, 1] = 7
    with pytest.raises(ValueError, match=r"found 7.*column 'b', row 150000"):
        pack_rows(Table(rows, ["a", "b", "c"]))


def test_probabilities_that_come_late_keep_the_earlier_rows():
    rows = np.tile(BITS, (50_000, 1)).astype(np.float32)
    rows[-1, 0] = 0.25
    on = pack_rows(as_table(rows), probabilities=True).on
    assert on.dtype == np.float32
    assert np.array_equal(on[:, :3], rows)


def test_spins_are_told_from_bits():
    assert type(as_table([[1, -1]], n_states=2, spins=True)._coding) is Spins
    assert type(as_table([[1, 0]], spins=True)._coding) is Bits
    with pytest.raises(ValueError, match="both 0 and -1"):
        as_table([[0, -1]], spins=True)


def test_wide_sparse_rows_are_never_dense_whole():
    rows = sparse.eye_array(2000, 20_000, format="csr")  # 320 MB if dense, and 5 MB packed
    tracemalloc.start()
    pack_rows(as_table(rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6


def test_the_methods_of_a_model_match_by_name():
    rbm = named(fg.RBM(np.arange(6.0).reshape(3, 2) / 5), "abc")
    frame = pd.DataFrame(BITS, columns=[*"abc"])
    shuffled = frame[["c", "a", "b"]].assign(id=["x", "y", "z"])
    for method in rbm.free_energy, rbm.hidden_probabilities, fg.DBN([rbm]).transform:
        for data in shuffled, Table(BITS[:, ::-1], "cba"), pd.DataFrame(BITS):
            assert np.array_equal(method(data), method(BITS))
    assert rbm.free_energy(shuffled.iloc[1]) == rbm.free_energy(BITS[1])
    states = frame[["c", "a"]].assign(h0=1, b=frame["b"], h1=0)
    assert np.array_equal(rbm.energy(states), rbm.energy(np.c_[BITS, [[1, 0]] * 3]))
    assert np.array_equal(fg.RBM(rbm.weights).free_energy(frame), rbm.free_energy(BITS))


def test_a_missing_or_doubled_column_is_named():
    rbm = named(fg.RBM(np.eye(3)), "abc")
    with pytest.raises(ValueError, match="data has no column 'b'"):
        fg.log_likelihood(rbm, pd.DataFrame(BITS, columns=[*"aBc"]))
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        table_for(rbm, pd.DataFrame(np.eye(4), columns=[*"abca"]))


def test_categories_are_matched_by_label_however_few_occur():
    model = rbm_for(ORDERS)
    new = pd.DataFrame({"id": range(300), "stars": 4.0, "drink": "milk"})
    assert codes(model, new) == [[1, 2]] * 300
    assert codes(
        model, Table(np.array([[0, 0]]), ["stars", "drink"], [[5], ["tea"]], n_states=1)
    ) == [[2, 3]]
    assert model.free_energy(["tea", 5]) == model.free_energy([2, 3])
    assert codes(model, pd.DataFrame({"stars": [3], "drink": [0]})) == [[0, 3]]  # in place of text
    with pytest.raises(ValueError, match="column 'drink' of data has 'beer', which is none"):
        table_for(model, new.assign(drink="beer"))
    with pytest.raises(ValueError, match="column 'stars' of data has 3, which is none"):
        table_for(model, new.assign(stars=3))


def test_numbers_are_labels_under_names_and_codes_in_an_array():
    model = rbm_for(pd.DataFrame({"a": range(1, 6), "b": range(1, 6)}).astype("category"))
    frame = pd.DataFrame({"b": [1, 2], "a": [3, 4]})
    assert codes(model, frame) == [[2, 0], [3, 1]]
    assert codes(model, table_for(model, frame)) == [[2, 0], [3, 1]]
    assert codes(model, frame.to_numpy()) == [[1, 3], [2, 4]]
    with pytest.raises(ValueError, match=r"column 'b' of data has 0.*pass an array"):
        table_for(model, frame - 1)


@pytest.mark.parametrize(("kind", "low"), [(fg.BoltzmannMachine, 0), (fg.Ising, -1)])
def test_words_for_bits_meet_a_binary_model(kind, low):
    words = [["no", "yes"]] * 2
    model = named(kind(np.zeros((2, 2))), "ab", words)
    assert codes(model, pd.DataFrame({"b": ["Yes"], "a": ["no"]})) == [[low, 1]]
    assert codes(model, Table(np.array([[1, 0]]), "ba", words)) == [[low, 1]]
    with pytest.raises(ValueError, match=r"column 'a' of data has 'maybe'.*binary data"):
        table_for(model, pd.DataFrame({"a": ["maybe"], "b": ["no"]}))


def test_sites_go_by_number_unless_the_numbers_cannot_tell():
    def sites(own, other):
        model = named(fg.Potts(np.zeros((27, 27)), n_states=9), own)
        alignment = Table(np.arange(len(other))[None], other, n_states=9, is_alignment=True)
        return codes(model, alignment)[0]

    assert sites([11, 12, 13], [10, 11, 12, 13]) == [1, 2, 3]
    assert sites([11, 12, 13], [12, 13, 14]) == sites([11, 12, 13], [1, 2, 3]) == [0, 1, 2]
    assert sites([3, 2, 1], [1, 2, 3]) == [0, 1, 2]
    with pytest.raises(ValueError, match="no column 13"):
        sites([11, 12, 13], [11, 12])
    for own in [1, 2, 3], [2, 3, 4]:
        with pytest.raises(ValueError, match="must have 3 columns"):
            sites(own, [1, 2, 3, 4])


def test_a_frames_numbers_are_names_like_any_others():
    years = named(fg.RBM(np.ones((3, 1))), [2019, 2020, 2021])
    with pytest.raises(ValueError, match="no column 2020"):
        codes(years, pd.DataFrame(BITS, columns=[2021, 2022, 2019]))
    shuffled = named(fg.RBM(np.ones((3, 1))), [2, 0, 1])
    assert codes(shuffled, pd.DataFrame(BITS)) == BITS[:, [2, 0, 1]].tolist()
    assert codes(shuffled, BITS) == BITS.tolist()


def test_an_unknown_number_does_not_turn_labels_into_codes():
    model = rbm_for(pd.DataFrame({"kids": ["1", "2", "3+"], "pets": ["3+", "2", "1"]}))
    assert codes(model, pd.DataFrame({"kids": [1, 2], "pets": [1, 1]})) == [[0, 0], [1, 0]]
    with pytest.raises(ValueError, match="has 0, which is none"):
        codes(model, pd.DataFrame({"kids": [1, 2, 0], "pets": [1, 1, 1]}))


def test_a_file_of_codes_holds_codes_for_any_model(tmp_path):
    model = named(fg.Potts(np.zeros((6, 6)), n_states=3), ["p", "q"], [[1, 2, 3]] * 2)
    (tmp_path / "codes.csv").write_text("q,p\n1,2\n2,2\n")
    assert codes(model, fg.read_table(tmp_path / "codes.csv", n_states=3)) == [[2, 1], [2, 2]]


def test_labels_that_are_one_number_stay_apart(tmp_path):
    path = tmp_path / "diagnoses.csv"
    path.write_text("icd,ward\n250.1,a\n250.10,b\n250.1,b\n250.10,a\n")
    model = rbm_for(fg.read_table(path, categorical=True))
    assert model.categories[0] == ["250.1", "250.10"]
    path.write_text("icd,ward\n250.1,a\n250.1,a\n")
    assert table_in_for(model, path, {}).values.tolist() == [[0, 0], [0, 0]]
    with pytest.raises(ValueError, match=r"may be any of the categories '250\.1', '250\.10'"):
        codes(model, fg.read_table(path, categorical=True))


@pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")
def test_a_start_and_a_clamp_are_matched_by_name_and_label(tmp_path):
    model = rbm_for(ORDERS)
    init = pd.DataFrame({"stars": [2], "id": [7], "note": ["x"], "drink": ["tea"], "z": [0]})
    clamp = pd.Series({"stars": True, "drink": False})
    both = {"init": init, "clamp": np.array([True, True])}
    assert fg.Chains(model, 1, **both).states[0, :2].tolist() == [2, 1]
    assert fg.minimize(model, **both, seed=0).state[:2].tolist() == [2, 1]
    states = fg.sample(model, 200, init=init, clamp=clamp, seed=0, store=tmp_path / "run").states
    assert set(states[..., 1].flat) == {1}
    assert set(states[..., 0].flat) == {0, 1, 2}
    marginals = fg.mean_field(model, init=["tea", 2], clamp=clamp).marginals
    assert marginals[3:7].tolist() == [0, 1, 0, 0]


def test_a_note_in_a_dropped_column_is_no_row(tmp_path):
    path = tmp_path / "survey.csv"
    path.write_text("id,a,b\np1,0,1\np2,1,\np3,1,1\nSource: a poll,,\n")
    with pytest.raises(ValueError, match="line 5 has only 'Source: a poll'"):
        fg.read_table(path, drop_columns=["id"])
    assert len(fg.read_table(path, drop_columns=["id"], missing=[""])) == 4


def test_names_that_are_not_utf8_are_not_kept(tmp_path):
    path = tmp_path / "survey.csv"
    path.write_bytes("größe,b\n0,1\n1,1\n".encode("cp1252"))
    with pytest.warns(RuntimeWarning, match="UTF-8"):
        table = fg.read_table(path)
    assert (table.names, table.values.tolist()) == (None, [[0, 1], [1, 1]])


@pytest.mark.parametrize(
    "labels",
    [
        [np.int64(3), np.int64(7)],
        [np.float32(0.1), np.inf],
        [False, True],
        [b"\xff", b"tea"],
        ["1", 1],
        ["\0", "\ud800"],
        [2**70, Decimal("1.50")],
        [(1, "a"), (2, "b")],
        pd.to_datetime(["2020-01-01", "2021-02-03"], utc=True),
        pd.to_timedelta([1, 2], "D"),
        pd.interval_range(0, 2),
        pd.period_range("2020", periods=2, freq="M"),
    ],
)
def test_any_label_is_saved_and_still_matches(labels, tmp_path):
    column = pd.Series(list(labels), dtype=object if isinstance(labels, list) else None)
    frame = pd.DataFrame({"drink": pd.Series(["tea", "milk"]), pd.Timestamp("2020"): column})
    model = rbm_for(frame)
    fg.save(model, tmp_path / "model.fg")
    loaded = fg.load(tmp_path / "model.fg")
    for row in frame[:1], frame[1:]:
        assert codes(loaded, row.iloc[:, ::-1]) == codes(model, row)
    json.dumps(model._columns.describe(), allow_nan=False)


@pytest.mark.parametrize(
    "description",
    [
        None,
        {"names": ["a"]},
        {"names": "a", "categories": None},
        {"names": [["a"]], "categories": None},
        {"names": [], "categories": None},
        {"names": ["a", "b"], "categories": None},
        {"names": None, "categories": ["ab"]},
        {"names": None, "categories": [["a", None]]},
        {"names": None, "categories": [["a", "b", "c"]]},
    ],
)
def test_a_damaged_description_is_refused(description):
    with pytest.raises(ValueError, match=r"damaged|for 1 units|3 categories"):
        Columns.from_description(description).check_units(Bits(1))


def test_sequence_weights_take_letters_and_missing_cells():
    rows = [[*"ACDE"], [*"ACDE"], ["A", "C", "D", None]]
    assert fg.sequence_weights(as_table(rows), 1).tolist() == [0.5, 0.5, 1]
    assert fg.sequence_weights(rows, 0.75).tolist() == [1 / 3] * 3
