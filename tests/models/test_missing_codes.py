"""Values such as -99 that mean no answer, in files and in data frames."""

import re

import numpy as np
import pandas as pd
import pytest

import fastgibbs as fg
from fastgibbs._cli import main
from fastgibbs._data.table import as_table
from fastgibbs._models.missing_codes import CodeFinder


def suspects(table, n_blocks=1):
    finder = CodeFinder(table.shape[1])
    for block in np.array_split(table.astype(float), n_blocks):
        finder.add(block)
    return [value for value, _ in finder.suspects()]


def survey(code, low=1, high=2, n_marked=40):
    table = np.random.default_rng(0).integers(low, high + 1, (400, 2)).astype(float)
    table[len(table) - n_marked :] = code
    return table


def saved(path, table):
    path.write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in table))
    return path


@pytest.mark.parametrize("options", [{"threshold": 1}, {"categorical": True}])
@pytest.mark.parametrize("suffix", [".csv", ".npy"])
@pytest.mark.parametrize("code", [-99, 999, -1, 99, 9, -9, -999.9])
def test_a_code_is_refused_until_it_is_listed_or_kept(tmp_path, code, suffix, options):
    path = tmp_path / f"survey{suffix}"
    np.save(path, np.float32(survey(code))) if suffix == ".npy" else saved(path, survey(code))
    with pytest.raises(ValueError, match=rf"has {code},.*missing=\[{code}\].*real.*missing=\[\]"):
        fg.read_table(path, **options)
    assert np.isnan(fg.read_data(path, missing=code, **options)).sum() == 80
    assert np.isfinite(fg.read_data(path, missing=[], **options)).all()


def test_listing_one_code_does_not_hide_another(tmp_path):
    table = survey(-99)
    table[5, 1] = -98
    path = saved(tmp_path / "survey.csv", table)
    with pytest.raises(ValueError, match=r"'b' has -98.*missing=\[-99, -98\].*missing=\['', -99\]"):
        fg.read_table(path, categorical=True, missing=-99)
    with pytest.warns(RuntimeWarning, match="-98.*read as a value"):
        assert fg.read_table(path, categorical=True, missing=["", -99]).categories[1][0] == -98


def test_the_command_makes_no_edge_of_a_code(tmp_path, capsys):
    command = ["network", str(saved(tmp_path / "survey.csv", survey(-99))), "--threshold", "1"]
    assert main(command) == 2
    assert re.search('has -99.*--missing -99.*--missing ""', capsys.readouterr().err)
    assert main([*command, "--missing", "-99", "-o", str(tmp_path / "edges.csv")]) == 0
    edges = pd.read_csv(tmp_path / "edges.csv")
    assert edges["low"][0] < 0 < edges["high"][0]


@pytest.mark.parametrize("n_blocks", [1, 3])
@pytest.mark.parametrize(
    ("code", "low", "high", "n_marked"),
    [
        (-99, -2, 2, 1), (-9, -2, 2, 1), (-9, 0, 10, 1), (-8, 1, 5, 1), (-2, 1, 5, 9),
        (-1, 1, 2, 1), (-1, 0, 2, 9), (-1, 0, 4, 1), (-1, 18, 80, 1), (-2, 1, 2, 9),
        (9, 0, 1, 9), (9, 1, 7, 20), (8, 1, 5, 9), (7, 1, 2, 9), (88, 1, 5, 1), (99, 0, 10, 1),
        (999, 0, 255, 1), (9999, 1950, 2020, 1),
    ],
)  # fmt: skip
def test_codes_are_found_on_any_scale_and_beside_ages(code, low, high, n_marked, n_blocks):
    table = survey(code, low, high, n_marked)
    ages = np.random.default_rng(1).integers(18, 101, len(table))
    assert suspects(table, n_blocks) == [code]
    assert suspects(np.column_stack([ages, table]), n_blocks) == [code]


