"""How large an exact computation may be. Each check runs before any memory is taken."""

import math
from typing import NamedTuple

from fastgibbs._models import RBM, CategoricalRBM, Model
from fastgibbs.exact._enumeration.digits import Digits

MAX_SUMMED_UNITS = 30
MAX_LISTED_UNITS = 26
MAX_SMALLER_LAYER = 26
MAX_RBM_TERMS = 2**35
MAX_SPARSE_MATRIX_UNITS = 20
MAX_DENSE_MATRIX_UNITS = 12


class Layers(NamedTuple):
    """The layers of an RBM: one whose states are listed, and one that is summed in closed form."""

    listed: Digits
    summed: Digits
    lists_hidden: bool

    @property
    def cost(self) -> float:
        """The number of terms, or infinity if it is past the limits."""
        if self.listed.log2_states > MAX_SMALLER_LAYER:
            return math.inf
        n_terms = self.listed.n_states * float(self.summed.widths.sum())
        return n_terms if n_terms <= MAX_RBM_TERMS else math.inf


def cheaper_layers(rbm: RBM | CategoricalRBM) -> Layers:
    """Return the quicker of the two ways to sum over an RBM's states."""
    digits = Digits.of(rbm._coding)
    visible, hidden = digits[: rbm.n_visible], digits[rbm.n_visible :]
    ways = Layers(hidden, visible, True), Layers(visible, hidden, False)
    return min(ways, key=lambda way: (way.cost, way.listed.log2_states))


def likelihood_cost(model: Model) -> float:
    """Return the number of terms in the model's exact Z, or infinity if it is past the limits.

    A term takes a few nanoseconds.
    """
    if isinstance(model, RBM | CategoricalRBM):
        return cheaper_layers(model).cost
    digits = Digits.of(model._coding)
    return float(digits.n_states) if digits.log2_states <= MAX_SUMMED_UNITS else math.inf


def check_summable(model: Model, other_limit: str = "") -> None:
    """Raise if the model's states cannot be summed over."""
    if math.isfinite(likelihood_cost(model)):
        return
    most_terms, digits = f"2**{MAX_RBM_TERMS.bit_length() - 1}", Digits.of(model._coding)
    if isinstance(model, RBM):
        limit = (
            f"RBMs whose smaller layer has at most {MAX_SMALLER_LAYER} units, with "
            f"2**smaller * larger at most {most_terms}, "
            f"but this one is {model.n_visible}x{model.n_hidden}"
        )
    elif isinstance(model, CategoricalRBM):
        limit = (
            f"RBMs with a layer of at most 2**{MAX_SMALLER_LAYER} states, and at most {most_terms} "
            f"for those times the other layer's biases, but this one has {model.n_hidden} hidden "
            f"units and {digits[: model.n_visible].count_text()} visible states"
        )
    elif digits.is_binary:
        limit = f"{MAX_SUMMED_UNITS} units, but this model has {model.n_units}"
    else:
        limit = f"2**{MAX_SUMMED_UNITS} allowed states, but this model has {digits.count_text()}"
    raise ValueError(
        f"exact sums are limited to {limit}{other_limit}; estimate with fastgibbs.ais, "
        "fastgibbs.log_likelihood or fastgibbs.sample instead"
    )
