"""Series of values over a run's draws: recorded, computed from the states, or given."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgibbs._models import Ising, pack, unpack
from fastgibbs._trace.draws import BUILT_IN, Draws
from fastgibbs._trace.estimate import Estimate, estimate
from fastgibbs._trace.mixing import doubts
from fastgibbs._trace.statistics import BLOCK_VALUES, Observable, check_same_shape, evaluate

ONE_SIDED = (
    "the magnetization never changed sign, although the model gives both signs the same weight"
)


@dataclass(frozen=True)
class Series:
    """(chain, draw, ...) values in blocks of draws, to be read once."""

    name: str
    blocks: Iterator[np.ndarray]
    shape: tuple[int, ...]
    one_sided: bool = False

    def judge(self) -> tuple[Estimate, list[str]]:
        """Return the estimate of the mean, and what speaks against it."""
        result = estimate(self.blocks, self.shape)
        return result, doubts(self.name, result) + [ONE_SIDED] * self.one_sided


def column_keys(draws: Draws) -> dict[str, str]:
    """Return the key of each named quantity. A user's name wins over a built-in one."""
    return {name: name for name in BUILT_IN} | dict(draws.observables)


def as_series(draws: Draws, given: Any, name: str) -> Series:
    """Return the series of a recorded name, a function of the states or an array of values."""
    if isinstance(given, str):
        return _recorded(draws, given)
    return _computed(draws, given, name) if callable(given) else _given(draws, given, name)


def _recorded(draws: Draws, name: str) -> Series:
    keys = column_keys(draws)
    if name not in keys:
        raise ValueError(f"this trace has no quantity {name!r}; it has {list(keys)}")
    one_sided = keys[name] == "magnetization" and _misses_mirror_image(draws)
    return Series(name, *draws.series(keys[name]), one_sided)


def _computed(draws: Draws, f: Observable, name: str) -> Series:
    model = draws.end.model
    packed = draws.read("packed", draws.span[:1])
    first = evaluate(f, model, packed, name)
    quantity = first.shape[2:]

    def blocks() -> Iterator[np.ndarray]:
        for block in draws.blocks("packed", math.prod(quantity)):
            values = evaluate(f, model, block, name)
            check_same_shape(quantity, values.shape[2:], name)
            yield values

    if one_sided := _misses_mirror_image(draws):
        mirrored = evaluate(f, model, pack(unpack(model, packed) < 0), name)
        one_sided = not np.allclose(first, mirrored, atol=0.0, equal_nan=True)  # f can tell
    return Series(name, blocks(), (len(first), len(draws.span), *quantity), one_sided)


def _given(draws: Draws, given: Any, name: str) -> Series:
    values, n_chains, n_draws = np.asarray(given), draws.end.n_chains, len(draws.span)
    if values.dtype.kind not in "biuf" or not values.ndim:
        raise TypeError(
            f"{name} must be a function of the states, a name or an array of real values, "
            f"got {type(given).__name__}" + f" of {values.dtype}" * bool(values.ndim)
        )
    if values.shape[:2] not in ((n_chains, n_draws), (n_chains // 2, n_draws)) or not values.size:
        raise ValueError(
            f"{name} must have the shape (chain, draw, ...) = ({n_chains}, {n_draws}, ...), or "
            f"one row for each pair of chains, got {values.shape}; to leave draws out, take "
            "trace.window first"
        )
    step = max(1, BLOCK_VALUES * n_draws // values.size)
    return Series(name, (values[:, at : at + step] for at in range(0, n_draws, step)), values.shape)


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
