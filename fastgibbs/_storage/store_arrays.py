"""The Zarr arrays of a store, which grow along their second axis: (chain, draw, ...)."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastgibbs._storage.store import damaged
from fastgibbs._storage.store_disk import durable_file

CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Layout:
    """An array's type, and the shape of a chunk: all chains and some draws."""

    dtype: str
    chunk: tuple[int, ...]
    axes: tuple[str, ...]

    @staticmethod
    def like(draw: np.ndarray, n_draws: int, axes: tuple[str, ...]) -> "Layout":
        """Return the layout for about `n_draws` draws like the one given, (chain, 1, ...)."""
        length = max(1, min(CHUNK_BYTES // draw.nbytes, max(n_draws, 1024)))
        return Layout(draw.dtype.name, (len(draw), length, *draw.shape[2:]), axes)

    def shape(self, n_draws: int) -> tuple[int, ...]:
        return (self.chunk[0], n_draws, *self.chunk[2:])

    def nbytes(self, n_draws: int) -> int:
        return math.prod(self.shape(n_draws)) * np.dtype(self.dtype).itemsize


class StoredArray:
    """Reads draws from the disk on demand, and keeps the chunk that it read last.

    `run` marks the array as part of one run, so that a trace notices if another takes its folder.
    """

    def __init__(self, folder: Path, layout: Layout, n_draws: int, run: str) -> None:
        self.folder, self.layout, self.n_draws, self.run = folder, layout, n_draws, run
        self._cached: tuple[int, np.ndarray] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.layout, self.n_draws, self.run)

    def read(self, start: int, stop: int, *index: int) -> np.ndarray:
        """Return `array[:, start:stop, *index]`."""
        n_chains, length, *rest = self.layout.chunk
        draws = np.empty((n_chains, stop - start, *rest[len(index) :]), self.layout.dtype)
        at = start
        while at < stop:
            number, offset = divmod(at, length)
            n = min(length - offset, stop - at)
            part: tuple[slice | int, ...] = (slice(None), slice(offset, offset + n), *index)
            draws[:, at - start : at - start + n] = self._chunk(number)[part]
            at += n
        return draws

    def write_chunk(self, start: int, draws: np.ndarray) -> None:
        """Make `draws` the array's last chunk, which begins at draw `start`.

        Zarr encodes the files in memory. They are put on the disk here, because Zarr does not
        sync. The chunk goes first, so that the shape never covers a draw that is not there.
        """
        import zarr
        from zarr.codecs import Crc32cCodec

        files: dict[str, Any] = {}
        array = zarr.create_array(
            zarr.storage.MemoryStore(files),
            shape=self.layout.shape(start + draws.shape[1]),
            chunks=self.layout.chunk,
            dtype=self.layout.dtype,
            dimension_names=self.layout.axes,
            attributes={"run": self.run},
            compressors=Crc32cCodec(),
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )
        array[:, start:] = draws
        for key in sorted(files, key=lambda key: key == "zarr.json"):
            with durable_file(self.folder / key) as file:
                file.write(files[key].as_buffer_like())

    def _chunk(self, number: int) -> np.ndarray:
        import zarr

        cached = self._cached
        if cached is None or cached[0] != number:
            start = number * self.layout.chunk[1]
            stop = min(start + self.layout.chunk[1], self.n_draws)
            try:
                array = zarr.open_array(self.folder, mode="r", zarr_format=3)
                if array.attrs.get("run") != self.run:
                    raise ValueError("it belongs to another run")
                # Zarr would read a lost chunk as zeros.
                key = array.metadata.encode_chunk_key((0, number) + (0,) * (array.ndim - 2))
                (self.folder / key).stat()
                chunk = np.asarray(array[:, start:stop])
            except (FileNotFoundError, ValueError) as error:
                raise damaged(self.folder, error) from None
            if chunk.shape != self.layout.shape(stop - start):
                raise damaged(self.folder, "it is shorter than the checkpoint says")
            cached = self._cached = number, chunk
        return cached[1]
