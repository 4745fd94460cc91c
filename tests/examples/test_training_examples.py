"""The training examples run from end to end, cut down to a few updates and sweeps."""

import runpy
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np

import fastgibbs as fg

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr("fastgibbs._learning.minibatch.settings._n_updates", lambda _: 2)
    advance = fg.Chains.advance
    monkeypatch.setattr(fg.Chains, "advance", lambda chains, _: advance(chains, 1))
    labels = np.arange(20) % 2
    images = np.random.default_rng(0).integers(0, 256, (2, 28, 28), np.uint8)[labels]
    np.savez("digits.npz", x_train=images, x_test=images, y_train=labels, y_test=labels)

    for name in ("mnist", "complete_digits", "pretrain_classifier", "recover_couplings"):
        monkeypatch.setattr(sys, "argv", [name, "digits.npz"])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    plt.close("all")

    assert fg.load("mnist.fg").weights.shape == (784, 500)
    assert plt.imread("mnist.png").std() > 0 < plt.imread("completed.png").std()
    output = capsys.readouterr().out
    assert "raw pixels: 100.00%" in output
    assert "over all pairs: root mean square error" in output
