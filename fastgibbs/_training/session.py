"""The loop of a fit: runs, scores, the callback, progress, checkpoints and Ctrl-C."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fastgibbs._interrupt import Interrupted, Stop, deferred_interrupt
from fastgibbs._learners import Dataset
from fastgibbs._models import Model
from fastgibbs._progress import progress_bar
from fastgibbs._storage.codecs import model_from_arrays, model_to_arrays, prefixed, under
from fastgibbs._storage.store import Record, Store, damaged
from fastgibbs._training.result import FitResult
from fastgibbs._training.run import Run
from fastgibbs._training.selection import HeldOut, at_level, is_scored, next_level
from fastgibbs._training.settings import Settings

_SLICE = 0.1  # seconds of updates between two looks at Ctrl-C
_SLOW = 0.3  # Ctrl-C does not wait for an update that takes more seconds than this


class Session:
    """A fit: one run or, when the penalties are chosen on validation data, a run for each level.

    Parameters move only inside `Run.advance`, and all other bookkeeping is shielded from Ctrl-C.
    So wherever an interrupt lands, the session is fit for a checkpoint unless `run.is_whole` is
    false.
    """

    def __init__(
        self,
        first: Model,
        data: Dataset,
        settings: Settings,
        held_out: HeldOut | None,
        searches: bool,
        threads: int | None,
    ) -> None:
        self._first, self._data, self._settings, self._threads = first, data, settings, threads
        self._held_out, self._searches = held_out, searches
        self._scores: dict[int, float] = {}  # the best of each level so far
        self._best: FitResult | None = None
        self._pace = math.inf  # seconds an update; the first may have to compile
        self._begin(0)

    def _begin(self, level: int) -> None:
        self._level = level
        self.run = Run(self._first, self._data, at_level(self._settings, level), self._threads)

    @property
    def _best_level(self) -> int:
        return max(self._scores, key=self._scores.__getitem__, default=self._level)

    def result(self) -> FitResult:
        """Return the best model so far or, if none has been scored, the present one."""
        if self._best is not None and self._best_level != self._level:
            return self._best
        present = self.run.result(self._held_out is not None)
        return present if self._best is None else replace(present, model=self._best.model)

    def finish(
        self, callback: Callable[..., Any] | None, store: Store | None, progress: bool | None
    ) -> FitResult:
        """Train to the end, or until the callback says stop."""
        try:
            while self._finish_run(callback, store, progress) and self._searches:
                level = next_level(self._settings, self._scores)
                if level is None:
                    break
                with deferred_interrupt() as stop:
                    self._best = self.result()
                    self._begin(level)
                _answer(stop)
            if store is not None:
                store.write(*self.record())
        except KeyboardInterrupt:
            if store is not None and self.run.is_whole:
                store.write(*self.record())
            raise Interrupted(self.result()) from None
        return self.result()

    def _finish_run(
        self, callback: Callable[..., Any] | None, store: Store | None, progress: bool | None
    ) -> bool:
        run, is_validated = self.run, self._held_out is not None
        title = f"fit, weight_decay {run.settings.weight_decay:.2g}" if self._searches else "fit"
        with progress_bar(run.n_updates, title, "update", progress) as bar:
            bar.update(run.n_done)
            while True:
                # A checkpoint does not hold the callback's answer, so a resumed run asks again.
                if run.n_done and run.n_done % run.n_batches == 0:
                    self._score_if_due(bar)
                    if callback is not None and _says_stop(callback(run.result(is_validated))):
                        return False
                if run.n_done == run.n_updates:
                    return True
                if store is not None and (store.due() or self._pace > _SLOW):
                    store.write(*self.record())
                bar.update(self._advance())

    def _advance(self) -> int:
        began = time.monotonic()
        with deferred_interrupt() if self._pace <= _SLOW else nullcontext(Stop()) as stop:
            n = self.run.advance(max(1, int(_SLICE / self._pace)))
        _answer(stop)
        self._pace = max((time.monotonic() - began) / n, 1e-6)
        return n

    def _score_if_due(self, bar: Any) -> None:
        run, scores = self.run, self.run.history["validation"]
        if self._held_out is None or not is_scored(run.n_epochs_done, run.settings.epochs):
            return
        if not math.isnan(scores[-1]):  # a checkpoint has it already
            return
        score = self._held_out.score(run.learner.model())
        with deferred_interrupt() as stop:
            scores[-1] = score
            if score > max(self._scores.values(), default=-math.inf):
                self._best = run.result(with_validation=True)
            self._scores[self._level] = max(score, self._scores.get(self._level, -math.inf))
        _answer(stop)
        bar.set_postfix(validation=f"{score:.2f}", refresh=False)

    def record(self) -> Record:
        """Return a checkpoint. Its unprefixed arrays are the model that `result` gives."""
        result = self.result()
        model, arrays = model_to_arrays(result.model)
        groups = self.run.arrays()
        if self._best is not None:
            groups["present"] = model_to_arrays(self.run.learner.model())[1]
            groups["best_history"] = result.history
        for name, group in groups.items():
            arrays |= prefixed(name, group)
        meta = {
            "model": model,
            "updates": self.run.n_done,
            "level": self._level,
            "scores": list(self._scores.items()),
        }
        return meta, arrays

    def restore(self, store: Store) -> None:
        """Go on from a store's checkpoint."""
        meta, arrays = store.read()
        try:
            self._restore(meta, arrays)
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(store.path, error) from None

    def _restore(self, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        model = present = model_from_arrays(meta["model"], arrays)
        if repr(model) != repr(self._first):
            raise ValueError(f"it holds {model}")
        self._scores = {int(level): float(score) for level, score in meta["scores"]}
        self._begin(int(meta["level"]))
        if self._scores:
            present = model_from_arrays(meta["model"], under("present", arrays))
            settings = {**vars(at_level(self._settings, self._best_level))}
            history = under("best_history", arrays)
            self._best = FitResult(model=model, history=history, settings=settings)
        groups = {name: under(name, arrays) for name in ("optimizer", "chains", "history")}
        self.run.restore(present, int(meta["updates"]), groups)


def _says_stop(answer: object) -> bool:
    """Only True stops: a lambda that plots or logs may return anything."""
    return answer is True or answer is np.True_


def _answer(stop: Stop) -> None:
    if stop.requested:
        raise KeyboardInterrupt
