"""Block Gibbs chains on the changing weights of a `RBMLearner`."""

from functools import cached_property

import numpy as np

from fastgibbs._kernels.base.bits import aligned_zeros, n_words
from fastgibbs._kernels.base.rng import RandomKey
from fastgibbs._kernels.base.threads import SLICE_NS, count_parts
from fastgibbs._kernels.learning.rbm_batch import MAX_ROWS
from fastgibbs._kernels.rbm.fresh import LayerUpdate, draw_layer, sum_parts
from fastgibbs._kernels.rbm.sweep import State, forget_sums, make_state, run_sweeps, sweep_ns
from fastgibbs._training.rbm_learner import RBMLearner

_NO_DRAWS = np.empty((0, 1, 0), np.uint64)
# Coarse weights repay their making from this many sweeps on, of each chain and of all together.
_FEWEST_SWEEPS, _FEWEST_IN_ALL = 3, 40


class LiveChains:
    """Room for some chains, of which the first `n_running` are in use. Nothing is checked here.

    `visible` and `hidden` are their (chain, word) uint64 states, to read and write at any time.
    """

    def __init__(self, live: RBMLearner, n_chains: int, key: RandomKey) -> None:
        self._live, self._key, self.n_running = live, key, n_chains
        shape = n_words(live.n_visible), n_words(live.n_hidden)
        self._words = [aligned_zeros((n, n_chains), np.uint64) for n in shape]

    @cached_property
    def _parts(self) -> list[np.ndarray]:
        """Room for each layer's fields. Visible ones have two parts, for two cores' weights."""
        (n_visible_words, n_chains), n_hidden_words = self._words[0].shape, len(self._words[1])
        shapes = (min(2, n_hidden_words), n_visible_words), (1, n_hidden_words)
        return [aligned_zeros((*s, min(n_chains, MAX_ROWS), 64), np.float32) for s in shapes]

    @cached_property
    def _cached(self) -> State:
        return make_state(self._words[0].shape[1], self._live.n_visible, self._live.n_hidden)

    @property
    def visible(self) -> np.ndarray:
        return self._words[0].T[: self.n_running]

    @property
    def hidden(self) -> np.ndarray:
        return self._words[1].T[: self.n_running]

    def half(
        self, is_hidden: bool, sweep: int, first: int = 0, n: int | None = None
    ) -> LayerUpdate:
        """Name half a sweep of `n` chains from `first` on; by default, of all."""
        n = n or self.n_running
        return LayerUpdate(is_hidden, self._words[is_hidden], first, n, self._key, sweep)

    def draw(self, is_hidden: bool, sweep: int) -> None:
        """Take half a sweep."""
        tables, threads = self._live.tables, self._live.threads
        other, parts = self._words[not is_hidden], self._parts[is_hidden]
        n_parts, n_panels = parts.shape[:2]
        for first in range(0, self.n_running, MAX_ROWS):
            n = min(MAX_ROWS, self.n_running - first)
            half, sum_ns = self.half(is_hidden, sweep, first, n), len(other) * (500 + 40 * n)
            ahead = n_parts > 1 and count_parts(n_panels * n_parts, sum_ns / n_parts, threads) > 1
            if ahead:
                sum_parts(
                    tables, half, other, parts,
                    items=n_panels * n_parts, item_ns=sum_ns / n_parts, threads=threads,
                )  # fmt: skip
            draw_layer(
                tables, half, other, parts, ahead,
                items=n_panels, item_ns=60 * n + (0 if ahead else sum_ns), threads=threads,
            )  # fmt: skip

    def sweep(self, first_sweep: int, k: int, is_halfway: bool) -> None:
        """Run `k` sweeps, the first from its middle if `is_halfway`. Only `visible` is kept."""
        if k >= _FEWEST_SWEEPS and k * self.n_running >= _FEWEST_IN_ALL:
            self.sweep_cached(first_sweep, k, is_halfway)
            return
        for sweep in range(first_sweep, first_sweep + k):
            if sweep > first_sweep or not is_halfway:
                self.draw(True, sweep)
            self.draw(False, sweep)

    def sweep_cached(self, first_sweep: int, k: int, is_halfway: bool) -> None:
        """Like `sweep`, always on the kernel that caches coarse sums."""
        n, tables, state = self.n_running, self._live.coarse_tables(), self._cached
        forget_sums(state)
        state.visible.bits[:n], state.hidden.bits[:n] = self.visible, self.hidden
        all_ns = sweep_ns(tables, n)
        at_once = max(1, int(SLICE_NS / all_ns))
        for done in range(0, k, at_once):
            thin = min(at_once, k - done)
            run_sweeps(
                tables, state, self._key, first_sweep + done, is_halfway and not done, thin,
                _NO_DRAWS, items=n, item_ns=thin * all_ns / n, threads=self._live.threads,
            )  # fmt: skip
        self.visible[:] = state.visible.bits[:n]
