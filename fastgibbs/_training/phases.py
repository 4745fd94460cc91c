"""The two phases of a gradient: the data's averages, less the model's."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from fastgibbs._chains import Ensemble, check_snapshot, resume, start
from fastgibbs._chains.ensemble import warn_if_imprecise
from fastgibbs._checks import derive_seed
from fastgibbs._kernels.base.bits import to_packed, to_words
from fastgibbs._kernels.base.rng import make_key
from fastgibbs._kernels.learning.rbm_step import NO_CHAINS
from fastgibbs._kernels.rbm.fresh import field_error
from fastgibbs._models import RBM, Model, from_bits, n_visible
from fastgibbs._samplers import BlockGibbs
from fastgibbs._training.dataset import from_words
from fastgibbs._training.limits import check_chain_units
from fastgibbs._training.live_chains import LiveChains
from fastgibbs._training.methods import Method
from fastgibbs._training.pairwise_learner import PairwiseLearner
from fastgibbs._training.rbm_learner import RBMLearner

Live: TypeAlias = RBMLearner | PairwiseLearner

_CLAMPED_SWEEPS = 20  # the least for hidden units that are coupled to each other


def make_learner(model: Model, threads: int | None, momentum: float = 0.0) -> Live:
    """Return a model's parameters in a form that can change."""
    if isinstance(model, RBM):
        return RBMLearner(model, threads, momentum)
    return PairwiseLearner(model, threads, momentum)


class Phases(ABC):
    """The chains behind an estimate of the gradient, which a method steers as its `ModelPhase`.

    All random numbers follow from the seed and the number of the update, so only the states of
    persistent chains need be kept in a checkpoint.
    """

    def __init__(self, live: Live, method: Method, n_chains: int, seed: int) -> None:
        self._live, self._method, self._n_chains, self._seed = live, method, n_chains, seed
        self._n_sweeps, self._n_draws = method._n_sweeps, method._n_draws
        self._batch, self._update = np.empty((0, 0), np.uint64), 0

    def add_gradient(
        self, batch: np.ndarray, update: int, values: np.ndarray | None = None
    ) -> None:
        """Add both phases of an update to the live model, for (row, word) uint64 data.

        An RBM's data phase can take the same rows as real `values`, (row, unit) float32.
        """
        self._batch, self._update = batch, update
        self._prepare()
        self._live.add(self._data_rows() if values is None else values, 1 / len(batch))
        self._method._estimate(self)

    def _random_bits(self, n_rows: int, width: int, purpose: str) -> np.ndarray:
        rng = np.random.default_rng(derive_seed(self._seed, f"{purpose} {self._update}"))
        return rng.integers(0, 2, (n_rows, width), bool)

    @abstractmethod
    def _prepare(self) -> None:
        """Bring the chains up to date with the parameters and the update."""

    def _data_rows(self) -> np.ndarray:
        return self._batch

    @abstractmethod
    def start_at_data(self) -> None: ...

    @abstractmethod
    def start_at_random(self) -> None: ...

    @abstractmethod
    def advance(self, n_sweeps: int) -> None: ...

    @abstractmethod
    def collect(self) -> None: ...

    @abstractmethod
    def place(self, rows: np.ndarray) -> None:
        """Put persistent chains on (chain, word) visible states."""

    @abstractmethod
    def visible(self) -> np.ndarray:
        """Return the chains' visible states, (chain, word)."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Return the packed states of persistent chains."""

    @abstractmethod
    def restore(self, arrays: dict[str, np.ndarray], n_updates: int) -> None:
        """Take `arrays` back, after `place`."""


class BlockPhases(Phases):
    """Block Gibbs on the weights of a `RBMLearner` themselves.

    Between updates a persistent chain is its h. An update draws v given that, and ends by drawing
    h from the fields that the gradient needs anyway.
    """

    _live: RBMLearner

    def __init__(self, live: RBMLearner, method: Method, n_chains: int, seed: int) -> None:
        super().__init__(live, method, n_chains, seed)
        warn_if_imprecise(field_error(live.tables), 1.0)
        self.chains = LiveChains(live, n_chains, make_key(seed))
        self._sweep, self._is_halfway = 0, False

    def _prepare(self) -> None:
        self._sweep, self._is_halfway = self._update * self._n_sweeps, self._method._persistent

    def start_at_data(self) -> None:
        self.chains.n_running = len(self._batch)
        self.chains.visible[:] = self._batch

    def start_at_random(self) -> None:
        bits = self._random_bits(self._n_chains, self._live.n_visible, "start")
        self.chains.visible[:] = to_words(bits)

    def advance(self, n_sweeps: int) -> None:
        self.chains.sweep(self._sweep, n_sweeps, self._is_halfway)
        self._sweep, self._is_halfway = self._sweep + n_sweeps, False

    def collect(self) -> None:
        chains = self.chains
        ahead = chains.half(True, self._sweep) if self._method._persistent else NO_CHAINS
        self._live.add(chains.visible, -1 / (chains.n_running * self._n_draws), ahead)

    def place(self, rows: np.ndarray) -> None:
        self.chains.visible[:] = rows
        self.chains.draw(True, 0)

    def visible(self) -> np.ndarray:
        return self.chains.visible

    def arrays(self) -> dict[str, np.ndarray]:
        return {"hidden": to_packed(self.chains.hidden.copy(), self._live.n_hidden)}

    def restore(self, arrays: dict[str, np.ndarray], n_updates: int) -> None:
        packed, expected = arrays["hidden"], self.arrays()["hidden"]
        if (packed.shape, packed.dtype) != (expected.shape, expected.dtype):
            raise ValueError(f"its chains are not uint8 of shape {expected.shape}")
        self.chains.hidden[:] = to_words(from_words(packed, self._live.n_hidden))


