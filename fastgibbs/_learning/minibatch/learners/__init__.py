"""Models while they are being trained, and the chains that estimate their gradients."""

from collections.abc import Container

from fastgibbs._data.dataset import Dataset
from fastgibbs._learning.minibatch.learners.base import Learner
from fastgibbs._learning.minibatch.learners.layered import LayeredLearner
from fastgibbs._learning.minibatch.learners.pairwise import PairwiseLearner
from fastgibbs._learning.minibatch.learners.phases import Phases
from fastgibbs._learning.minibatch.learners.rbm import RBMLearner
from fastgibbs._models import Model, Potts
from fastgibbs._models.bipartite import layers_of


def make_learner(model: Model, threads: int | None, momentum: float = 0.0) -> Learner:
    """Return a model's parameters in a form that can change."""
    if isinstance(model, Potts):
        raise TypeError(
            "a Potts model is not trained by minibatches; call fit_network(data, n_states=...)"
        )
    kind = RBMLearner if model._is_rbm else PairwiseLearner
    return kind(model, threads, momentum)


def fit_learner(
    model: Model, threads: int | None, momentum: float, stored: Container[str] = ()
) -> Learner:
    """Like `make_learner`, but with mean field for a model whose hidden units lie in layers.

    `stored` names a checkpoint's optimizer arrays: a fit that began on a general graph stays there.
    """
    layers = layers_of(model) if model._coding.is_binary else None
    if layers is None or "offset" in stored:
        return make_learner(model, threads, momentum)
    return LayeredLearner(model, layers, threads, momentum)
