"""Models while they are being trained, and the chains that estimate their gradients."""

from fastgibbs._learners.base import Learner
from fastgibbs._learners.dataset import Dataset
from fastgibbs._learners.pairwise import PairwiseLearner
from fastgibbs._learners.phases import Phases
from fastgibbs._learners.rbm import RBMLearner
from fastgibbs._models import RBM, Model


def make_learner(model: Model, threads: int | None, momentum: float = 0.0) -> Learner:
    """Return a model's parameters in a form that can change."""
    return (RBMLearner if isinstance(model, RBM) else PairwiseLearner)(model, threads, momentum)
