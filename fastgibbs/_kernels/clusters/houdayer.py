"""Houdayer's move: flip, in both of two states, a connected cluster of the sites where they differ.

That cluster is Wolff's at zero temperature, in the ferromagnet whose spins are the differences.
"""

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.rng import STREAM_WORDS, RandomKey, seed_stream
from fastgibbs._kernels.base.threads import Pinned
from fastgibbs._kernels.base.vectors import count_ones, lowest_one, pointer, stack
from fastgibbs._kernels.clusters.flood import flip, forget, grow, new_flood
from fastgibbs._kernels.clusters.links import Links
from fastgibbs._kernels.clusters.sweeps import ALL, Sweep
from fastgibbs._kernels.clusters.wolff import draw_seed


@Pinned
def move_pairs(
    links: Links, words: np.ndarray, key: RandomKey, sweep_number: int, start: int, stop: int
) -> None:
    """Move each rung of some chains, (chain, 2, rung, word). Links go both ways, without signs."""
    flood = new_flood(links)
    stream = stack(np.uint64, STREAM_WORDS)
    differ = np.empty(words.shape[3], np.uint64)
    for chain in range(start, stop):
        seed_stream(stream, key.words, key.first + chain, sweep_number, np.int64(0))
        for rung in range(words.shape[2]):
            first, second = pointer(words, (chain, 0, rung, 0)), pointer(words, (chain, 1, rung, 0))
            n_different = 0
            for w in range(len(differ)):
                differ[w] = first[w] ^ second[w]
                n_different += count_ones(differ[w])
            if not n_different:
                continue
            spins = pointer(differ, 0)
            never = np.bool_(False)
            sweep = Sweep(spins, spins, never, np.inf, stream, pointer(key.forced, 0), never)
            rank = draw_seed(sweep, n_different)[0]
            w = 0
            while rank >= count_ones(differ[w]):
                rank = rank - count_ones(differ[w])
                w = w + 1
            sites = differ[w]
            for _ in range(rank):
                sites &= sites - ONE
            n_entered = grow(links, sweep, ALL, flood, 64 * w + lowest_one(sites))
            flip(flood, n_entered, first)
            flip(flood, n_entered, second)
            forget(flood, n_entered)
