"""The first weights of a model."""

import numpy as np

import fastgibbs as fg
from fastgibbs._learning.minibatch import initial
from fastgibbs._learning.minibatch.learners import graph
from fastgibbs._models import Columns


def test_a_draw_of_exactly_zero_keeps_its_edge(monkeypatch):
    model = fg.BoltzmannMachine.layered([np.zeros((3, 2)), np.zeros((2, 2))])
    monkeypatch.setattr(graph, "random_weights", lambda shape, *_: np.zeros(shape, np.float32))
    assert initial.start_from(model, Columns(), 0).weights.nnz == model.weights.nnz == 20
