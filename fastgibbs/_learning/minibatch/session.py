"""The loop of a fit: runs, scores, the callback, progress, checkpoints and Ctrl-C."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fastgibbs._checks import check_number
from fastgibbs._learning.minibatch.diagnosis import Standing
from fastgibbs._learning.minibatch.inspection import Checkpoint, Inspector, Verdict
from fastgibbs._learning.minibatch.result import FitResult
from fastgibbs._learning.minibatch.run import Run
from fastgibbs._learning.minibatch.search import Search, Trial
from fastgibbs._learning.minibatch.selection import held_out_effort, is_scored
from fastgibbs._models import Model
from fastgibbs._runs.interrupt import Interrupted, Stop, deferred_interrupt
from fastgibbs._runs.progress import progress_bar
from fastgibbs._runs.storage.codecs import model_from_arrays, model_to_arrays, prefixed, under
from fastgibbs._runs.storage.store import Record, Store, damaged

_SLICE = 0.1  # seconds of updates between two looks at Ctrl-C
_SLOW = 0.3  # Ctrl-C does not wait for an update that takes more seconds than this
_RUN_GROUPS = "optimizer", "chains", "history", "scaling", "crossing"


class Session:
    """A fit: the runs that its `Search` asks for, then the checks of the model.

    Parameters move only inside `Run.advance`, and all other bookkeeping is shielded from Ctrl-C.
    So wherever an interrupt lands, the session is fit for a checkpoint unless `run.is_whole` is
    false.
    """

    def __init__(self, first: Model, search: Search) -> None:
        self._first, self._search = first, search
        self._validation, self._threads = search.validation, search.threads
        self._scores: dict[Trial, float] = {}  # the best of each trial so far
        self._best: FitResult | None = None
        self._pace = math.inf  # seconds an update; the first may have to compile
        self._begin(search.next_trial({}))

    def _begin(self, trial: Trial) -> None:
        search, self._trial = self._search, trial
        data = search.pilot_rows[0] if trial.is_pilot else search.data
        settings = search.settings_of(trial)
        self.run = Run(self._first, data, search.sketch, settings, self._threads, trial.is_pilot)
        self._inspector = Inspector(self.run)
        self._is_sealed = False  # an earlier release has finished this run, whose model then stays

    @property
    def _kept_scores(self) -> dict[Trial, float]:
        return {trial: score for trial, score in self._scores.items() if not trial.is_pilot}

    @property
    def _best_trial(self) -> Trial:
        return max(self._kept_scores, key=self._scores.__getitem__, default=self._trial)

    def result(self) -> FitResult:
        """Return the best model so far or, if none has been scored, the present one."""
        if self._best is not None and self._best_trial != self._trial:
            return self._best
        present = self.run.result(self._validation is not None)
        return present if self._best is None else replace(present, model=self._best.model)

    def finish(
        self, callback: Callable[..., Any] | None, store: Store | None, progress: bool | None
    ) -> FitResult:
        """Train to the end, or until the callback says stop. Warn the caller's caller."""
        try:
            while True:
                is_finished = self._finish_run(callback, store, progress)
                trial = self._search.next_trial(self._scores)
                is_only_run = not (self._trial.is_pilot or self._search.climbs)
                if not is_finished or is_only_run or trial in self._scores:
                    result = self.result()
                    verdict = self._judge(result.model, trial if is_finished else self._trial)
                    retry = self._retry(verdict, trial) if is_finished else None
                    if retry is None or retry in self._scores:
                        break
                    trial = retry
                with deferred_interrupt() as stop:
                    self._best = self._best and self.result()
                    self._begin(trial)
                _answer(stop)
            if store is not None and not self._is_sealed:
                store.write(*self.record(verdict.model))
        except KeyboardInterrupt:
            if store is not None and self.run.is_whole and not self._is_sealed:
                store.write(*self.record())
            raise Interrupted(self.result()) from None
        if (problem := verdict.problem) is not None:
            warnings.warn(problem.message, problem.category, stacklevel=3)
        return replace(result, model=verdict.model, problem=problem and problem.message)

    def _judge(self, model: Model, chosen: Trial) -> Verdict:
        """Check the model that `result` gives."""
        search, trial = self._search, self._best_trial
        score = self._scores.get(trial if self._validation else chosen._replace(is_pilot=True))
        held_out = None if score is None else (score, search.independent_score)
        return self._inspector.judge(
            model,
            self._best is None,
            search.settings_of(trial),
            held_out,
            search.may_be_independent and not self._is_sealed,
        )

    def _retry(self, verdict: Verdict, chosen: Trial) -> Trial | None:
        """Return a trial that might do better."""
        if self._is_sealed:
            return None
        if verdict.has_vanished:
            return self._search.after_vanishing(self._best_trial)
        if verdict.has_collapsed:
            return self._search.after_collapse(self._best_trial, chosen)
        return None

    def _finish_run(
        self, callback: Callable[..., Any] | None, store: Store | None, progress: bool | None
    ) -> bool:
        run, is_validated, title = self.run, self._validation is not None, "fit"
        if self._trial.is_pilot:
            callback, title = None, "pilot"
        if self._trial != Trial() or self._search.climbs:
            title += f", weight_decay {run.settings.weight_decay:.2g}"
        with progress_bar(run.n_updates, title, "update", progress) as bar:
            bar.update(run.n_done)
            if not (run.n_done or is_validated) and self._search.may_return_first:
                self._inspector.earlier = self._inspector.best_so_far(self._inspector.assess())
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
        began = time.perf_counter()
        with deferred_interrupt() if self._pace <= _SLOW else nullcontext(Stop()) as stop:
            n = self.run.advance(max(1, int(_SLICE / self._pace)))
        _answer(stop)
        self._pace = max((time.perf_counter() - began) / n, 1e-6)
        return n

    def _score_if_due(self, bar: Any) -> None:
        run, trial, inspector = self.run, self._trial, self._inspector
        held_out, is_due = self._validation, is_scored(run.n_epochs_done, run.settings.epochs)
        if trial.is_pilot:
            held_out, is_due = self._search.pilot_rows[1], run.n_done == run.n_updates
        column = run.history["train" if held_out is None else "validation"]
        if not is_due or not math.isnan(column[-1]):  # a checkpoint may have the score
            return
        found = inspector.assess(None if held_out is None else held_out_effort(trial.is_pilot))
        scores = {} if trial.is_pilot else {"train": found.score(inspector.rows)}
        earlier = inspector.best_so_far(found) if held_out is None else None
        if held_out is not None:
            scores["validation"] = found.score(held_out)
        with deferred_interrupt() as stop:
            inspector.earlier = earlier
            for name, score in scores.items():
                run.history[name][-1] = score
            if held_out is not None:
                self._keep_score(scores["validation"])
        _answer(stop)
        bar.set_postfix({name: f"{score:.2f}" for name, score in scores.items()}, refresh=False)

    def _keep_score(self, score: float) -> None:
        trial = self._trial
        if not trial.is_pilot and score > max(self._kept_scores.values(), default=-math.inf):
            self._best = self.run.result(with_validation=True)
        self._scores[trial] = max(score, self._scores.get(trial, -math.inf))

    def record(self, final: Model | None = None) -> Record:
        """Return a checkpoint. Its unprefixed arrays are the `final` model, or else `result`'s."""
        result, earlier = self.result(), self._inspector.earlier
        model, arrays = model_to_arrays(final or result.model)
        groups, models = self.run.arrays(), {}
        if self._best is not None or final is not None:
            models["present"] = self.run.learner.model()
        if self._best is not None:
            groups["best_history"] = result.history
            if final is not None:
                models["best"] = result.model
        if earlier is not None:
            models["earlier"] = earlier.model
        groups |= {name: model_to_arrays(other)[1] for name, other in models.items()}
        for name, group in groups.items():
            arrays |= prefixed(name, group)
        meta = {
            "model": model,
            "updates": self.run.n_done,
            "level": self._trial.level,
            "flags": _flags(self._trial),
            "scores": [[t.level, score, *_flags(t)] for t, score in self._scores.items()],
            "earlier": earlier and earlier.standing,
        }
        return meta, arrays

    def restore(self, store: Store) -> None:
        """Go on from a store's checkpoint."""
        meta, arrays = store.read()
        try:
            self._restore(meta, arrays)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise damaged(store.path, error) from None
        settings, is_finished = self.run.settings, self.run.n_done == self.run.n_updates
        is_older = "earlier" not in meta
        self._is_sealed = is_older and is_finished and not self._trial.is_pilot
        if is_older and not self._is_sealed and (settings.scale_steps or settings.mode_jumps):
            warnings.warn(
                f"resuming {store.path}, which an earlier release began. It goes on from its "
                "parameters under today's method, with scaled steps and jumps between modes",
                RuntimeWarning,
                stacklevel=3,
            )

    def _restore(self, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        plain = {key: value for key, value in dict(meta["model"]).items() if key != "modes"}

        def stored_model(name: str) -> Model:
            model = model_from_arrays(plain, under(name, arrays) or arrays)
            if repr(model) != repr(self._first):
                raise ValueError(f"it holds {model}")
            return model

        best = stored_model("best")
        self._scores = {_trial(level, flags): float(x) for level, x, *flags in meta["scores"]}
        self._begin(_trial(meta["level"], meta.get("flags", [])))
        if self._kept_scores:
            settings = {**vars(self._search.settings_of(self._best_trial))}
            history, labels = under("best_history", arrays), self._search.data.labels
            history.setdefault("train", np.full(len(history["epoch"]), np.nan))
            self._best = FitResult(
                model=best, history=history, settings=settings, categories=labels
            )
        if standing := meta.get("earlier"):
            *bounds, epoch = map(float, standing)
            earlier = Standing._make([*bounds, int(epoch)])
            self._inspector.earlier = Checkpoint(stored_model("earlier"), earlier)
        groups = {name: under(name, arrays) for name in _RUN_GROUPS}
        self.run.restore(stored_model("present"), int(meta["updates"]), groups)


def _flags(trial: Trial) -> list[Any]:
    """Return what a checkpoint holds of a trial beside its level: nothing for the usual kind."""
    return [] if trial == Trial(trial.level) else list(trial[1:])


def _trial(level: Any, flags: list[Any]) -> Trial:
    return Trial(check_number(level, "level", -100.0), *map(bool, flags))


def _says_stop(answer: object) -> bool:
    """Only True stops: a lambda that plots or logs may return anything."""
    return answer is True or answer is np.True_


def _answer(stop: Stop) -> None:
    if stop.requested:
        raise KeyboardInterrupt
