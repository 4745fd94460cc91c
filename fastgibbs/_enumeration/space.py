"""The states that a sampler moves among: those of the units that are not clamped."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgibbs._checks import check_beta
from fastgibbs._enumeration.quadratic import Quadratic, bits_of, conditional
from fastgibbs._models import Model, check_model, to_bits
from fastgibbs._models.arrays import as_numbers


@dataclass(frozen=True, eq=False)
class Space:
    """A model at one temperature. Bit k of a state's index is the unit ``free[k]``."""

    model: Model
    beta: float
    held: np.ndarray  # (unit,) bool, true where clamped
    bits: np.ndarray  # (unit,) bool, the values of the clamped units; false elsewhere

    @property
    def free(self) -> np.ndarray:
        return np.flatnonzero(~self.held)

    @property
    def n_free(self) -> int:
        return len(self.free)

    def at(self, fraction: float) -> "Space":
        """Return the space at a fraction of its beta."""
        return replace(self, beta=self.beta * fraction)

    def form(self) -> Quadratic:
        """Return the log-weight of the free units' states."""
        return conditional(self.model, self.beta, self.free, self.bits)

    def whole_states(self, indices: np.ndarray) -> np.ndarray:
        """Return the states with these indices as (..., unit) bools, clamped units included."""
        states = np.tile(self.bits, (*indices.shape, 1))
        states[..., self.free] = bits_of(indices, self.n_free)
        return states

    def check_size(self, limit: int, what: str, n_replicas: int = 1) -> None:
        """Raise if there are more than `limit` free units in all."""
        if self.n_free * n_replicas <= limit:
            return
        found, fix = f"{self.n_free}", "use a smaller model, or clamp the other units"
        if n_replicas > 1:
            found, fix = f"{n_replicas} replicas of {found}", f"shorten the ladder, {fix}"
        raise ValueError(f"{what} is limited to {limit} free units, got {found}; {fix}")


def check_space(model: Any, beta: Any, init: Any, clamp: Any) -> Space:
    """Check the arguments that say which distribution a sampler should have."""
    n_units, beta = check_model(model).n_units, check_beta(beta)
    held = np.zeros(n_units, dtype=bool) if clamp is None else as_numbers(clamp, "clamp").copy()
    if held.shape == model._widths[-1:]:
        held = np.pad(held, (0, n_units - len(held)))
    if held.dtype != bool or held.shape != (n_units,):
        raise ValueError(
            f"clamp must be one boolean mask of shape ({n_units},), true where a unit is held, "
            f"got {held.dtype} of shape {held.shape}"
        )
    if held.all():
        raise ValueError("clamp holds every unit, so there is no chain; leave some of them free")
    bits = np.zeros(n_units, dtype=bool)
    if init is not None:
        state = as_numbers(init, "init")
        if state.ndim != 1:
            raise ValueError(f"init must be one state, got shape {state.shape}")
        visible_only = len(state) in model._widths
        width = len(state) if visible_only and not held[len(state) :].any() else n_units
        bits[:width] = to_bits(model, state, "init", width)
    elif held.any():
        raise ValueError("clamp holds units at their values in init; pass init too")
    return Space(model, beta, held, bits & held)
