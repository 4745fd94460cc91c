import csv
import json
import runpy
import sys
from functools import partial
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fastgibbs as fg
from fastgibbs._cli import main
from tests.learning.networks import naive
from tests.learning.networks.test_intervals import chain
from tests.learning.networks.test_tables_and_interrupts import press_ctrl_c

NAMES = ["=1+1", r"$\bad$", "a, b", "Größe"]
THETA = np.array([-1.0, -1.0, -1.0, -1.0, 2.0, 0.0, 0.0, 0.0, 0.0, 2.0])
ROWS = naive.draw(THETA, 4, 500, np.random.default_rng(0), 0.05)


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS, columns=NAMES).assign(group=1).to_csv("table.csv", index=False)
    yield
    plt.close("all")


def run(capsys, options):
    assert main(["network", "table.csv", "--drop-columns", "group", *options.split()]) == 0
    return capsys.readouterr().out


def test_the_command_prints_writes_and_draws_what_the_api_returns(capsys):
    options = "--graph select --seed 0 -o edges.csv --picture net.png --save-model net.fg --json"
    facts = json.loads(run(capsys, options))
    net = fg.fit_network(ROWS, graph="select", names=NAMES, seed=0)
    assert facts["edges"] == [edge._asdict() for edge in net.edges()]
    np.testing.assert_array_equal(fg.load("net.fg").weights, net.model.weights)
    with open("edges.csv", encoding="utf-8", newline="") as file:
        written = {(row["first"], row["second"]): row["low"] for row in csv.DictReader(file)}
    assert set(written) == {("'=1+1", r"$\bad$"), ("a, b", "Größe")}
    assert sorted(map(float, written.values())) == sorted(edge.low for edge in net.edges())
    assert plt.imread("net.png").std() > 0


def test_the_command_samples_the_posterior(capsys):
    lines = run(capsys, "-n 100 --seed 0").splitlines()
    assert ["errors", "posterior"] in map(str.split, lines)
    assert lines[-7].split() == ["first", "second", "estimate", "stderr", "low", "high"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-n 10 --l1 0.1", "--l1 is for a fit"),
        ("--prior-scale 2", "give --n-draws"),
        ("--level 95", "between 0 and 1"),
        ("-o table.csv", "overwritten"),
    ],
)
def test_mistakes_are_named(options, message, capsys):
    assert main(["network", "table.csv", *options.split()]) == 2
    assert message in capsys.readouterr().err


def run_example(path, n_draws, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["symptom_network.py", str(path)])
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "symptom_network.py"))
    example["main"].__globals__["N_DRAWS"] = n_draws
    monkeypatch.setattr(fg, "posterior", partial(fg.posterior, burn_in=n_draws))
    example["main"]()
    assert plt.imread("symptoms.png").std() > 0
    return capsys.readouterr().out


def test_the_example_goes_from_a_file_to_a_picture(monkeypatch, capsys):
    assert "2 edges were selected" in run_example("table.csv", 100, monkeypatch, capsys)


@pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")
def test_the_example_on_the_adhd_survey(data_dir, monkeypatch, capsys):
    output = run_example(data_dir / "survey/adhd.csv", 30, monkeypatch, capsys)
    assert "of its 153 intervals" in output
    assert ["fidget", "motor"] in [line.split()[:2] for line in output.splitlines()]


def test_a_weak_link_of_a_survey_ranks_above_the_pairs_of_a_coin(capsys):
    frame = pd.DataFrame(chain(3000, [2, 0.4, 2, 0], 3), columns=[*"abcd", "coin"])
    frame.assign(group=1).to_csv("table.csv", index=False)
    pairs = json.loads(run(capsys, "--categorical --json --picture pairs.png"))["pairs"]
    assert (pairs[2]["first"], pairs[2]["second"], pairs[2]["df"]) == ("b", "c", 4)
    assert pairs[2]["p_value"] < 1e-6
    assert pairs[3]["p_value"] > 1e-3
    assert "p_value" in run(capsys, "--categorical")


@pytest.mark.parametrize(
    ("options", "after"), [("-n 500000", 3000), ("--save-model m.fg", 4), ("--categorical", 4)]
)
def test_ctrl_c_keeps_the_edges_so_far(options, after, monkeypatch):
    pd.DataFrame(ROWS[:, :3]).dropna().to_csv("few.csv", index=False, header=list("abc"))
    press_ctrl_c(monkeypatch, after)
    assert main(["network", "few.csv", "-o", "e.csv", "--seed", "0", *options.split()]) == 130
    assert len(pd.read_csv("e.partial.csv")) == 3
    assert not Path("e.csv").exists()
    assert Path("m.partial.fg").exists() == ("m.fg" in options)
