"""The Zarr arrays of a store, which grow along their second axis: (chain, draw, ...)."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastgibbs._runs.storage.store import damaged
from fastgibbs._runs.storage.store_disk import durable_file, update_json
from fastgibbs._runs.storage.systems import READER_SECONDS, read_file, when_free

CHUNK_BYTES = 2**22
# Zarr has no one error for a file that it cannot parse.
_UNREADABLE = (
    FileNotFoundError,
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class ArrayLayout:
    """An array's type, and the shape of a chunk: all chains and some draws."""

    dtype: str
    chunk: tuple[int, ...]
    axes: tuple[str, ...]

    @staticmethod
    def like(draw: np.ndarray, n_draws: int, axes: tuple[str, ...]) -> "ArrayLayout":
        """Return the layout for about `n_draws` draws like the one given, (chain, 1, ...)."""
        length = max(1, min(CHUNK_BYTES // draw.nbytes, max(n_draws, 1024)))
        return ArrayLayout(draw.dtype.name, (len(draw), length, *draw.shape[2:]), axes)

    def shape(self, n_draws: int) -> tuple[int, ...]:
        return (self.chunk[0], n_draws, *self.chunk[2:])

    def nbytes(self, n_draws: int) -> int:
        return math.prod(self.shape(n_draws)) * np.dtype(self.dtype).itemsize


class StoredArray:
    """Reads draws from the disk on demand, and keeps the chunk that it read last.

    `run` marks the array as part of one run, so that a trace notices if another takes its folder.
    """

    def __init__(self, folder: Path, layout: ArrayLayout, n_draws: int, run: str) -> None:
        self.folder = folder
        self.layout = layout
        self.n_draws = n_draws
        self.run = run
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
        """Write the chunk that begins at draw `start`. Readers see it after `write_shape`.

        Zarr encodes the file in memory. It is put on the disk here, because Zarr does not sync.
        """
        files: dict[str, Any] = {}
        self._create(files, start + draws.shape[1])[:, start:] = draws
        del files["zarr.json"]
        for key, content in files.items():
            with durable_file(self.folder / key) as file:
                file.write(content.as_buffer_like())

    def write_shape(self, n_draws: int) -> dict[str, Any]:
        """Make the array cover `n_draws` draws, whose chunks are written. Return its metadata."""
        metadata = self._empty[0] | {"shape": list(self.layout.shape(n_draws))}
        file = self.folder / "zarr.json"
        with suppress(*_UNREADABLE):  # Keep a user's own attributes.
            metadata["attributes"] = json.loads(read_file(file))["attributes"] | {"run": self.run}
        update_json(file, metadata)
        return metadata

    def open(self) -> Any:
        """Return the Zarr array, if its metadata are those that were written."""
        import zarr

        try:
            array = when_free(
                lambda: zarr.open_array(self.folder, mode="r", zarr_format=3), READER_SECONDS
            )
            if array.attrs.get("run") != self.run:
                raise ValueError("it belongs to another run")
            n_draws = array.shape[1]
            if n_draws < self.n_draws:
                raise ValueError("it is shorter than the checkpoint says")
            found = array.metadata.to_dict()
            # A user's own attributes have no bearing on the numbers.
            free = {"shape": self.layout.shape(n_draws), "attributes": found["attributes"]}
            written = self._empty[1] | free
            if changed := [key for key in found | written if found.get(key) != written.get(key)]:
                raise ValueError(f"its zarr.json has another {' and '.join(changed)}")
        except _UNREADABLE as error:
            raise damaged(self.folder, error) from None
        return array

    def _create(self, files: dict[str, Any], n_draws: int) -> Any:
        import zarr
        from zarr.codecs import Crc32cCodec

        return zarr.create_array(
            zarr.storage.MemoryStore(files),
            shape=self.layout.shape(n_draws),
            chunks=self.layout.chunk,
            dtype=self.layout.dtype,
            dimension_names=self.layout.axes,
            attributes={"run": self.run},
            compressors=Crc32cCodec(),
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )

    @cached_property
    def _empty(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The metadata of the array without draws: as JSON, and as Zarr holds them."""
        files: dict[str, Any] = {}
        parsed = self._create(files, 0).metadata.to_dict()
        return json.loads(files["zarr.json"].to_bytes()), parsed

    def _chunk(self, number: int) -> np.ndarray:
        cached = self._cached
        if cached is None or cached[0] != number:
            array = self.open()
            start = number * self.layout.chunk[1]
            try:
                # Zarr would read a lost chunk as zeros.
                key = array.metadata.encode_chunk_key((0, number) + (0,) * (array.ndim - 2))
                when_free((self.folder / key).stat, READER_SECONDS)
                stop = min(start + self.layout.chunk[1], self.n_draws)
                chunk = np.asarray(when_free(lambda: array[:, start:stop], READER_SECONDS))
            except _UNREADABLE as error:
                raise damaged(self.folder, error) from None
            cached = self._cached = number, chunk
        return cached[1]
