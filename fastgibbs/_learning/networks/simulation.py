"""Rows drawn by the library's samplers: from the model, or given the cells that were seen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from fastgibbs._chains import packed_energy, resume, start
from fastgibbs._chains.samplers import Tempering
from fastgibbs._checks import derive_seed
from fastgibbs._learning.networks.counting import pair_sums, spread_evenly, unpacked
from fastgibbs._learning.networks.table import Table
from fastgibbs._models import Model, pack, unpack, unpack_mask

# Samplers to try in turn, each with the most sweeps that it may take between draws.
Options: TypeAlias = Sequence[tuple[Any, int]]
GIBBS_THEN_TEMPERING: Options = (None, 256), (Tempering(), 64)

_PROBES = 4096
MEMORY = 0.02  # the share of a variance that the start may explain, beyond the test's noise
_NOISE = 3.5  # standard errors; with MEMORY, about one false alarm in 1e5 quantities
_FALLBACK_SWEEPS = 32
_MAX_COPIED_CELLS = 2**28


class InnerChains:
    """A chain for each of some rows, which follows a changing model. `held` cells never change.

    `mixed` tells whether `sweeps` were shown to be enough at the last `tune`. If they were not, no
    affordable number is, and each draw starts again from the rows.
    """

    def __init__(
        self,
        rows: np.ndarray,
        held: np.ndarray | None,
        options: Options,
        seed: int,
        threads: int | None,
    ) -> None:
        self._rows, self._held, self._options = rows, held, options
        self._seed, self._threads = seed, threads
        self._chains: Any = None
        self.sampler, self.sweeps, self.mixed = options[0][0], 0, False

    def tune(self, model: Model) -> None:
        """Choose the sampler and its sweeps for this model."""
        before = self.sampler
        self.sampler, self.sweeps, self.mixed = self._options[0][0], _FALLBACK_SWEEPS, False
        for sampler, most in self._options:
            if sweeps := self._sweeps_to_forget(model, sampler, most):
                self.sampler, self.sweeps, self.mixed = sampler, sweeps, True
                break
        if self._chains is None or self.sampler is not before:
            self._chains = self._start(model, self.sampler, self._rows, self._held)
            self._chains.advance(self.sweeps)

    def draw(self, model: Model, n_draws: int = 1, denser: int = 1) -> np.ndarray:
        """Return (draw, chain, byte) states: one after `sweeps`, the rest `denser` times closer."""
        self._chains.set_model(model)
        if not self.mixed:
            self._chains.set_packed(self._rows)
        thin = -(-self.sweeps // denser)
        self._chains.advance(self.sweeps - thin)
        return np.ascontiguousarray(self._chains.record(n_draws, thin).swapaxes(0, 1))

    def _start(self, model: Model, sampler: Any, rows: np.ndarray, held: np.ndarray | None) -> Any:
        self._seed = derive_seed(self._seed, "next")
        init, clamp = unpack(model, rows), None if held is None else unpack_mask(model, held)
        first = start(model, len(rows), sampler=sampler, init=init, clamp=clamp, seed=self._seed)
        return resume(first, self._threads)

    def _sweeps_to_forget(self, model: Model, sampler: Any, most: int) -> int:
        """Return the sweeps after which a state has lost nine tenths of its correlations, or 0.

        Chains go in threes: two from one start, and one from its opposite. The starts are rows of
        data, random states, and all units off or on, so that a phase which the data never show is
        probed too. While the start matters, the first two stay closer than the first and third.
        """
        n, rng = model._n_bits, np.random.default_rng(derive_seed(self._seed, "probes"))
        chosen = rng.integers(len(self._rows), size=_PROBES)
        rows, held = self._rows[chosen], None if self._held is None else self._held[chosen]
        kind, free = np.arange(_PROBES)[:, None] % 4, pack(np.ones(n, bool))
        free = free if held is None else free & ~held
        one, other = _far_apart(model, rows, kind, rng)
        one, other = (rows & ~free | bits & free for bits in (one, other))
        three = None if held is None else np.tile(held, (3, 1))
        chains = self._start(model, sampler, np.vstack([one, one, other]), three)
        done = 0
        while 2 * (target := max(done + 1, 3 * done // 2)) <= most:
            chains.advance(target - done)
            done = target
            if not _remember_start(model, chains.packed(), self._threads):
                return 2 * done  # the test sees the square of a correlation
        return 0


def _far_apart(
    model: Model, rows: np.ndarray, kind: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return packed starts of the four kinds, and states that differ from them in every unit."""
    if (coding := model._coding).is_binary:
        noise = rng.integers(0, 256, rows.shape, np.uint8)
        one = np.where(kind < 2, rows, np.where(kind == 2, noise, 0))
        return one, ~one
    noise = rng.integers(coding.n_states, size=(len(rows), model.n_units))
    alike = rng.integers(coding.n_states.max(), size=(len(rows), 1))
    codes = np.where(kind < 2, unpack(model, rows), np.where(kind == 2, noise, alike))
    moved = codes + rng.integers(1, np.maximum(coding.n_states, 2), size=codes.shape)
    one, other = (pack(coding.to_bits(x % coding.n_states, "starts")) for x in (codes, moved))
    return one, other


