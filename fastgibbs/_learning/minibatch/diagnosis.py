"""Checks of a trained model, and what a fit says if one of them fails."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastgibbs._chains.engines.row_groups import nearest
from fastgibbs._inference.likelihood.weights import Mass
from fastgibbs._learning.minibatch.learners import Dataset
from fastgibbs._learning.minibatch.selection import Draws
from fastgibbs._learning.minibatch.settings import Settings
from fastgibbs._learning.minibatch.sketch import Sketch
from fastgibbs._models import Model, matrix_of
from fastgibbs._sampling.trace import MixingWarning

MARGIN = 0.5  # nats by which a model must be worse than another to give way to it
_NEGLIGIBLE = 0.1  # over the square root of the number of units: an eighth of a new RBM's largest
_MAX_DISTANCE = 0.1  # squared, between the model's means and the data's, over the data's variance
_MAX_MISPLACED = 0.15  # of the probability, among the clusters
_LOST, _FEWEST_ROWS = 0.05, 10  # a cluster of so many rows is lost with this part of its share
_REMEDY = (
    "Train for more epochs, with more hidden units or a higher weight_decay, and leave method and "
    "learning_rate at their defaults"
)


class Problem(NamedTuple):
    """A failed check, and the class of its warning."""

    message: str
    category: type[Warning] = UserWarning


class Standing(NamedTuple):
    """How good a model is on the training rows, by bounds that allow for the error of AIS."""

    score: float
    lowest: float
    highest: float
    penalty: float
    epoch: int

    @staticmethod
    def of(score: float, mass: Mass, model: Model, settings: Settings, epoch: int) -> "Standing":
        """Return the standing of a score. AIS errs mostly by finding too little of Z."""
        weights, error = _weights(model), 3 * mass.variance**0.5
        penalty = settings.weight_decay / 2 * np.square(weights).sum()
        penalty += settings.l1_decay * np.abs(weights).sum()
        penalty /= 1 if model._is_rbm else 2  # a symmetric matrix holds each weight twice
        lowest = score - error - mass.variance * mass.spread
        return Standing(score, lowest, score + error, float(penalty), epoch)

    def beats(self, other: "Standing") -> bool:
        """Tell whether this is clearly the better, both with the penalties and without."""
        return self.lowest - max(self.penalty - other.penalty, 0) > other.highest + MARGIN


def _weights(model: Model) -> np.ndarray:
    if model._is_rbm:
        return model._over_bits._stored_weights()
    matrix = matrix_of(model)
    return np.asarray(matrix.data if sparse.issparse(matrix) else matrix)


def vanished(model: Model, settings: Settings) -> Problem | None:
    """Check that some weight is left."""
    weights = _weights(model)
    if not weights.size or max(weights.max(), -weights.min()) > _NEGLIGIBLE / model.n_units**0.5:
        return None
    return Problem(
        "the fit learned nothing: every weight is 0 or nearly so, and the units are independent. "
        f"If the data has structure, lower l1_decay ({settings.l1_decay:.2g}) and weight_decay "
        f"({settings.weight_decay:.2g}), or train for longer"
    )


def no_better(score: float, independent: float, is_replaced: bool) -> Problem | None:
    """Check a held-out score against that of independent units."""
    if score > independent:
        return None
    return Problem(
        f"the fit learned nothing that holds on other rows: held-out rows score {score:.2f}, and "
        f"{independent:.2f} under independent units"
        + ", which it returns instead"
        * is_replaced
        + ". Use more rows, fewer hidden units, or other values of weight_decay, epochs and "
        "learning_rate"
    )


def went_wrong(last: Standing, better: float, name: str) -> Problem:
    """Say that training ended below the model called `name`, which scores `better`."""
    return Problem(
        f"training went wrong: the last model scores {last.score:.2f} on its own rows, so the fit "
        f"returns {name}, with {better:.2f}. Its chains may not have mixed. Lower learning_rate, "
        "or leave it and method at their defaults",
        MixingWarning,
    )


def misplaced(draws: Draws, data: Dataset, sketch: Sketch) -> Problem | None:
    """Check the model's own distribution, which training chains that stay in their modes miss."""
    found = _wrong_shares(draws, sketch) or _wrong_means(draws, data)
    if found is None:
        return None
    return Problem(
        "the training chains have not mixed, or the model is too weak, and it has its mass in the "
        f"wrong places: {found}. {_REMEDY}",
        MixingWarning,
    )


def _wrong_means(draws: Draws, data: Dataset) -> str | None:
    """Biases have no penalty, so at the optimum each unit has its mean in the data."""
    variance = np.sum(data.base_rates * (1 - data.base_rates))
    shares = np.exp(draws.log_weights - np.logaddexp.reduce(draws.log_weights))
    gaps, own_squares = np.zeros(data.width), 0.0
    for first in range(0, len(shares), 256):
        terms = shares[first : first + 256, None] * (draws.visible[first : first + 256] - data.mean)
        gaps += terms.sum(axis=0)
        own_squares += np.square(terms).sum()
    # Each run's own square is left out, and few effective runs must show a larger distance.
    noise = own_squares + variance * 4 * np.sum(shares**2)
    if not variance or np.square(gaps).sum() <= _MAX_DISTANCE * variance + noise:
        return None
    return f"a unit is on with a chance {np.abs(gaps).max():.2f} away from that in the data"


def _wrong_shares(draws: Draws, sketch: Sketch) -> str | None:
    """Compare the shares of the data's clusters with intervals for those in the model."""
    centres = sketch.clusters.means
    counts = np.bincount(nearest(sketch.bits(), centres), minlength=len(centres))
    in_data, labels = counts / counts.sum(), nearest(draws.visible, centres)
    bounds = [_share_bounds(draws.log_weights, labels == k) for k in range(len(centres))]
    lowest, in_model, highest = np.transpose(bounds)
    slack = 2 * np.sqrt(in_data * (1 - in_data) / counts.sum())
    misses = np.maximum(np.maximum(lowest - in_data, in_data - highest) - slack, 0)
    is_lost = (counts >= _FEWEST_ROWS) & (highest < _LOST * in_data)
    if misses.sum() / 2 <= _MAX_MISPLACED and not is_lost.any():
        return None
    worst = np.argmax(misses + is_lost)
    share, probability = in_data[worst], in_model[worst]
    return f"a cluster with {share:.1%} of the rows has a probability of {probability:.2g}"


def _share_bounds(log_weights: np.ndarray, inside: np.ndarray) -> tuple[float, float, float]:
    """Return the lowest, the likeliest and the highest share of the runs' weight in a region."""
    from scipy.special import expit

    if inside.all() or not inside.any():  # a few runs may have been due on the other side
        unseen = min(1.0, 5 / len(inside) + 5 * Mass.of(log_weights).variance)
        return (1 - unseen, 1.0, 1.0) if inside.all() else (0.0, 0.0, unseen)
    own, rest = Mass.of(log_weights, inside), Mass.of(log_weights, ~inside)
    log_odds, error = own.log - rest.log, 3 * (own.variance + rest.variance) ** 0.5
    lowest = log_odds - error - rest.variance * rest.spread
    return expit(lowest), expit(log_odds), expit(log_odds + error + own.variance * own.spread)
