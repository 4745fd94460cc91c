"""Several engines that take turns, and hand the states on."""

from collections.abc import Sequence

import numpy as np

from fastgibbs._chains.contracts import Engine, EngineFactory, Setup
from fastgibbs._checks import derive_seed

_HANDOVER_NS = 100e3


class CycleEngine(Engine):
    """Each part has random streams of its own, and is handed the states when its turn comes."""

    is_compiled = False

    def __init__(self, factories: Sequence[EngineFactory], setup: Setup) -> None:
        super().__init__(setup)
        self._parts = [
            factory.build(setup._replace(seed=derive_seed(setup.seed, f"part {k}")))
            for k, factory in enumerate(factories)
        ]
        self._holder = self._parts[-1]
        self.field_error = max(part.field_error for part in self._parts)

    def _hand_to(self, part: Engine) -> Engine:
        if part is not self._holder:
            part.load(self._holder.packed())
            self._holder = part
        return part

    def run(self, first_step: int, n_steps: int) -> None:
        for first in range(first_step, first_step + n_steps, self.model.n_units):
            for part in self._parts:
                if not part.is_idle(first):
                    self._hand_to(part).run(first, self.model.n_units)
        self.sweep_ns = sum(2 * part.sweep_ns + _HANDOVER_NS for part in self._parts)

    def load(self, packed: np.ndarray) -> None:
        self._holder.load(packed)

    def packed(self) -> np.ndarray:
        return self._holder.packed()

    def energies(self) -> np.ndarray:
        # Always from one part, since each rounds in its own way.
        return self._hand_to(self._parts[-1]).energies()

    def hold(self, mask: np.ndarray | None) -> None:
        for part in self._parts:
            part.hold(mask)

    def set_betas(self, betas: float | np.ndarray) -> None:
        for part in self._parts:
            part.set_betas(betas)
