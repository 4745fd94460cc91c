"""Some chains of a stored array, read as an array of their own."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastgibbs._runs.storage.store_arrays import StoredArray

BAND_BYTES = 2**27


class Bands:
    """Serves runs of `size` chains from a stored array.

    A chunk holds all chains, so a loop over the runs would read the whole array for each of them.
    This keeps the neighbours too, from every chunk that it reads, as far as they fit `BAND_BYTES`.
    """

    def __init__(self, whole: StoredArray, size: int) -> None:
        self.whole, self.size = whole, size
        run_bytes = whole.layout.nbytes(max(1, whole.n_draws)) * size // whole.layout.chunk[0]
        self._n_runs = BAND_BYTES // run_bytes
        self._kept: tuple[int, dict[int, np.ndarray]] = -1, {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.whole, self.size)

    def chunk(self, run: int, number: int) -> np.ndarray:
        """Return one run's part of a chunk."""
        if self._n_runs < 2:
            return _part(self.whole._chunk(number), run, self.size)
        (band, place), kept = divmod(run, self._n_runs), self._kept
        if kept[0] != band:
            kept = self._kept = band, {}
        if number not in kept[1]:
            kept[1][number] = _part(
                self.whole._chunk(number), band, self._n_runs * self.size
            ).copy()
        return _part(kept[1][number], place, self.size)


def _part(array: np.ndarray, index: int, size: int) -> np.ndarray:
    return array[index * size : (index + 1) * size]


class StoredRows(StoredArray):
    """One run of chains, only to be read, with its last axis cut to `width` if that is given."""

    def __init__(self, bands: Bands, run: int, width: int | None) -> None:
        self._bands, self._index, self._width = bands, run, width
        whole, (_, *rest, last) = bands.whole, bands.whole.layout.chunk
        layout = replace(whole.layout, chunk=(bands.size, *rest, width or last))
        super().__init__(whole.folder, layout, whole.n_draws, whole.run)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._bands, self._index, self._width)

    def _chunk(self, number: int) -> np.ndarray:
        return self._bands.chunk(self._index, number)[..., : self._width]
