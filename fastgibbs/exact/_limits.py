"""How large an exact computation may be. Each check runs before any memory is taken."""

import math

from fastgibbs._models import RBM, Model

MAX_SUMMED_UNITS = 30
MAX_LISTED_UNITS = 26
MAX_SMALLER_LAYER = 26
MAX_RBM_TERMS = 2**35
MAX_SPARSE_MATRIX_UNITS = 20
MAX_DENSE_MATRIX_UNITS = 12


def likelihood_cost(model: Model) -> float:
    """Return the number of terms in the model's exact Z, or infinity if it is past the limits.

    A term takes a few nanoseconds.
    """
    if not isinstance(model, RBM):
        return 2.0**model.n_units if model.n_units <= MAX_SUMMED_UNITS else math.inf
    smaller, larger = sorted(model.weights.shape)
    if smaller > MAX_SMALLER_LAYER or larger << smaller > MAX_RBM_TERMS:
        return math.inf
    return float(larger << smaller)


def check_summable(model: Model, other_limit: str = "") -> None:
    """Raise if the model's states cannot be summed over."""
    if math.isfinite(likelihood_cost(model)):
        return
    if isinstance(model, RBM):
        limit = (
            f"RBMs whose smaller layer has at most {MAX_SMALLER_LAYER} units, with "
            f"2**smaller * larger at most 2**{MAX_RBM_TERMS.bit_length() - 1}, "
            f"but this one is {model.n_visible}x{model.n_hidden}"
        )
    else:
        limit = f"{MAX_SUMMED_UNITS} units, but this model has {model.n_units}"
    raise ValueError(
        f"exact sums are limited to {limit}{other_limit}; estimate with fastgibbs.ais, "
        "fastgibbs.log_likelihood or fastgibbs.sample instead"
    )
