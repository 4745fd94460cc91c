"""Drawing bits from rows of probabilities."""

import numpy as np

from fastgibbs._kernels.base.rng import STREAM_WORDS, draw, load_stream, seed_stream
from fastgibbs._kernels.base.threads import Parallel
from fastgibbs._kernels.base.vectors import convert, load, reinterpret, stack, to_bits


@Parallel
def draw_bits(
    probabilities: np.ndarray,
    rows: np.ndarray,
    key: np.ndarray,
    when: int,
    words: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `words[k]` with bits drawn from `probabilities[rows[k]]`, by the stream (row, when).

    `probabilities` is float32, with its rows padded by zeros to a multiple of 16.
    """
    memory = stack(np.uint64, STREAM_WORDS)
    width = probabilities.shape[1]
    for k in range(start, stop):
        seed_stream(memory, key, rows[k], when, np.int64(0))
        stream = load_stream(memory)
        for first in range(0, width, 64):
            word = np.uint64(0)
            for i in range(first, min(first + 64, width), 16):
                bits, stream = draw(stream)
                u = convert(reinterpret(reinterpret(bits, np.uint32) >> 8, np.int32), np.float32)
                word |= to_bits(u < load(probabilities, (rows[k], i), 16) * 2.0**24) << (i - first)
            words[k, first >> 6] = word
