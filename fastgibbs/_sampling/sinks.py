"""Where the draws go: into memory, or into a store."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from fastgibbs._chains import Snapshot
from fastgibbs._checks import check_memory
from fastgibbs._runs.storage.store import Record, Store
from fastgibbs._runs.storage.store_arrays import ArrayLayout, StoredArray
from fastgibbs._sampling.trace import stored
from fastgibbs._sampling.trace.counts import Counts
from fastgibbs._sampling.trace.draws import Draws


class MemorySink:
    """Fills arrays that are allocated at the start, so that a run cannot outgrow them late."""

    store = None

    def __init__(self, origin: Draws, layouts: Mapping[str, ArrayLayout], n_draws: int) -> None:
        self.origin = origin
        self.n_draws = 0
        self.counts = origin.counts
        self.bytes_per_draw = sum(layout.nbytes(1) for layout in layouts.values())
        self._end = origin.end
        try:
            check_memory(self.bytes_per_draw * n_draws, "the draws", "keep fewer")
            self._columns = {k: np.empty(c.shape(n_draws), c.dtype) for k, c in layouts.items()}
        except (MemoryError, ValueError):
            raise ValueError(
                f"{n_draws:,} draws would take {self.bytes_per_draw * n_draws / 1e9:,.0f} GB of "
                "memory: write them to disk with store=, or keep fewer with thin= or "
                "keep_states=False"
            ) from None

    def append(self, columns: Mapping[str, np.ndarray], n: int, counts: Counts | None) -> None:
        for key, column in self._columns.items():
            column[:, self.n_draws : self.n_draws + n] = columns[key]
        self.n_draws += n
        self.counts = counts

    def save(self, snapshot: Snapshot) -> None:
        self._end = snapshot

    def wait(self) -> None:
        """Nothing is written in the background."""

    def finish(self) -> Draws:
        n = self.n_draws
        columns = {key: values[:, :n] for key, values in self._columns.items()}
        return replace(
            self.origin, end=self._end, columns=columns, counts=self.counts, span=range(n)
        )


class StoreSink:
    """Gathers a chunk of each column, and has it written while the chains run on.

    One job is under way at a time, and the next starts only if it succeeded. So a checkpoint never
    counts a draw that is not on the disk, and a slow disk holds the run back without using memory.
    """

    def __init__(self, store: Store, origin: Draws, writer: ThreadPoolExecutor) -> None:
        self.origin = origin
        self.n_draws = len(origin.span)
        self.counts = origin.counts
        self.store = store
        self._writer = writer
        self._job: Future[None] | None = None
        self._saved = self.n_draws
        self._arrays = {k: c for k, c in self.origin.columns.items() if isinstance(c, StoredArray)}
        self.bytes_per_draw = sum(array.layout.nbytes(1) for array in self._arrays.values())
        # Without states, a few draws stay, on which a resume can try its observables.
        needs_draws = origin.observables and "packed" not in self._arrays
        self._n_first_draws = stored.n_compared_draws(origin) if needs_draws else 0
        self._first_draws = stored.read_first_draws(store) if needs_draws else None
        self._chunks: dict[str, np.ndarray] = {}
        for key, array in self._arrays.items():
            filled = self.n_draws % array.layout.chunk[1]
            self._chunks[key] = np.empty(array.layout.chunk, array.layout.dtype)
            self._chunks[key][:, :filled] = array.read(self.n_draws - filled, self.n_draws)
            if self.n_draws:
                array.open()  # Refuse damaged metadata before they are overwritten.
        self._write_shapes(self.n_draws, None)  # A kill may have left them out of step.

    def append(self, columns: Mapping[str, np.ndarray], n: int, counts: Counts | None) -> None:
        for name, key in self.origin.observables.items():
            self._check_fits(name, columns[key], self._chunks[key].dtype)
        self._keep_first_draws(columns["packed"])
        full = []
        for key in self._arrays:
            values = columns[key]
            length = self._chunks[key].shape[1]
            used = 0
            while used < n:
                filled = (self.n_draws + used) % length
                more = min(length - filled, n - used)
                self._chunks[key][:, filled : filled + more] = values[:, used : used + more]
                used += more
                if filled + more == length:
                    full.append((key, self.n_draws + used - length, self._chunks[key]))
                    self._chunks[key] = np.empty_like(self._chunks[key])
        self.n_draws += n
        self.counts = counts
        if full:
            self._submit(lambda: self._write_chunks(full))

    def _check_fits(self, name: str, values: np.ndarray, dtype: np.dtype) -> None:
        """Refuse to wrap. An earlier release gave observables int8, and stored what came of it."""
        if np.can_cast(values.dtype, dtype):
            return
        largest = (np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)).max
        lowest = -largest if dtype.kind == "f" else -largest - 1
        beyond = values[np.isfinite(values) & ((values < lowest) | (values > largest))]
        if beyond.size:
            raise ValueError(
                f"the store {self.store.path} holds the observable {name!r} as {dtype}, which has "
                f"no room for {beyond[0]:g}, so earlier values may be wrong: choose another path"
            )

    def _keep_first_draws(self, packed: np.ndarray) -> None:
        kept = packed[:, :0] if self._first_draws is None else self._first_draws
        if kept.shape[1] == self.n_draws < self._n_first_draws:
            more = packed[:, : self._n_first_draws - self.n_draws]
            self._first_draws = np.concatenate([kept, more], axis=1)

    def save(self, snapshot: Snapshot) -> None:
        # Later draws land beyond these views, so they need no copy.
        partial = [
            (key, self.n_draws - filled, chunk[:, :filled])
            for key, chunk in self._chunks.items()
            if (filled := self.n_draws % chunk.shape[1]) and self.n_draws > self._saved
        ]
        n_draws = self._saved = self.n_draws
        record = stored.checkpoint(snapshot, n_draws, self.counts, self._first_draws)

        def write() -> None:
            self._write_chunks(partial)
            self._write_shapes(n_draws, record)

        self._submit(write)

    def finish(self) -> Draws:
        self.wait()
        return stored.read_draws(self.store, self.origin.threads, self.origin.end)

    def _submit(self, job: Callable[[], None]) -> None:
        self.wait()
        self._job = self._writer.submit(job)

    def wait(self) -> None:
        """Return once all that was saved is on the disk."""
        if self._job is not None:
            self._job.result()

    def _write_chunks(self, chunks: list[tuple[str, int, np.ndarray]]) -> None:
        for key, start, draws in chunks:
            self._arrays[key].write_chunk(start, draws)

    def _write_shapes(self, n_draws: int, record: Record | None) -> None:
        """The arrays' own shapes never trail the checkpoint, and the group's never lead it."""
        metadata = {key: array.write_shape(n_draws) for key, array in self._arrays.items()}
        if record is not None:
            self.store.write(*record)
        self.store.consolidate(metadata)
