"""The swaps of parallel tempering. States stay where they are, and rungs trade their slots."""

import math
from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import kernel
from fastgibbs._kernels.base.rng import STREAM_WORDS, RandomKey, draw, load_stream, seed_stream
from fastgibbs._kernels.base.vectors import stack, store

COOLING, HEATING = 1, 2  # the end that a replica last touched: the hottest, the coldest; else 0


class Exchange(NamedTuple):
    """Which replica is on which rung, and the record of their travels. All are int64."""

    slots: np.ndarray  # (chain, rung): the replica on this rung, numbered within its chain
    headings: np.ndarray  # (chain, replica)
    swaps: np.ndarray  # (chain, rung - 1): the accepted swaps of each rung with the next
    round_trips: np.ndarray  # (chain,): journeys from the hottest rung to the coldest and back


@kernel
def swap_rungs(
    exchange: Exchange, betas: np.ndarray, energies: np.ndarray, key: RandomKey, sweep: int
) -> None:
    """Try the even pairs of rungs and then the odd ones, given (chain, replica) energies.

    `betas` is (chain, rung).
    """
    slots, headings, swaps, round_trips = exchange
    last = betas.shape[1] - 1
    memory = stack(np.uint64, STREAM_WORDS)
    words = np.empty(last + 8, np.uint64)
    for chain in range(len(slots)):
        seed_stream(memory, key.words, key.first + chain, sweep, np.int64(0))
        stream = load_stream(memory)
        for k in range(0, last, 8):
            bits, stream = draw(stream)
            store(words, k, bits >> 11)
        for parity in range(2):
            for k in range(parity, last, 2):
                hot = slots[chain, k]
                cold = slots[chain, k + 1]
                colder = betas[chain, k + 1] - betas[chain, k]
                gain = colder * (energies[chain, cold] - energies[chain, hot])
                u = key.forced[chain] * 2.0**-32 if len(key.forced) else words[k] * 2.0**-53
                if gain >= 0 or u < math.exp(gain):
                    slots[chain, k] = cold
                    slots[chain, k + 1] = hot
                    swaps[chain, k] += 1
            hottest = slots[chain, 0]
            coldest = slots[chain, last]
            round_trips[chain] += headings[chain, hottest] == HEATING
            headings[chain, hottest] = COOLING
            if headings[chain, coldest] == COOLING:
                headings[chain, coldest] = HEATING
