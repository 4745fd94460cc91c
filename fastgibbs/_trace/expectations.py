"""Estimates from recorded columns or from a function of the states, each with its doubts."""

import math
from collections.abc import Iterator

import numpy as np

from fastgibbs._models import Ising, pack, unpack
from fastgibbs._trace.draws import BUILT_IN, Draws
from fastgibbs._trace.estimate import Estimate, estimate
from fastgibbs._trace.mixing import doubts
from fastgibbs._trace.statistics import Observable, check_same_shape, evaluate

_ONE_SIDED = (
    "the magnetization never changed sign, although the model gives both signs the same weight"
)


def column_keys(draws: Draws) -> dict[str, str]:
    """Return the key of each named quantity. A user's name wins over a built-in one."""
    return {name: name for name in BUILT_IN} | dict(draws.observables)


def estimate_column(draws: Draws, name: str) -> tuple[Estimate, list[str]]:
    keys = column_keys(draws)
    if name not in keys:
        raise ValueError(f"this trace has no quantity {name!r}; it has {list(keys)}")
    result = estimate(*draws.series(keys[name]))
    found = doubts(name, result)
    if keys[name] == "magnetization" and _misses_mirror_image(draws):
        found.append(_ONE_SIDED)
    return result, found


def estimate_function(draws: Draws, f: Observable) -> tuple[Estimate, list[str]]:
    model = draws.end.model
    packed = draws.read("packed", draws.span[:1])
    first = evaluate(f, model, packed, "f")
    quantity = first.shape[2:]

    def blocks() -> Iterator[np.ndarray]:
        for block in draws.blocks("packed", math.prod(quantity)):
            values = evaluate(f, model, block, "f")
            check_same_shape(quantity, values.shape[2:], "f")
            yield values

    result = estimate(blocks(), (len(first), len(draws.span), *quantity))
    found = doubts("f", result)
    if _misses_mirror_image(draws):
        mirrored = evaluate(f, model, pack(unpack(model, packed) < 0), "f")
        if not np.allclose(first, mirrored, atol=0.0, equal_nan=True):  # else f cannot tell
            found.append(_ONE_SIDED)
    return result, found


def _misses_mirror_image(draws: Draws) -> bool:
    """Say whether the chains kept to one half of a model in which s and -s weigh the same.

    Chains that all sit in one mode agree with each other, so R-hat cannot see this.
    """
    model, clamp = draws.end.model, draws.end.arrays.get("clamp")
    if not isinstance(model, Ising) or model.field.any() or (clamp is not None and clamp.any()):
        return False
    up = down = False
    for block in draws.blocks("magnetization"):
        up, down = up or block.max() > 0, down or block.min() < 0
        if up and down:
            return False
    return bool(up or down)
