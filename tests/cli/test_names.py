"""Names, categories and missing cells, on their way through the commands."""

import csv
from pathlib import Path

import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs import exact
from fastgibbs._cli import inputs
from fastgibbs._models.base import with_columns
from fastgibbs._models.columns import Columns
from tests.families import CONTACTS, family

FIT = "--n-hidden 2 --epochs 2 --weight-decay 0 --seed 0 -o m.fg"
SAMPLE = "sample m.fg -n 10 --n-chains 4 --seed 0 -o"
ORDERS = "drink,stars\n" + "tea,1\nmilk,2\ncocoa,5\ntea,4\nmilk,3\n" * 2


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders.csv").write_text(ORDERS)


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def score_of(codes):
    return pytest.approx(exact.log_likelihood(fg.load("m.fg"), codes).value)


def check_round_trip(facts, *names):
    facts(f"{SAMPLE} draws.npy")
    expected = score_of(np.load("draws.npy"))
    assert facts("score m.fg draws.npy")["log_likelihood"] == expected
    for name in names:
        facts(f"{SAMPLE} {name}")
        assert facts(f"score m.fg {name}")["log_likelihood"] == expected


@pytest.mark.parametrize(
    "command",
    [f"fit orders.csv --categorical {FIT}", "network orders.csv --categorical --save-model m.fg"],
)
def test_samples_of_text_categories_read_back(facts, command):
    facts(command)
    model = fg.load("m.fg")
    assert model.names == ["drink", "stars"]
    assert model.categories == [["cocoa", "milk", "tea"], [1, 2, 3, 4, 5]]
    check_round_trip(facts, "draws.csv")
    header, *rows = rows_of("draws.csv")
    assert header == model.names
    assert rows == [[model.categories[0][a], str(b + 1)] for a, b in np.load("draws.npy")]


@pytest.mark.parametrize("header", ["a,b\n", ""])
def test_a_scale_is_not_taken_for_codes(run, facts, header):
    Path("scale.csv").write_text(header + "1,2\n2,3\n3,1\n" * 3)
    facts(f"fit scale.csv --categorical {'' if header else '--no-header'} {FIT}")
    check_round_trip(facts, "draws.csv")
    Path("new.csv").write_text(header + "1,2\n")
    assert facts("score m.fg new.csv")["log_likelihood"] == score_of([[0, 1]])
    Path("new.csv").write_text(header + "1,2\n1,2\n0,2\n")
    assert "has 0, which is none" in run("score m.fg new.csv", 2).err


def test_a_file_meets_a_model_by_name(run, facts):
    facts(f"fit orders.csv --categorical {FIT}")
    lines = (f"{k},4,note {k},milk\n" for k in range(300))
    Path("new.csv").write_text("id,stars,comment,drink\n" + "".join(lines))
    assert facts("score m.fg new.csv")["log_likelihood"] == score_of([[1, 3]])
    facts("fit new.csv --model m.fg --validation orders.csv --epochs 1 -o more.fg")
    assert fg.load("more.fg").categories == fg.load("m.fg").categories
    Path("codes.csv").write_text("stars,drink\n3,1\n")
    assert facts("score m.fg codes.csv")["log_likelihood"] == score_of([[1, 3]])
    for text, message in [
        ("stars,drink\n4,beer\n", "column 'drink' of new.csv has 'beer'"),
        ("drink,Stars\n" + "tea,4\n" * 3, "no column 'stars'"),
        ("drink,stars\ntea,4\ntea,\ntea,4\n", "column 'stars' of"),
    ]:
        Path("new.csv").write_text(text)
        assert message in run("score m.fg new.csv", 2).err


def test_bits_keep_their_names_and_their_words(facts):
    Path("bits.csv").write_text("a,b\nyes,0\nno,1\nyes,1\n")
    facts(f"fit bits.csv {FIT}")
    check_round_trip(facts, "draws.csv")
    assert {row[0] for row in rows_of("draws.csv")} == {"a", "no", "yes"}
    Path("new.csv").write_text("id,b,a\n7,0,1\n8,0,1\n")
    assert facts("score m.fg new.csv")["log_likelihood"] == score_of([[1, 0]])


def test_awkward_text_stays_text_and_reads_back(facts):
    names = ["=SUM(A1)", 'a;b, "c"', "#id"]
    labels = [["=1+1", "-", "NA"], ["x;y", "two\nlines", "@\u00e9"], ["#1", "-2", "+"]]
    model = fg.Potts(np.zeros((9, 9)), np.arange(9) / 9, n_states=3)
    fg.save(with_columns(model, Columns.of(names, labels)), "m.fg")
    check_round_trip(facts, "draws.csv")
    cells = {cell for row in rows_of("draws.csv") for cell in row}
    assert {cell for cell in cells if cell[0] in "=+-@"} == {"-", "+"}
    assert {"'=SUM(A1)", 'a;b, "c"', "'=1+1", "two\nlines"} <= cells


