"""scikit-learn's way to train: real values as they are, in their own order, at a constant rate."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._kernels.base.bits import to_words
from fastgibbs._learning.minibatch.learners import Learner
from fastgibbs._learning.minibatch.methods import Method

_BLOCK_ENTRIES = 2**18


class PlainAscent:
    """Updates of an RBM whose chains come and go as (chain, hidden unit) bools."""

    def __init__(
        self, learner: Learner, method: Method, hidden: np.ndarray, n_rows: int, seed: int
    ) -> None:
        self._learner = learner
        self._method = method
        self._n_done = 0
        self._rng = np.random.default_rng(seed) if method._starts_at_data else None
        self.phases = method._phases(learner, None, method._n_chains(n_rows, len(hidden)), seed)
        method._begin(lambda: self.phases.place_hidden(hidden))

    def run(self, table: Any, batch_size: int, rate: float) -> None:
        """Make an update for each batch of a dense or CSR matrix."""
        try:
            self._run(table, batch_size, rate)
        except ValueError:  # chains that take a new model at each update refuse one that overflowed
            self.check_finite()
            raise

    def check_finite(self) -> None:
        """Raise if the weights have overflowed."""
        if not np.isfinite(self._learner.weight_rms()):
            message = "training diverged; scale X to [0, 1], or lower learning_rate"
            raise FloatingPointError(message) from None

    def _run(self, table: Any, batch_size: int, rate: float) -> None:
        at_once = batch_size * max(1, _BLOCK_ENTRIES // (batch_size * table.shape[1]))
        rng = self._rng
        update = self._method._update
        ascend = self._learner.ascend
        for first in range(0, table.shape[0], at_once):
            block = table[first : first + at_once]
            values = np.array(block.toarray() if sparse.issparse(block) else block, "f4", order="C")
            words = values if rng is None else to_words(rng.random(values.shape) < values)
            for start in range(0, len(values), batch_size):
                batch = slice(start, start + batch_size)
                update(self.phases, words[batch], values[batch], self._n_done)
                ascend(rate)
                self._n_done += 1
