"""Counter-based random streams, 512 bits at a time.

A stream is named by a 256-bit key and three counters: who draws (a chain or a group of chains),
when (the sweep) and where (a tile of the sweep). Threefry-4x64 with 13 rounds (Salmon et al. 2011)
turns that name and a lane number into the states of eight SFC64 generators, one a vector lane.
Threefry is a bijection, so no two names share a state; and since a name is all it takes, no random
state is carried from one sweep to the next.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.vectors import (
    IS_X86,
    Pointer,
    Vector,
    lane_numbers,
    load,
    opaque,
    splat,
    store,
)

Stream: TypeAlias = tuple[Vector, Vector, Vector, Vector]  # SFC64's a, b, c and counter
STREAM_WORDS = 32


class RandomKey(NamedTuple):
    """Where a kernel's random numbers come from."""

    words: np.ndarray  # (4,) uint64
    first: int  # the number, within the whole run, of the kernel's chain 0
    forced: np.ndarray  # (chain,) uint32 that replace the words of all decisions; normally empty


def make_key(seed: int, first: int = 0) -> RandomKey:
    """Return the key of a run's chains from number `first` on."""
    return RandomKey(np.random.SeedSequence(seed).generate_state(4, np.uint64), first, _UNFORCED)


_UNFORCED = np.empty(0, np.uint32)
_ROTATIONS = (14, 16), (52, 57), (23, 40), (5, 37), (25, 33), (46, 12), (58, 22), (32, 32)
_PARITY = np.uint64(0x1BD11BDAA9FC1A22)


@inline
def _rotate(x: Vector, n: int) -> Vector:
    return (x << n) | (x >> (64 - n))


@inline
def _round(x: Stream, turns: tuple[int, int]) -> Stream:
    a, c = x[0] + x[1], x[2] + x[3]
    return a, _rotate(x[3], turns[1]) ^ c, c, _rotate(x[1], turns[0]) ^ a


@helper
def seed_stream(memory: Pointer, key: np.ndarray, who: int, when: int, where: int) -> None:
    """Write the start of the stream with this name to `memory[:STREAM_WORDS]`."""
    k = key[0], key[1], key[2], key[3], key[0] ^ key[1] ^ key[2] ^ key[3] ^ _PARITY
    r = _ROTATIONS
    x = (
        lane_numbers(np.uint64, 8) + k[0],
        splat(who, np.uint64, 8) + k[1],
        splat(when, np.uint64, 8) + k[2],
        splat(where, np.uint64, 8) + k[3],
    )
    x = _round(_round(_round(_round(x, r[0]), r[1]), r[2]), r[3])
    x = x[0] + k[1], x[1] + k[2], x[2] + k[3], x[3] + k[4] + 1
    x = _round(_round(_round(_round(x, r[4]), r[5]), r[6]), r[7])
    x = x[0] + k[2], x[1] + k[3], x[2] + k[4], x[3] + k[0] + 2
    x = _round(_round(_round(_round(x, r[0]), r[1]), r[2]), r[3])
    x = x[0] + k[3], x[1] + k[4], x[2] + k[0], x[3] + k[1] + 3
    store_stream(memory, _round(x, r[4]))


@inline
def load_stream(memory: Pointer) -> Stream:
    """Bring a stream from memory into registers."""
    return load(memory, 0, 8), load(memory, 8, 8), load(memory, 16, 8), load(memory, 24, 8)


@inline
def store_stream(memory: Pointer, stream: Stream) -> None:
    """Put a stream aside, to go on with it later."""
    store(memory, 0, stream[0])
    store(memory, 8, stream[1])
    store(memory, 16, stream[2])
    store(memory, 24, stream[3])


@inline
def draw(stream: Stream) -> tuple[Any, Stream]:
    """Return 8 x uint64 of random bits, and the rest of the stream."""
    a, b, c, counter = stream
    bits = a + b + counter
    three = 3 if IS_X86 else opaque(3)  # or LLVM multiplies by 9, which NEON does lane by lane
    return bits, (b ^ (b >> 11), c + (c << three), _rotate(c, 24) + bits, counter + 1)