def test_an_alignment_keeps_its_letters_and_residue_numbers(facts):
    codes = np.vstack([np.ones(9, int), family()])
    names = ["Q/101-109", *range(1, len(codes))]
    fg.write_fasta(codes, "family.fasta", alphabet="dna", names=names)
    result = facts("contacts family.fasta --alphabet dna --n-pairs 2 --save-model m.fg")
    pairs = sorted((pair["first"] - 100, pair["second"] - 100) for pair in result["pairs"])
    assert pairs == CONTACTS
    assert facts("contacts m.fg --n-pairs 2")["pairs"] == result["pairs"]
    facts(f"fit family.fasta --alphabet dna {FIT}")
    check_round_trip(facts, "draws.fasta", "draws.csv")
    assert set(Path("draws.fasta").read_text()) & set("TU") == {"T"}


@pytest.mark.parametrize(
    ("content", "pairs"),
    [
        (">Q/101-108\nmkVLaaWY\n>b\n..VI..WF\n", [(103, 107), (103, 108), (104, 108)]),
        (">Q\nV...LWYK\n>b\nVaaaIWFR\n", [(1, 8)]),
    ],
)
def test_separation_counts_residues_and_no_padding(facts, content, pairs):
    Path("a.a2m").write_text(content)
    for source in "a.a2m --save-model m.fg", "m.fg":
        found = facts(f"contacts {source} --separation 3 --n-pairs 99")["pairs"]
        assert sorted((pair["first"], pair["second"]) for pair in found) == pairs
    (marks,) = fg.plot.contacts(fg.load("m.fg"), separation=3, n_pairs=99).collections
    assert len(marks.get_offsets()) == 2 * len(pairs)


def test_best_states_and_marginals_have_names(run, facts):
    facts(f"fit orders.csv --categorical {FIT}")
    model = fg.load("m.fg")
    for command in "anneal", "minimize":
        state = facts(f"{command} m.fg --n-sweeps 100 --seed 0 -o best.csv")["state"]
        header, row = rows_of("best.csv")
        assert header == ["drink", "stars", "hidden 0", "hidden 1"]
        assert row[:2] == [model.categories[0][state[0]], str(state[1] + 1)]
        assert facts("score m.fg best.csv")["log_likelihood"] == score_of([state[:2]])
    result = facts("infer m.fg")
    assert (result["names"], result["categories"]) == (model.names, model.categories)
    lines = [line.split() for line in run("infer m.fg").out.splitlines()]
    assert ["drink", "milk", f"{result['marginals'][1]:.3g}"] in lines


def test_marks_of_missing_cells(run, facts):
    rows = "1,1\n0,0\n1,0\n0,1\n1,1\n"
    Path("marked.csv").write_text(f"a,b\n{rows}-99,1\n0,refused\n")
    Path("blank.csv").write_text(f"a,b\n{rows},1\n0,\n")
    expected = facts("network blank.csv --seed 0")["edges"]
    for flags in "--missing -99,refused", "--missing -99 --missing refused":
        assert facts(f"network marked.csv {flags} --seed 0 --save-model m.fg")["edges"] == expected
        for command in f"fit marked.csv {FIT}", "score m.fg marked.csv":
            error = run(f"{command} {flags}", 2).err
            assert "column 'a' of" in error
            assert "no value in row 5; drop or fill in" in error


def test_advice_is_worded_in_flags():
    Path("people.csv").write_text("full name,id,a\nann,4,?\nbo,9,1\n")
    reading = inputs.reading_options(drop_columns="full name", threshold=0)
    with pytest.raises(ValueError, match="with --drop-columns 'full name,1', or keep"):
        inputs.table_in(Path("people.csv"), reading)


def test_advice_on_missing_cells_can_be_followed(run):
    def read(text, *marks):
        Path("new.csv").write_text(text)
        reading = inputs.reading_options(categorical=True, header=True, missing=list(marks))
        return inputs.table_in(Path("new.csv"), reading)

    countries = "home,b\n" + "NA,x\nZA,y\n" * 2
    Path("new.csv").write_text(countries)
    error = run(f"fit new.csv --categorical {FIT}", code=2).err
    assert 'give --missing NA; if it is a real value, keep it with --missing ""' in error
    assert read(countries, "NA").categories[0] == ["ZA"]
    assert read(countries, "").categories[0] == ["NA", "ZA"]
    gap = "a,b\nu,x\nu,x\n,\nv,y\nv,y\n"
    with pytest.raises(ValueError, match="keep it with --missing ,"):
        read(gap)
    assert np.isnan(read(gap, ",").values[2]).all()
