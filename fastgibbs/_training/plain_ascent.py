"""scikit-learn's way to train: real values as they are, in their own order, at a constant rate."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._checks import derive_seed
from fastgibbs._kernels.base.bits import to_words
from fastgibbs._kernels.base.rng import make_key
from fastgibbs._training.dataset import from_words
from fastgibbs._training.live_chains import LiveChains
from fastgibbs._training.methods import Method
from fastgibbs._training.phases import BlockPhases, Phases, make_phases
from fastgibbs._training.rbm_learner import RBMLearner

_BLOCK_ENTRIES = 2**18


class PlainAscent:
    """Updates of a `RBMLearner` whose chains come and go as (chain, hidden unit) bools."""

    def __init__(
        self, live: RBMLearner, method: Method, hidden: np.ndarray, batch_size: int, seed: int
    ) -> None:
        self._live, self._seed, self._n_done = live, seed, 0
        self._rng = None if method._persistent else np.random.default_rng(seed)
        self._phases: Phases
        if getattr(method, "sampler", None) is None:
            self._phases = BlockPhases(live, method, method._n_chains(batch_size), seed)
        else:
            self._phases = make_phases(live, live.model(), method, batch_size, seed)
        self._chains: LiveChains | None = None  # if they persist as hidden units already
        if method._persistent and isinstance(self._phases, BlockPhases):
            self._chains = self._phases.chains
            self._chains.hidden[:] = to_words(hidden)
        elif method._persistent:
            chains = LiveChains(live, len(hidden), make_key(derive_seed(seed, "visible")))
            chains.hidden[:] = to_words(hidden)
            chains.draw(False, 0)
            self._phases.place(chains.visible)

    def run(self, table: Any, batch_size: int, rate: float) -> None:
        """Make an update for each batch of a dense or CSR matrix."""
        at_once = batch_size * max(1, _BLOCK_ENTRIES // (batch_size * table.shape[1]))
        add_gradient, ascend = self._phases.add_gradient, self._live.ascend
        for first in range(0, table.shape[0], at_once):
            block = table[first : first + at_once]
            values = np.array(block.toarray() if sparse.issparse(block) else block, "f4", order="C")
            # Only methods that start chains at the data look at these bits.
            words = (
                values if self._rng is None else to_words(self._rng.random(values.shape) < values)
            )
            for start in range(0, len(values), batch_size):
                batch = slice(start, start + batch_size)
                add_gradient(words[batch], self._n_done, values[batch])
                ascend(rate)
                self._n_done += 1

    def hidden(self) -> np.ndarray:
        """Return the hidden units of the chains."""
        chains = self._chains
        if chains is None:
            visible, key = self._phases.visible(), make_key(derive_seed(self._seed, "hidden"))
            chains = LiveChains(self._live, len(visible), key)
            chains.visible[:] = visible
            chains.draw(True, 0)
        return from_words(chains.hidden, self._live.n_hidden)
