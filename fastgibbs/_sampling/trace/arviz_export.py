"""Handing draws to ArviZ."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastgibbs._extras import require


def to_arviz(variables: Mapping[str, np.ndarray], dims: dict[str, list[str]]) -> Any:
    """Return (chain, draw, ...) variables as the posterior group of the installed ArviZ."""
    arviz = require("arviz", "arviz")
    axes = {"chain", "draw"}
    for name, values in variables.items():
        axes.update(dims.get(name, (f"{name}_dim_{i}" for i in range(values.ndim - 2))))
    if taken := sorted(axes & variables.keys()):
        raise ValueError(
            f"ArviZ has an axis named {taken[0]!r}, and would drop the observable of that name; "
            "rename it, or build ArviZ's data from trace.observables"
        )
    # Copies that may be written to; ArviZ's quantiles cannot subtract bools.
    posterior = {
        name: values.astype(np.int8 if values.dtype == bool else values.dtype)
        for name, values in variables.items()
    }
    with warnings.catch_warnings():
        # ArviZ suspects swapped axes where there are more chains than draws.
        warnings.filterwarnings("ignore", "More chains|Found chain dimension to be longer")
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior, dims=dims)
        return arviz.from_dict({"posterior": posterior}, dims=dims)
