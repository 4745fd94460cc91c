"""Surveys and other tables of categories, as their tools export them."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import fastgibbs as fg
from fastgibbs._cli import main
from tests.data.readers.files import written

ANSWERS = "tea,small\nmilk,large\ntea,large\ncoffee,small\n" * 5
DRINKS = "drink,size\n" + ANSWERS
IMPORT_IDS = '"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'


def test_a_model_finds_its_columns_and_refuses_a_new_category(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def score(content, code=0):
        (tmp_path / "new.csv").write_text(content)
        assert main(["score", "model.fg", "new.csv", "--json"]) == code
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out)["log_likelihood"]

    (tmp_path / "old.csv").write_text(DRINKS.replace("milk,large", "milk,", 1))
    assert main(["network", "old.csv", "--categorical", "--save-model", "model.fg", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n_rows"] == 20
    swapped = "".join(",".join(line.split(",")[::-1]) + "\n" for line in DRINKS.splitlines())
    assert score(swapped) == score(DRINKS)
    assert "'water'" in score(DRINKS.replace("coffee", "water"), code=2)


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("n_rows", [2, 20])
def test_the_three_header_rows_of_qualtrics_are_no_data(table_of, header, n_rows):
    top = 'drink,size\n"What do you drink,\nmostly?",size\n' + IMPORT_IDS
    answers = "".join(ANSWERS.splitlines(True)[:n_rows])
    table = table_of(top + answers, categorical=True, header=header)
    assert (table.names, len(table)) == (["drink", "size"], n_rows)
    table = table_of(top + "1,0\n" * n_rows, header=header)
    assert (table.names, len(table)) == (["drink", "size"], n_rows)


@pytest.mark.parametrize(
    ("more", "skip"),
    [("What?,How much?\n", 1), ("What?,size\n", 1), ("What?,How much?\nQID1,QID2\n", 2)],
)
def test_other_rows_of_names_are_refused_with_advice_that_works(table_of, more, skip):
    for answers, options in (ANSWERS, {"categorical": True}), ("1,0\n" * 20, {}):
        content = "drink,size\n" + more + answers
        with pytest.raises(
            ValueError, match="skip_lines=" + str(skip) * ("categorical" in options)
        ):
            table_of(content, header=True, **options)
        assert len(table_of(content, header=True, skip_lines=skip, **options)) == 20


def test_a_row_of_names_may_share_an_option_with_the_answers(table_of):
    content = "a,b,c,d,e\nResponse,Response,Response,Response,Red\n"
    with pytest.raises(ValueError, match="skip_lines=1"):
        table_of(content + "x,y,x,y,Red\ny,y,x,x,\n" * 20, categorical=True, header=True)


@pytest.mark.parametrize("codes", [["250.1", "250.10"], ["250.0", "250.00"]])
def test_decimals_that_are_spelled_apart_stay_apart(table_of, codes):
    table = table_of("code,n\n" + "".join(f"{k},x\n" for k in codes) * 3, categorical=True)
    assert table.categories[0] == codes
    model = fg.fit_network([[codes[0], "x"], ["V10", "y"]] * 9).model
    with pytest.raises(ValueError, match=f"'{codes[1]}', which is none"):
        model.energy([codes[1], "x"])


@pytest.mark.parametrize("top", ["", "drink,size\n", "drink,size\ntea,small\n"])
@pytest.mark.parametrize("rows", [ANSWERS, "1,small\n2,large\n" * 5])
def test_a_full_row_that_starts_like_a_comment_is_not_dropped(table_of, top, rows):
    with pytest.raises(ValueError, match="may be a comment or a row"):
        table_of(f"{top}# of cups,large\n{rows}", categorical=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("word", ["NA", "N/A", "nan", "NULL"])
def test_a_usual_word_among_text_is_missing(table_of, word):
    table = table_of(DRINKS.replace("coffee", word), categorical=True)
    assert table.categories[0] == ["milk", "tea"]
    assert np.isnan(table.values).sum() == 5


def test_fences_and_full_width_digits_do_no_harm(read):
    content = "```csv\na,b\n\N{FULLWIDTH DIGIT ONE},0\n0,1\n```\n"
    assert read(content).tolist() == [[1, 0], [0, 1]]


def arff(values, *rows):
    return f"@relation r\n@attribute 'a, b' {{{values}}}\n@data\n" + "\n".join(rows)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["'Rome, Italy'", "'Oslo, Norway'"], ["Rome, Italy", "Oslo, Norway"]),
        ([r"'it\'s'", r'"say \"no\""'], ["it's", 'say "no"']),
        (['"it\'s"', r"'5\% {a\\b}'"], ["it's", r"5% {a\b}"]),
        ([r"'\'(-inf-1]\''", "'a  ,  b'"], ["'(-inf-1]'", "a  ,  b"]),
    ],
)
def test_arff_values_may_be_quoted_and_escaped(table_of, cells, labels):
    table = table_of(arff(", ".join(cells), *cells, f"{{0 {cells[1]}}}"), categorical=True)
    assert (table.names, table.categories) == (["a, b"], [labels])
    assert table.values.tolist() == [[0], [1], [1]]


@pytest.mark.parametrize(
    ("values", "options"), [("x,y", {"categorical": True}), ("1,2", {"threshold": 1})]
)
def test_arff_refuses_an_undeclared_value(table_of, values, options):
    content = arff(values, values[0], "?", "3")
    with pytest.raises(ValueError, match=r"line 6.* '3', which is not declared"):
        table_of(content, **options)
    assert np.isnan(table_of(content, missing=3, **options).values).sum() == 2


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_counts_from_where_its_comment_says(read, zero_based):
    table = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])

    def save(stream):
        dump_svmlight_file(table, [0, 1], stream, zero_based=zero_based, comment="a note")

    np.testing.assert_array_equal(read(written(save)), table)
    assert read("# indices start\N{NO-BREAK SPACE}at 0\n1 1:1 3:1\n").tolist() == [[0, 1, 0, 1]]


@pytest.mark.parametrize("name", ["mmread", "loadmat"])
@pytest.mark.parametrize("has_keyword", [False, True])
def test_scipy_gets_spmatrix_if_it_knows_it(read, monkeypatch, name, has_keyword):
    matrix = sparse.coo_array(np.eye(2))
    result = matrix if name == "mmread" else {"x": matrix}
    content = written(scipy.io.mmwrite if name == "mmread" else scipy.io.savemat, result)

    def new_reader(source, *, spmatrix=None):
        assert spmatrix is False
        return result

    monkeypatch.setattr(scipy.io, name, new_reader if has_keyword else lambda source: result)
    assert read(content).tolist() == [[1, 0], [0, 1]]


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("kind", [fg.Ising, fg.BoltzmannMachine])
def test_a_given_model_keeps_the_words_of_its_table(table_of, kind):
    rows = [["yes", "no"], ["no", "no"], ["yes", "yes"]] * 8
    frame = pd.DataFrame(rows, columns=["a", "b"])
    for data in table_of(frame.to_csv(index=False)), frame:
        model = fg.fit(data, model=kind(np.zeros((2, 2))), epochs=2, seed=0).model
        assert (model.names, model.categories) == (["a", "b"], [["no", "yes"]] * 2)
        assert model.energy(["yes", "no"]) == model.energy([1, -1 if kind is fg.Ising else 0])