ORDINARY = {
    "grey levels": lambda rng, n: rng.integers(0, 256, n),
    "ten bits": lambda rng, n: rng.integers(0, 1024, n),
    "dark images": lambda rng, n: rng.integers(0, 256, n) * (rng.random(n) < 0.2),
    "counts": lambda rng, n: rng.poisson(rng.exponential(2, n[1]), n),
    "long tails": lambda rng, n: rng.negative_binomial(0.3, 0.05, n),
    "spins": lambda rng, n: rng.choice([-1, 1], n),
    "votes": lambda rng, n: rng.choice([-1, 0, 1], n, p=[0.05, 0.45, 0.5]),
    "-2 to 2": lambda rng, n: rng.integers(-2, 3, n),
    "-2 to 2, skewed": lambda rng, n: rng.choice(5, n, p=[0.02, 0.08, 0.2, 0.4, 0.3]) - 2,
    "-2 to 2 without 0": lambda rng, n: rng.choice([-2, -1, 1, 2], n),
    "-3 to 3 in twos": lambda rng, n: rng.choice([-3, -1, 1, 3], n),
    "-10 to 10": lambda rng, n: rng.integers(-10, 11, n),
    "1 to 9": lambda rng, n: rng.integers(1, 10, n),
    "1 to 9 in twos": lambda rng, n: rng.choice([1, 3, 5, 7, 9], n),
    "percentages": lambda rng, n: rng.integers(0, 101, n),
    "rounded normals": lambda rng, n: rng.normal(0, 2.5, n).round(),
    "standardised": lambda rng, n: rng.normal(size=n).round(1),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_values_are_no_codes(kind):
    rng = np.random.default_rng(0)
    for shape in [(2, 500), (12, 4), (30, 2), (40, 100), (500, 5)] * 5:
        assert suspects(ORDINARY[kind](rng, shape)) == []


def drinks(mark):
    return pd.DataFrame({"drink": ["tea", "milk", mark] * 4, "size": ["small", "large"] * 6})


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("mark", ["#NULL!", ".", " ", "", "?"])
def test_a_blank_mark_among_categories_is_missing(tmp_path, mark, dtype):
    frame = drinks(mark).astype(dtype)
    frame.to_csv(tmp_path / "drinks.csv", index=False)
    from_file = fg.read_table(tmp_path / "drinks.csv", categorical=True)
    for table in as_table(frame), as_table(frame.to_numpy()), from_file:
        assert table.categories[0] == ["milk", "tea"]
        np.testing.assert_array_equal(table.values[:3, 0], [1, 0, np.nan])


@pytest.mark.parametrize("mark", [-99, "-99", "999", -1, "-", "#DIV/0!"])
def test_a_code_among_categories_is_refused(tmp_path, mark):
    drinks(mark).to_csv(tmp_path / "drinks.csv", index=False)
    message = rf"'drink'.* has '?{mark}'?,.*missing=\['?{mark}'?\].*real value"
    with pytest.raises(ValueError, match=message):
        fg.read_table(tmp_path / "drinks.csv", categorical=True)
    for frame in drinks(mark), drinks(mark).astype("category"):
        with pytest.raises(ValueError, match=message):
            fg.fit_network(frame)
    assert as_table(drinks(mark).replace(mark, f"code {mark}")).n_states == [3, 2]


def test_a_frames_numbers_are_checked_too():
    with pytest.raises(ValueError, match="'cups' of data has -99"):
        as_table(drinks("juice").assign(cups=[1, 2, -99] * 4))
    bits = as_table(pd.DataFrame({"a": ["1", " ", "0"], "b": [1, 0, "."]}))
    assert bits.n_states is None
    np.testing.assert_array_equal(bits.values, [[1, 1], [np.nan, 0], [0, np.nan]])


@pytest.mark.parametrize(
    "labels", ["-AC", ["-", "+", "both"], ["-1", "0", "none"], [98, 99, "x", 95]]
)
def test_signs_and_numbers_among_their_like_are_categories(labels):
    assert as_table([[label, "x"] for label in labels]).n_states == [len(labels), 1]


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        (np.random.default_rng(0).normal(size=(20, 3)), "real values.*median.*bins"),
        ([[0.3, 1.7], [-0.2, -1.0]], "real values"),
        ([[1, -1], [-1, 1]], r"convert -1/\+1"),
        ([[2, -1], [-2, 0]], "threshold.*n_states"),
        ([[1, 0], [-99, 1]], r"missing=\[-99\]"),
    ],
)
def test_values_that_are_no_bits_get_advice_that_fits(values, advice):
    with pytest.raises(ValueError, match=advice) as caught:
        fg.fit(values, 2)
    assert ("-1/+1" in str(caught.value)) == advice.startswith("convert")
