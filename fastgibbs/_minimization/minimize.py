"""`minimize`: its arguments, its loop and its warnings."""

import math
import time
import warnings
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastgibbs._chains import start_gibbs
from fastgibbs._checks import Seed, check_count, check_number, check_threads, resolve_seed
from fastgibbs._data.readers.graphs import is_networkx, read_networkx
from fastgibbs._minimization.categorical import AnyProblem, Choices, StateProblem
from fastgibbs._minimization.constraints import Constraints, check_constraints, name_rows
from fastgibbs._minimization.problem import Blocks, Problem
from fastgibbs._minimization.result import Minimum, Record, check_labels
from fastgibbs._minimization.search import Budget, compile_kernels, search
from fastgibbs._models import Model, check_model, low_value, unpack_bits, unpack_mask
from fastgibbs._models.arrays import index_type
from fastgibbs._models.slots import slots_of
from fastgibbs._runs.interrupt import Interrupted, deferred_interrupt
from fastgibbs._runs.progress import progress_bar
from fastgibbs._sampling.runners import check_executor

_DEFAULT_NS = 1e9
_PATIENCE = 30  # how many times the default work a target alone is given

# The problem of the free units, its first state, and the way from its states to the model's bits.
_Reduced = tuple[AnyProblem, np.ndarray, Callable[[np.ndarray], np.ndarray]]


