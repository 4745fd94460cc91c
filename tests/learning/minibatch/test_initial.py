"""The first weights of a model."""

import numpy as np

import fastgibbs as fg
from fastgibbs._learning.minibatch import initial


def test_a_draw_of_exactly_zero_keeps_its_edge(monkeypatch):
    model = fg.BoltzmannMachine.layered([np.zeros((3, 2)), np.zeros((2, 2))])
    monkeypatch.setattr(initial, "_noise", lambda shape, *_: np.zeros(shape, np.float32))
    assert initial.break_symmetry(model, 0).weights.nnz == model.weights.nnz == 20
