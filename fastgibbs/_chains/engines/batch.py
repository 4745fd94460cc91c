"""Engines side by side, each with the chains of some of a run's models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._chains.contracts import Engine


class Placed(NamedTuple):
    """An engine, and its place among all chains."""

    engine: Engine
    rows: np.ndarray
    betas: float | np.ndarray  # as multiples of the whole's beta


def narrowed(array: np.ndarray, n_bits: int) -> np.ndarray:
    """Cut the padding off packed states. Arrays of another type hold no states."""
    return array[..., : -(-n_bits // 8)] if array.dtype == np.uint8 else array


def gathered(
    parts: Sequence[np.ndarray], rows: Sequence[np.ndarray], width: int | None = None
) -> np.ndarray:
    """Put the rows of each part, which ascend, in their places. Pad any bytes to `width`."""
    shape = parts[0].shape[1:]
    is_padded = parts[0].dtype == np.uint8 and width is not None
    whole_shape: Any = (*shape[:-1], width) if is_padded else shape
    if len(parts) == 1 and shape == whole_shape:
        return parts[0]
    whole = np.zeros((sum(map(len, rows)), *whole_shape), parts[0].dtype)
    for part, places in zip(parts, rows, strict=True):
        (whole[..., : part.shape[-1]] if is_padded else whole)[places] = part
    return whole


class BatchEngine(Engine):
    """States are padded to `n_bits`, and a sweep has `n_units` steps."""

    def __init__(self, parts: Sequence[Placed], n_units: int, n_bits: int) -> None:
        self._parts = parts
        self._n_units = n_units
        self._n_bits = n_bits
        self._engines = [part.engine for part in parts]
        self.is_compiled = all(engine.is_compiled for engine in self._engines)
        self.field_error = max(np.max(betas) * engine.field_error for engine, _, betas in parts)
        self._estimate()

    def _estimate(self) -> None:
        self.sweep_ns = sum(engine.sweep_ns for engine in self._engines)

    def _gather(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return gathered(parts, [part.rows for part in self._parts], -(-self._n_bits // 8))

    def _own_steps(self, engine: Engine, n_steps: int) -> int:
        return n_steps // self._n_units * engine.model.n_units

    def run(self, first_step: int, n_steps: int) -> None:
        for engine in self._engines:
            engine.run(self._own_steps(engine, first_step), self._own_steps(engine, n_steps))
        self._estimate()

    def record(self, first_step: int, n_draws: int, thin: int) -> np.ndarray:
        draws = [e.record(self._own_steps(e, first_step), n_draws, thin) for e in self._engines]
        self._estimate()
        return self._gather(draws)

    def draw(self) -> np.ndarray:
        return self._gather([engine.draw() for engine in self._engines])

    def packed(self) -> np.ndarray:
        return self._gather([engine.packed() for engine in self._engines])

    def energies(self) -> np.ndarray:
        return self._gather([engine.energies() for engine in self._engines])

    def save(self) -> dict[str, np.ndarray]:
        saved = [engine.save() for engine in self._engines]
        return {name: self._gather([arrays[name] for arrays in saved]) for name in saved[0]}

    def load(self, packed: np.ndarray) -> None:
        for engine, rows, _ in self._parts:
            engine.load(narrowed(packed, engine.model._n_bits)[rows])

    def hold(self, mask: np.ndarray | None) -> None:
        for engine, rows, _ in self._parts:
            engine.hold(None if mask is None else narrowed(mask, engine.model._n_bits)[rows])

    def set_betas(self, betas: float | np.ndarray) -> None:
        for engine, rows, own in self._parts:
            engine.set_betas(own * (betas[rows] if isinstance(betas, np.ndarray) else betas))