def minimize(
    model: Any,
    *,
    time_limit: float | None = None,
    n_sweeps: int | None = None,
    target: float | None = None,
    constraints: Any = (),
    init: ArrayLike | None = None,
    clamp: ArrayLike | None = None,
    labels: Iterable[Hashable] | None = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> Minimum:
    """Search for the state of lowest energy that meets linear constraints.

    The search ends at the first of `time_limit`, `n_sweeps` and `target`. With neither of the
    first two it does a fixed amount of work: a second or two, less for a small model, and 30
    times that if there is a target to reach. With at most 2**20 states, as of 20 free binary
    units, it tries them all, and ends there.

    Parameters
    ----------
    model : RBM, BoltzmannMachine, Ising, Potts, CategoricalRBM or networkx.Graph
        A graph stands for its maximum cut: the energy is minus the sum of the edges' "weight"
        between the +1 and the -1 nodes.
    time_limit : float, optional
        Seconds, compiling aside.
    n_sweeps : int, optional
        The work, counted in sweeps of a population of 64 states.
    target : float, optional
        Stop at a feasible state whose energy is this or lower.
    constraints : scipy.optimize.LinearConstraint or a sequence of them
        ``lb <= A @ state <= ub``, in the model's own values. A may be sparse. Codes are no
        quantities, so a model with categorical units takes none: a field of ``-inf`` forbids a
        state, and a large negative coupling a pair.
    init : array_like, shape (n_units,), optional
        A known state. The search builds on it, and returns nothing worse.
    clamp : array_like of bool, shape (n_units,), optional
        The units that keep their `init` values.
    labels : iterable of hashables, optional
        A name for each unit, for the result. A graph brings its own.
    seed : int, SeedSequence or Generator, optional
    threads : int, optional
        A limit on threads. They do more sweeps in a given time, and have no other bearing.
    progress : bool, optional
        Whether to show a bar; by default only for long work in a terminal or notebook.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Workers to use in place of threads.

    Returns
    -------
    Minimum
        With ``state``, ``energy``, ``feasible`` and ``history``.

    Warns
    -----
    RuntimeWarning
        If no feasible state was found, in which case the result has the least violation; if the
        target was missed; or if time ran out before the search began.

    Raises
    ------
    Interrupted
        After Ctrl-C. Its ``result`` holds the best state so far.

    Notes
    -----
    The clock is read every few milliseconds, but preparing a model or crossing two states cannot be
    cut short. The result follows from `seed` and `n_sweeps` alone. The first eight runs of a search
    are serial, and each further eight give work to one more thread or worker, so many pay only in
    long searches.

    A constraint's row is met if it is off by at most 1e-12 times the sum of its coefficients'
    magnitudes. A QUBO that holds its constraints as penalties works too, at any size of penalty.

    A graph's units are in the order of its nodes. An edge without a weight counts as 1, parallel
    and opposite edges add up, and loops do not count.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> from scipy.optimize import LinearConstraint
    >>> model = fg.BoltzmannMachine.from_qubo([[-5, 4, 0], [0, -3, -1], [0, 0, -2]])
    >>> best = fg.minimize(model, constraints=LinearConstraint([1, 1, 1], 2, 2), seed=0)
    >>> best.state.tolist(), best.energy, best.feasible
    ([1, 0, 1], -7.0, True)
    """
    began = time.monotonic()
    if is_networkx(model):
        model, nodes = read_networkx(model)
        labels = nodes if labels is None else labels
    model, threads, seed = check_model(model), check_threads(threads), resolve_seed(seed)
    check_executor(executor)
    seconds = math.inf if time_limit is None else check_number(time_limit, "time_limit", 0.0)
    sweeps = math.inf if n_sweeps is None else check_count(n_sweeps, "n_sweeps", 0)
    target = None if target is None else check_number(target, "target")
    names = None if labels is None else check_labels(labels, model.n_units)
    if not model._coding.is_binary and constraints:
        raise ValueError(
            f"constraints are on sums of a model's values, and the codes of {model} are no "
            "quantities; forbid a state with a field of -inf, or a pair with a negative coupling"
        )
    rows, n_rows = check_constraints(constraints, model.n_units, low_value(model))
    spins, held = _first_state(model, init, clamp, seed)
    paused = time.monotonic()
    compile_kernels(model._coding.is_binary)
    began += time.monotonic() - paused

    with deferred_interrupt() as interrupt:
        record = Record(model, rows, began)
        record.offer(spins)
        reduce = _on_spins if model._coding.is_binary else _on_slots
        problem, spins, expand = reduce(model, rows, spins, held)
        if time_limit is None and n_sweeps is None:
            sweeps = _default_sweeps(problem) * (1 if target is None else _PATIENCE)
        searching = problem.n_units and sweeps and not record.reaches(target)
        if searching:
            budget = Budget(sweeps, began + seconds, interrupt)
            best = problem.judge(spins)
            known = None if init is None else best
            with (
                progress_bar(100, "minimizing", "%", progress) as bar,
                closing(search(problem, known, seed, budget, threads, executor)) as runs,
            ):
                for count, found in runs:
                    record.n_sweeps += count
                    if found.rank < best.rank:
                        best = found
                        record.offer(expand(found.spins))
                    _show(bar, record, sweeps, (time.monotonic() - began) / (seconds or 1))
                    if record.reaches(target):
                        break
                _show(bar, record, sweeps, float(not interrupt.requested))

    result = Minimum(
        state=record.state,
        energy=record.energy,
        feasible=not record.violation,
        violation=record.violation,
        reached_target=None if target is None else record.reaches(target),
        history=record.history,
        labels=names,
        n_sweeps=record.n_sweeps,
        seed=seed,
    )
    if interrupt.requested:
        raise Interrupted(result)
    if searching and not result.n_sweeps:
        _warn(f"time_limit={seconds:g} ended before the first sweeps; this is the starting state")
    if not result.feasible:
        _warn(_why_infeasible(result, rows, n_rows, held, low_value(model)))
    elif result.reached_target is False:
        _warn(f"the search ended at energy {result.energy:.12g}, above the target {target:.12g}")
    return result


def _first_state(model: Model, init: Any, clamp: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a spin for each bit to begin with, and which units are held."""
    arrays = start_gibbs(model, 1, init=init, clamp=clamp, seed=seed).arrays
    held = arrays.get("clamp", np.zeros_like(arrays["packed"]))
    spins = np.where(unpack_bits(model, arrays["packed"])[0], np.int8(1), np.int8(-1))
    return spins, unpack_mask(model, held)[0]


def _on_spins(model: Model, rows: Constraints, spins: np.ndarray, held: np.ndarray) -> _Reduced:
    problem = _as_problem(model, rows)
    if not held.any():
        return problem, spins, np.asarray
    free = Blocks(spins, np.where(held, -1, np.cumsum(~held) - 1))
    return free.restrict(problem), np.ones(free.n_blocks, np.int8), free.expand


def _on_slots(model: Model, rows: Constraints, spins: np.ndarray, held: np.ndarray) -> _Reduced:
    slots = slots_of(model)
    coding, on = slots.coding, slots.filled(spins > 0)
    scale = _scale(slots.matrix, slots.field)
    free = Choices.among(coding.allowed & ((on > 0) | ~coding.spread(held)), coding.unit_of)
    problem = free.restrict(
        StateProblem(slots.matrix * scale, slots.field * scale, coding.n_states)
    )
    return problem, free.reduce(2 * on - 1), lambda found: free.expand(found)[slots.of_bit]


def _scale(couplings: Any, field: np.ndarray) -> float:
    """Return the power of two that brings the largest term to about 1."""
    values = couplings.data
    largest = max(values.max(initial=0.0), np.abs(field).max(), -values.min(initial=0.0))
    return math.ldexp(1.0, min(-math.frexp(largest)[1], 1000))


def _as_problem(model: Model, constraints: Constraints) -> Problem:
    """Return the same problem on spins, scaled by a power of two to terms of about 1."""
    (matrix, vector, _), n = model._pairwise(), model.n_units
    couplings = sparse.csr_array(matrix, copy=True) if sparse.issparse(matrix) else _csr(matrix)
    couplings.eliminate_zeros()
    scale = _scale(couplings, vector)
    couplings.data *= scale
    field = vector * scale
    if not low_value(model):  # Substitute x = (s + 1) / 2, and multiply by 4.
        field = 2 * field + couplings @ np.ones(n)
        constraints = constraints.substitute(sparse.eye_array(n, format="csr") / 2, np.full(n, 0.5))
    return Problem(couplings, field, constraints.simplified())


def _csr(matrix: np.ndarray) -> Any:
    """Copy a dense matrix, zeros included, which is quicker than SciPy's search for the others."""
    n = len(matrix)
    steps: np.ndarray = np.arange(n + 1, dtype=index_type(n * n))
    return sparse.csr_array((matrix.flatten(), np.tile(steps[:n], n), n * steps), shape=(n, n))


def _default_sweeps(problem: AnyProblem) -> int:
    return int(max(200, min(_DEFAULT_NS / problem.sweep_ns, 200 * problem.n_units)))


def _show(bar: Any, record: Record, n_sweeps: float, share_of_time: float) -> None:
    standing = "violation" if record.violation else "energy"
    bar.set_postfix_str(f"{standing} {record.violation or record.energy:.10g}", refresh=False)
    percent = int(100 * min(max(record.n_sweeps / n_sweeps, share_of_time), 1))
    bar.update(max(percent - bar.n, 0))


def _why_infeasible(
    result: Minimum, rows: Constraints, n_rows: list[int], held: np.ndarray, low: int
) -> str:
    lows, highs = np.where(held, result.state, low), np.where(held, result.state, 1)
    hopeless = np.flatnonzero(rows.out_of_reach(lows, highs))
    if len(hopeless):
        cause = f"no values of the free units can meet {name_rows(hopeless, n_rows)}"
    else:
        broken = np.flatnonzero(rows.violations(result.state))
        cause = (
            f"the best breaks {name_rows(broken, n_rows)}. "
            "The constraints may contradict each other, or the search may need more time"
        )
    least = f"The result has the least violation, {result.violation:g}"
    return f"found no feasible state: {cause}. {least}"


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=3)
