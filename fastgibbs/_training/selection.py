"""Choosing on validation data: the best model of a run, and the best strength of the penalties."""

from dataclasses import replace

import numpy as np

from fastgibbs import exact
from fastgibbs._checks import derive_seed
from fastgibbs._evaluation.completion import log_marginals
from fastgibbs._evaluation.importance import average
from fastgibbs._evaluation.planning import make_plan
from fastgibbs._learners import Dataset
from fastgibbs._models import Model, from_bits
from fastgibbs._training.settings import Settings
from fastgibbs.exact._limits import likelihood_cost

N_SCORES = 5  # in each run, evenly spaced
_FACTOR = 3.0  # between the strengths of neighbouring trials
_MAX_LEVEL = 3
_AIS_RUNS, _AIS_STEPS, _HIDDEN_STEPS = 64, 3000, 50
_AFFORDABLE = 2**26  # terms of an exact sum


class HeldOut:
    """The validation rows. Probabilities are drawn into bits once."""

    def __init__(self, data: Dataset, seed: int, threads: int | None) -> None:
        self.words = data.draw_once(derive_seed(seed, "validation"))
        self._bits, self._rates = data.as_bits(self.words), data.base_rates
        self._seed, self._threads = derive_seed(seed, "score"), threads

    def score(self, model: Model) -> float:
        """Return the mean log-likelihood: exact if that is cheap, and otherwise by a short AIS."""
        if likelihood_cost(model) <= _AFFORDABLE:
            return exact.log_likelihood(model, from_bits(model, self._bits)).value
        seed, threads = self._seed, self._threads
        path, fractions = make_plan(model, 1.0, self._rates, _AIS_STEPS, seed, threads, int)
        log_z = path.log_z0 + average(path.follow(path.begin(_AIS_RUNS, seed), fractions))[0]
        sums, _ = log_marginals(model, [self._bits], _HIDDEN_STEPS, seed, threads)
        return float(sums.mean() - log_z)


def is_scored(epoch: int, epochs: int) -> bool:
    """Tell whether the model is scored after `epoch` whole epochs. The last one always is."""
    return epoch > 0 and epoch * N_SCORES // epochs > (epoch - 1) * N_SCORES // epochs


def at_level(settings: Settings, level: int) -> Settings:
    """Return the settings with both penalties scaled by `level` steps."""
    scale = _FACTOR**level
    return replace(
        settings, weight_decay=scale * settings.weight_decay, l1_decay=scale * settings.l1_decay
    )


def next_level(settings: Settings, scores: dict[int, float]) -> int | None:
    """Climb over the strength of the penalties, until the best level has worse on both sides."""
    best = max(scores, key=scores.__getitem__)
    top_rate = max(settings.rate(done) for done in np.linspace(0, 0.99, 100))
    for level in (best + 1, best - 1):
        is_stable = at_level(settings, level).weight_decay * top_rate < 0.5
        if level not in scores and abs(level) <= _MAX_LEVEL and is_stable:
            return level
    return None
