"""The loop of a run: short slices, with progress, checkpoints and Ctrl-C between them.

Draw k follows sweep `burn_in + (k + 1) * thin`, so the count of sweeps alone says what comes
next, and a run can stop and resume anywhere: in burn-in, or between two draws.
"""

import time
from typing import Any

from fastgibbs._runs.interrupt import Interrupted, Stop, deferred_interrupt
from fastgibbs._runs.progress import progress_bar
from fastgibbs._sampling.measure import Measure
from fastgibbs._sampling.runners import LocalRunner, RoundFailed, SpreadRunner
from fastgibbs._sampling.sinks import MemorySink, StoreSink

_MEASURE_SECONDS = 0.2


def run(
    sink: MemorySink | StoreSink,
    measure: Measure,
    n_draws: int,
    executor: Any,
    progress: bool | None,
) -> Any:
    """Bring the sink up to `n_draws` draws, and return their trace, or a batch's traces."""
    origin = sink.origin
    if sink.n_draws >= n_draws:
        return measure.result(origin.window(range(n_draws)))
    failure: Any = None
    task = origin.end, measure.built_in, origin.threads
    try:  # The tables of many models can take seconds to make, so Ctrl-C does not wait for them.
        local = LocalRunner(*task) if executor is None else None
    except KeyboardInterrupt:
        raise Interrupted(measure.result(sink.finish())) from None
    with deferred_interrupt() as stop:
        runner = local or SpreadRunner(*task, executor, stop)
        try:
            _advance(runner, sink, measure, n_draws, stop, progress)
        except KeyboardInterrupt:
            # A second Ctrl-C, or the program's own handler. The chains may be ahead of the
            # draws, so they must not be saved.
            stop.requested = True
        except RoundFailed as failed:
            failure = failed.error
            sink.save(runner.snapshot())
        else:
            sink.save(runner.snapshot())
        draws = sink.finish()
        trace = measure.result(draws)
    so_far = f"stopped after {len(draws.span):,} of {n_draws:,} draws, which are in .result"
    if stop.requested:
        raise Interrupted(trace, so_far)
    if failure is not None:  # It keeps its type, which the caller may be catching.
        failure.result = trace
        failure.add_note(so_far)
        raise failure
    return trace


def _advance(
    runner: LocalRunner | SpreadRunner,
    sink: MemorySink | StoreSink,
    measure: Measure,
    n_draws: int,
    stop: Stop,
    progress: bool | None,
) -> None:
    burn_in, thin, threads = sink.origin.burn_in, sink.origin.thin, sink.origin.threads
    chain_bytes = sum(array.nbytes for array in sink.origin.end.arrays.values())
    room = max(1, runner.max_bytes // max(sink.bytes_per_draw, chain_bytes))
    # Users' functions can be slower than the sweeps, so slices grow only as they prove quick.
    affordable = 1 if measure.functions or measure.pair_means else room
    with progress_bar(burn_in + n_draws * thin, "sampling", "sweep", progress) as bar:
        bar.n = bar.initial = bar.last_print_n = shown = runner.sweeps_done
        while sink.n_draws < n_draws and not stop.requested:
            gap = burn_in + (sink.n_draws + 1) * thin - runner.sweeps_done
            if gap > runner.max_sweeps:
                block = runner.run(runner.max_sweeps)
            elif gap != thin:
                block = runner.run(gap, 1)
            else:
                n = min(n_draws - sink.n_draws, runner.max_sweeps // thin, room, affordable)
                block = runner.run(thin, n)
            if block is not None:
                began, n = time.perf_counter(), block.packed.shape[1]
                columns = measure.columns(block)
                counts = sink.counts and measure.count(sink.counts, block.packed, threads)
                affordable = 1 + int(n * _MEASURE_SECONDS / (time.perf_counter() - began + 1e-6))
                sink.append(columns, n, counts)
            if sink.due():
                sink.save(runner.snapshot())
            bar.update(runner.sweeps_done - shown)
            shown = runner.sweeps_done
