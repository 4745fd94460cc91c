"""Carrying out the series of runs: here, on threads, or on an executor."""

import functools
import math
import time
from collections import deque
from collections.abc import Generator
from concurrent import futures
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._checks import derive_seed
from fastgibbs._kernels.base.threads import thread_limit
from fastgibbs._minimization.annealing import anneal, measure_acceptance, quench
from fastgibbs._minimization.categorical import AnyProblem, StateProblem
from fastgibbs._minimization.constraints import check_constraints
from fastgibbs._minimization.effort import Abandoned, Effort
from fastgibbs._minimization.problem import Problem
from fastgibbs._minimization.runs import Outcome, Plan, Planner, run
from fastgibbs._minimization.walks import Candidate
from fastgibbs._runs.interrupt import Stop
from fastgibbs._sampling.runners import pool_of

_MOST_TO_ENUMERATE = 20  # spins, or as many states
_QUENCH_SWEEPS = 2
_THREAD_NS = 4e6  # shorter runs spend most of their time in Python, where threads take turns


@dataclass
class Budget:
    """When a search ends."""

    n_sweeps: float
    deadline: float  # by time.monotonic
    interrupt: Stop

    def seconds_left(self) -> float:
        return 0.0 if self.interrupt.requested else self.deadline - time.monotonic()


@functools.cache
def compile_kernels(is_binary: bool) -> None:
    """Solve a tiny problem, so that no time limit is spent on compiling and importing."""
    couplings = sparse.csr_array(np.kron(1 - np.eye(2), np.eye(2)))
    problem: AnyProblem = StateProblem(couplings, np.ones(4), np.full(2, 2))
    if is_binary:
        problem = Problem(couplings, np.ones(4), check_constraints((), 4, -1)[0])
    effort = Effort(0, math.inf, Stop())
    start = problem.judge(anneal(problem, measure_acceptance(problem, effort), 64, effort))
    found = problem.improve(start, 1000, effort), problem.try_all(effort)
    problem.blocks_of([candidate.spins for candidate in found])


def search(
    problem: AnyProblem,
    init: Candidate | None,
    seed: int,
    budget: Budget,
    threads: int | None,
    executor: Any,
) -> Generator[tuple[int, Candidate]]:
    """Yield the sweeps and the best state of each run, in order, until the budget is spent.

    A quench comes first, so that even a large problem soon has an answer. A small problem ends
    after one run, by a walk through all states that counts as one sweep.
    """
    effort = Effort(derive_seed(seed, "acceptance"), budget.seconds_left(), budget.interrupt)
    sweeps_left = budget.n_sweeps
    with suppress(Abandoned), _Workers(problem, budget, threads, executor) as workers:
        count = int(min(_QUENCH_SWEEPS, sweeps_left))
        yield count, problem.judge(quench(problem, count, effort))
        if not (sweeps_left := sweeps_left - count):
            return
        planner = Planner(problem, measure_acceptance(problem, effort), init, seed)
        while True:
            while sweeps_left and workers.have_room() and (plan := planner.plan(sweeps_left)):
                sweeps_left -= plan.n_sweeps
                workers.add(plan)
            if (outcome := workers.next_outcome()) is None:
                return
            planner.add(outcome)
            yield outcome.n_sweeps, outcome.best
            if problem.log2_states <= _MOST_TO_ENUMERATE and sweeps_left:
                yield 1, problem.try_all(effort)
                return


class _Workers(ExitStack):
    """A queue of plans whose outcomes come back in order. Leaving it abandons the rest."""

    def __init__(
        self, problem: AnyProblem, budget: Budget, threads: int | None, executor: Any
    ) -> None:
        super().__init__()
        self._problem, self._budget, self._leaving = problem, budget, Stop()
        self._queue: deque[tuple[Plan, futures.Future[Outcome | None] | None]] = deque()
        self._first: futures.Future[Outcome | None] | None = None
        self._pool, self._least_ns, n_workers = executor, 0.0, thread_limit(threads)
        if executor is not None:
            self._pool, n_workers = pool_of(executor)
        elif n_workers > 1:
            self._pool = self.enter_context(futures.ThreadPoolExecutor(n_workers))
            self._least_ns = _THREAD_NS
        self._room = 1 if self._pool is None else 2 * n_workers
        self.callback(self._abandon)

    def have_room(self) -> bool:
        return len(self._queue) < self._room

    def add(self, plan: Plan) -> None:
        task = None
        if self._pool is not None and plan.n_sweeps * self._problem.sweep_ns >= self._least_ns:
            seconds = self._budget.seconds_left()
            task = self._pool.submit(run, self._problem, plan, seconds, self._leaving)
            self._first = self._first or task
        self._queue.append((plan, task))

    def next_outcome(self) -> Outcome | None:
        """Return the outcome of the oldest plan, or None if there is none or time is up."""
        if not self._queue:
            return None
        plan, task = self._queue[0]
        # An executor's workers may take seconds to start and to compile. Do not wait for that.
        starting = not self._least_ns and self._first is not None and not self._first.done()
        if task is None or starting:
            if task is not None and task is not self._first:
                task.cancel()
            outcome = run(self._problem, plan, self._budget.seconds_left(), self._budget.interrupt)
        else:
            outcome = self._wait(task)
        self._queue.popleft()
        return outcome

    def _wait(self, task: futures.Future[Outcome | None]) -> Outcome | None:
        while (seconds := self._budget.seconds_left()) > 0:
            with suppress(futures.TimeoutError):
                task.exception(min(seconds, 0.1))  # unlike `futures.wait`, it notices a cancel
            if task.done():
                # Ctrl-C in a terminal also reaches the workers, and fails their tasks.
                return None if self._budget.interrupt.requested else task.result()
        return None

    def _abandon(self) -> None:
        self._leaving.requested = True
        for _, task in self._queue:
            if task is not None:
                task.cancel()
