"""Some chains of a stored array, read as an array of their own."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastgibbs._runs.storage.store_arrays import StoredArray

BAND_BYTES = 2**27


class Bands:
    """Serves the members of a batch, each `size` consecutive chains, from a stored array.

    A chunk holds all chains, so a loop over the members would read the whole array for each. From
    every chunk that it reads, this keeps a *band* of neighbours too, as many as fit `BAND_BYTES`.
    """

    def __init__(self, whole: StoredArray, size: int) -> None:
        self.whole = whole
        self.size = size
        member_bytes = whole.layout.nbytes(max(1, whole.n_draws)) * size // whole.layout.chunk[0]
        self._band_members = BAND_BYTES // member_bytes
        # A band and its chunks by number: in one tuple, so that threads see them change together.
        self._kept: tuple[int, dict[int, np.ndarray]] = -1, {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.whole, self.size)

    def chunk(self, member: int, number: int) -> np.ndarray:
        """Return one member's part of a chunk."""
        if self._band_members < 2:
            return _part(self.whole._chunk(number), member, self.size)
        band, place = divmod(member, self._band_members)
        kept_band, chunks = self._kept
        if kept_band != band:
            chunks = {}
            self._kept = band, chunks
        if number not in chunks:
            band_size = self._band_members * self.size
            chunks[number] = _part(self.whole._chunk(number), band, band_size).copy()
        return _part(chunks[number], place, self.size)


def _part(array: np.ndarray, index: int, size: int) -> np.ndarray:
    return array[index * size : (index + 1) * size]


class StoredRows(StoredArray):
    """One member's chains, only to be read, with its last axis cut to `width` if that is given."""

    def __init__(self, bands: Bands, member: int, width: int | None) -> None:
        self._bands = bands
        self._member = member
        self._width = width
        whole = bands.whole
        _, *rest, last = whole.layout.chunk
        layout = replace(whole.layout, chunk=(bands.size, *rest, width or last))
        super().__init__(whole.folder, layout, whole.n_draws, whole.run)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._bands, self._member, self._width)

    def _chunk(self, number: int) -> np.ndarray:
        return self._bands.chunk(self._member, number)[..., : self._width]
