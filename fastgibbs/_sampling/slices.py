"""Cutting the sweeps of `sample` into slices for the run loop.

Draw k follows sweep `burn_in + (k + 1) * thin`, so the count of sweeps alone says what comes
next, and a run can stop and resume anywhere: in burn-in, or between two draws.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from fastgibbs._chains import Snapshot, packed_energy
from fastgibbs._models import PairwiseModel
from fastgibbs._runs.executors import Executor
from fastgibbs._runs.loop import RunLoop
from fastgibbs._sampling.measure import DrawBlock, Measure
from fastgibbs._sampling.runners import LocalRunner, RoundFailed, SpreadRunner
from fastgibbs._sampling.sinks import MemorySink, StoreSink
from fastgibbs.exact._huge import shrink

_MEASURE_SECONDS = 0.2  # that a slice may spend on the user's functions


class Sampling:
    """Brings a sink up to `n_draws` draws."""

    def __init__(
        self, sink: MemorySink | StoreSink, measure: Measure, n_draws: int, progress: bool | None
    ) -> None:
        self._sink = sink
        self._origin = origin = sink.origin
        self._measure = measure
        self._n_draws = n_draws
        self._n_kept = 0
        self._progress = progress
        self._moved = _without_overflow(origin.end)
        self._has_stand_in = self._moved is not origin.end
        self._runner: LocalRunner | SpreadRunner | None = None
        self._draw_bytes = max(
            sink.bytes_per_draw, sum(array.nbytes for array in origin.end.arrays.values())
        )
        # Users' functions can be slower than the sweeps, so slices grow only as they prove quick.
        self._measurable_draws = 1 if measure.functions or measure.pair_means else n_draws

    def run(self, executor: Executor | None) -> Any:
        """Return the trace, or a batch's traces."""
        origin, sink = self._origin, self._sink
        if sink.n_draws >= self._n_draws:
            return self._measure.result(origin.window(range(self._n_draws)))
        failure: Any = None
        # A second Ctrl-C leaves no time to save, and a tempered trace reports its chains' swaps.
        saves_each_slice = sink.store is None and origin.end.sampler._has_replicas
        with RunLoop(
            "sampling",
            "sweep",
            origin.burn_in + self._n_draws * origin.thin,
            done=origin.end.sweeps_done,
            progress=self._progress,
            partial=self._result,
            describe=self._describe,
            store=sink.store,
            save=lambda: self._save(is_last=loop.stopped_by is not None),
        ) as loop:
            with loop.interruptible():  # The tables of many models can take seconds to make.
                runner = self._runner = self._make_runner(executor, loop)
            try:
                while sink.n_draws < self._n_draws:
                    before = runner.sweeps_done
                    if (block := runner.run(*self._next_slice(runner))) is not None:
                        self._keep(block)
                    if saves_each_slice:
                        sink.save(runner.snapshot())
                    loop.advance(runner.sweeps_done - before)
            except RoundFailed as failed:
                failure = failed.error
        result = self._result()
        if failure is not None:  # It keeps its type, which the caller may be catching.
            failure.result = result
            failure.add_note(self._describe())
            raise failure
        return result

    def _make_runner(self, executor: Executor | None, loop: RunLoop) -> LocalRunner | SpreadRunner:
        task = self._moved, self._measure.built_in and not self._has_stand_in, self._origin.threads
        return LocalRunner(*task) if executor is None else SpreadRunner(*task, executor, loop)

    def _next_slice(self, runner: LocalRunner | SpreadRunner) -> tuple[int, int]:
        """Return the arguments of the runner's next `run`."""
        thin, n_done = self._origin.thin, self._sink.n_draws
        to_next_draw = self._origin.burn_in + (n_done + 1) * thin - runner.sweeps_done
        if to_next_draw > runner.max_sweeps:
            return runner.max_sweeps, 0
        if to_next_draw != thin:
            return to_next_draw, 1
        room = max(1, runner.max_bytes // self._draw_bytes)
        left = self._n_draws - n_done
        return thin, min(left, runner.max_sweeps // thin, room, self._measurable_draws)

    def _keep(self, block: DrawBlock) -> None:
        began = time.perf_counter()
        n_draws = block.packed.shape[1]
        if self._has_stand_in and self._measure.built_in:
            energy = packed_energy(self._origin.end.model, block.packed, self._origin.threads)
            block = DrawBlock(block.packed, energy)
        columns = self._measure.columns(block)
        counts = self._sink.counts
        if counts is not None:
            counts = self._measure.count(counts, block.packed, self._origin.threads)
        seconds = time.perf_counter() - began + 1e-6
        self._measurable_draws = 1 + int(n_draws * _MEASURE_SECONDS / seconds)
        self._sink.append(columns, n_draws, counts)

    def _save(self, is_last: bool) -> None:
        if self._runner is not None:
            self._sink.save(replace(self._runner.snapshot(), model=self._origin.end.model))
        if is_last:
            self._sink.wait()

    def _result(self) -> Any:
        draws = self._sink.finish()
        self._n_kept = len(draws.span)  # After a second Ctrl-C, a store has fewer than were made.
        return self._measure.result(draws)

    def _describe(self) -> str:
        return f"stopped after {self._n_kept:,} of {self._n_draws:,} draws, which are in .result"


def _without_overflow(chains: Snapshot) -> Snapshot:
    """Put plain chains on a model with the same distribution, if its terms overflow float32."""
    parts = chains.sampler._parts()
    if "clamp" in chains.arrays or any(p._has_replicas or p._is_users for p in parts):
        return chains
    model = chains.model
    if not isinstance(model, PairwiseModel) or (alike := shrink(model, chains.beta).model) is model:
        return chains
    largest = max(abs(terms).max() for terms in model._pairwise()[:2])
    return replace(chains, model=alike) if largest > float(np.finfo(np.float32).max) else chains
