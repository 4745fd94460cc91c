"""Keeping a run's scaled steps in line with its data and its changing hidden units."""

import math

import numpy as np

from fastgibbs._checks import derive_seed
from fastgibbs._engines.row_groups import Components
from fastgibbs._learners import Learner, RBMLearner
from fastgibbs._learners.scaled_steps import MAX_DIRECTIONS, STIFF, ScaledSteps, stiff_components
from fastgibbs._training.settings import Settings
from fastgibbs._training.sketch import Sketch

_MAX_GRADIENT = 7.0  # a length; a 784x500 model's noise reaches it, in batches of 100
_ROWS = 512  # on which the hidden units' variances are measured
_LONGEST_WAIT = 256  # updates
# The rate times each layer's largest variance, below which plain steps learn as well. That product
# overstates the curvature, which is why it may pass 1.
_MILD = 15.0
_MILD_RATE = 0.5  # above which variances can grow too fast between two refreshes
_LAYERS = "visible", "hidden"


def is_refreshed(update: int) -> bool:
    """Tell whether the directions are found anew: four times while the count of updates doubles."""
    return update % min(max(1 << update.bit_length() >> 3, 4), _LONGEST_WAIT) == 0


class Scaling:
    """The scaled steps of one run. `rbm` is the learner itself, or a deep model's two sides."""

    def __init__(self, learner: Learner, rbm: RBMLearner, sketch: Sketch, settings: Settings):
        self._learner, self._rbm, self._sketch, self._settings = learner, rbm, sketch, settings
        self._steps, self._stiff = ScaledSteps(rbm), dict[str, Components]()
        self._seed = derive_seed(settings.seed, "directions")
        self._is_resting = False  # until the next refresh

    def prepare(self, update: int) -> None:
        """Find the stiff directions before an update, if it is time."""
        from scipy.special import expit

        if self._stiff and not is_refreshed(update):
            return
        rng, bits = np.random.default_rng([update, self._seed]), self._sketch.bits(_ROWS)
        rows = self._learner.complete(bits)
        if rows.shape != bits.shape:  # a deep model's even layers change too
            self._stiff["visible"] = self._components(rows, rng)
        elif not self._stiff:
            self._stiff["visible"] = self._components(self._sketch.bits(), rng)
        self._stiff["hidden"] = self._components(expit(self._rbm.weights.hidden_fields(rows)), rng)
        self._steps.set_stiff(**self._stiff)
        if self._is_resting:
            self._steps.accept()
        self._is_resting = False

    def _components(self, rows: np.ndarray, rng: np.random.Generator) -> Components:
        if not self._settings.center:  # then the mean is a stiff direction too
            rows = np.concatenate([rows, rows * np.float32(-1)])
        return stiff_components(rows, rng, self._rbm.threads)

    def rescale(self, rate: float, is_jumping: bool) -> None:
        """Scale the step that the learner has just taken, unless plain steps will do.

        Chains that need jumps are slow to answer a step, so then no stiffness counts as mild.
        """
        if self._is_resting:
            return
        rate /= 1 - self._settings.momentum
        is_clipped = self._steps.rescale(_MAX_GRADIENT * rate)
        if self._learner.keep_to_graph():
            self._steps.accept()
        stiffness = math.prod(each.variances.max(initial=STIFF) for each in self._stiff.values())
        is_mild = rate <= _MILD_RATE and rate * stiffness < _MILD
        self._is_resting = is_mild and not (is_clipped or is_jumping)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what a checkpoint needs."""
        arrays = {"is_resting": np.array([self._is_resting])}
        for layer, stiff in self._stiff.items():
            arrays |= {f"{layer}_{name}": values for name, values in stiff._asdict().items()}
        return arrays

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Take `arrays` back. Without any, the next update finds the directions."""
        if "hidden_variances" not in arrays:
            return
        self._is_resting = bool(arrays["is_resting"].all())
        for layer, n_units in zip(_LAYERS, (self._rbm.n_visible, self._rbm.n_hidden), strict=True):
            stiff = Components(*(arrays[f"{layer}_{name}"] for name in Components._fields))
            n_stiff = min(stiff.variances.size, MAX_DIRECTIONS)
            if (stiff.directions.shape, stiff.variances.shape) != ((n_units, n_stiff), (n_stiff,)):
                raise ValueError(f"its stiff directions do not fit {n_units} {layer} units")
            self._stiff[layer] = stiff
        self._steps.set_stiff(**self._stiff)