class SamplerPhases(Phases):
    """Any model under any sampler: the chains get a new model at each update."""

    ensemble: Ensemble

    def __init__(self, live: Live, model: Model, method: Method, n_chains: int, seed: int) -> None:
        super().__init__(live, method, n_chains, seed)
        self._sampler = method._sampler(model)
        self._n_visible, self._n_units = n_visible(model), model.n_units
        self._width = self._n_visible if isinstance(model, RBM) else model.n_units  # of `add`

    def _with_hidden(self, rows: np.ndarray, purpose: str) -> np.ndarray:
        """Return whole states as bools: visible words, and random hidden units."""
        visible = from_words(rows, self._n_visible)
        if self._n_units == self._n_visible:
            return visible
        hidden = self._random_bits(len(rows), self._n_units - self._n_visible, purpose)
        return np.hstack([visible, hidden])

    def _fresh(self, bits: np.ndarray, purpose: str, **options: Any) -> Ensemble:
        model, seed = self._live.model(), derive_seed(self._seed, f"{purpose} {self._update}")
        first = start(model, len(bits), init=from_bits(model, bits), seed=seed, **options)
        return resume(first, self._live.threads)

    def _prepare(self) -> None:
        if self._method._persistent and self._update:
            self.ensemble.set_model(self._live.model())

    def _data_rows(self) -> np.ndarray:
        if self._width > self._n_visible:
            bits = self._with_hidden(self._batch, "hidden")
            clamped = self._fresh(bits, "data", clamp=np.arange(self._n_units) < self._n_visible)
            clamped.advance(max(_CLAMPED_SWEEPS, self._n_sweeps))
            self._batch = to_words(from_words(clamped.packed(), self._width))
        return self._batch

    def start_at_data(self) -> None:
        bits = from_words(self._batch, self._width)  # with the hidden units of the data phase
        self.ensemble = self._fresh(bits, "chains", sampler=self._sampler)

    def start_at_random(self) -> None:
        bits = self._random_bits(self._n_chains, self._n_units, "start")
        self.ensemble = self._fresh(bits, "chains", sampler=self._sampler)

    def advance(self, n_sweeps: int) -> None:
        self.ensemble.advance(n_sweeps)

    def collect(self) -> None:
        rows = to_words(from_words(self.ensemble.packed(), self._width))
        self._live.add(rows, -1 / (len(rows) * self._n_draws))

    def place(self, rows: np.ndarray) -> None:
        bits = self._with_hidden(rows, "start")
        self.ensemble = self._fresh(bits, "chains", sampler=self._sampler)

    def visible(self) -> np.ndarray:
        return to_words(from_words(self.ensemble.packed(), self._n_visible))

    def arrays(self) -> dict[str, np.ndarray]:
        return self.ensemble.snapshot().arrays

    def restore(self, arrays: dict[str, np.ndarray], n_updates: int) -> None:
        steps_done = n_updates * self._n_sweeps * self._n_units
        snapshot = replace(self.ensemble.snapshot(), arrays=arrays, steps_done=steps_done)
        self.ensemble = resume(check_snapshot(snapshot), self._live.threads)


def make_phases(live: Live, model: Model, method: Method, batch_size: int, seed: int) -> Phases:
    """Return the fastest phases for a model and a method."""
    n_chains, sampler = method._n_chains(batch_size), method._sampler(model)
    check_chain_units(n_chains, model.n_units)
    if isinstance(live, RBMLearner) and isinstance(sampler, BlockGibbs):
        return BlockPhases(live, method, n_chains, seed)
    return SamplerPhases(live, model, method, n_chains, seed)