def _remember_start(model: Model, packed: np.ndarray, threads: int | None) -> bool:
    """Judge threes of chains by each unit, the energy, and the direction in which most differ."""
    states = unpacked(packed, model._n_bits).astype(np.float32).reshape(3, _PROBES, -1)
    energy = packed_energy(model, packed, threads).reshape(3, _PROBES)
    near, far = states[0] - states[1], states[0] - states[2]
    # The direction comes from some of the chains and is tested on the others.
    some, others = slice(_PROBES // 8), slice(_PROBES // 8, None)
    direction = np.abs(far[some]).sum(axis=0) * np.sign(far[np.abs(far[some]).sum(axis=1).argmax()])
    for _ in range(4):
        direction = (far[some] @ direction) @ far[some]
        direction /= np.abs(direction).max() + 1e-30
    for twin, opposite in (
        (near, far),
        (energy[0] - energy[1], energy[0] - energy[2]),
        (near[others] @ direction, far[others] @ direction),
    ):
        excess = opposite**2 - twin**2
        allowed = MEMORY * (opposite**2).mean(axis=0)
        if (excess.mean(axis=0) > allowed + _NOISE * excess.std(axis=0) / len(excess) ** 0.5).any():
            return True
    return False


def _guessed(table: Table, rows: np.ndarray, seed: int) -> np.ndarray:
    """Return rows whose missing cells are drawn one by one, for chains to start from."""
    rng = np.random.default_rng(derive_seed(seed, "guess"))
    guesses = table.guesses(min(len(rows), _PROBES), rng)
    return table.on[rows] | table.missing[rows] & guesses[np.arange(len(rows)) % len(guesses)]


def free_chains(
    table: Table, n_chains: int, options: Options, seed: int, threads: int | None
) -> InnerChains:
    """Return chains that draw from the model, and start from the data."""
    rows = _guessed(table, spread_evenly(table.counts, n_chains), seed)
    return InnerChains(rows, None, options, seed, threads)


class Completer:
    """Draws the missing cells of each incomplete row several times, given the row's other cells."""

    def __init__(
        self, table: Table, n_copies: int, options: Options, seed: int, threads: int | None
    ) -> None:
        self.whole, self.rest = table.take(~table.incomplete), table.take(table.incomplete)
        self.chains: list[InnerChains] = []  # one, or none if no cell is missing
        self._whole_sums: np.ndarray | None = None
        if len(counts := self.rest.counts):
            # A row that counts for many needs as many more copies.
            wanted = n_copies * max(1.0, (counts**2).sum() / counts.sum())
            n_copies = int(max(1, min(wanted, _MAX_COPIED_CELLS / self.rest.on.size / 8)))
            self._in_turn = min(n_copies, -(-len(counts) * n_copies // 2**15))
            side_by_side = n_copies // self._in_turn
            rows = np.tile(np.flatnonzero(table.incomplete), side_by_side)
            held = pack(np.ones(table.n_bits, bool)) & ~table.missing[rows]
            self.chains = [InnerChains(_guessed(table, rows, seed), held, options, seed, threads)]

    def copies(self, model: Model) -> np.ndarray:
        """Return (copy, row, byte) completions of the incomplete rows."""
        return self.chains[0].draw(model, self._in_turn).reshape(-1, *self.rest.on.shape)

    def table(self, model: Model) -> Table:
        """Return a table without missing cells, in which a row's copies share its count."""
        if not self.chains:
            return self.whole
        copies = self.copies(model)
        on = np.vstack([self.whole.on, *copies])
        counts = np.append(self.whole.counts, np.tile(self.rest.counts / len(copies), len(copies)))
        return replace(self.whole, on=on, missing=np.zeros_like(on), counts=counts)

    def sums(self, model: Model, threads: int | None) -> np.ndarray:
        """Return the sum of ``count * x x'`` over such a table."""
        n = self.whole.n_units
        if self._whole_sums is None:
            self._whole_sums = pair_sums(self.whole.on, n, self.whole.counts, threads)
        if not self.chains:
            return self._whole_sums
        copies = self.copies(model)
        counts = np.tile(self.rest.counts / len(copies), len(copies))
        return self._whole_sums + pair_sums(np.vstack([*copies]), n, counts, threads)
