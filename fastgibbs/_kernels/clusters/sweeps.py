"""What the cluster kernels share: the chains, the sweeps of a call, and their random numbers.

A chain is a row of bits, as in the public layout. Every model is read as spins s, with the log
weight `rate (s'Ms / 2 + f's) / 2`: M is the model's own matrix, and `rate` is 2 beta for spins and
beta / 2 for 0/1 units. So a satisfied bond opens with probability `1 - exp(-rate |M_ij|)`, and
flipping a cluster that is cut off by closed bonds gains `-rate sum f_i s_i` in the log weight.

A Potts chain is a row of codes. Its `rate` is beta, M holds the couplings of equal neighbours, and
f has a value for each state of each site.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.jit import helper, inline
from fastgibbs._kernels.base.logistic import logistic_noise, softplus
from fastgibbs._kernels.base.rng import (
    RandomKey,
    Stream,
    draw,
    load_stream,
    seed_stream,
    store_stream,
)
from fastgibbs._kernels.base.vectors import (
    Pointer,
    Word,
    pointer,
    reinterpret,
    splat,
    store,
    to_bits,
)

ZERO = np.uint64(0)
ALL = ~ZERO
BOND, FLIP, SEED = range(3)  # the forced words of a chain
_EAGER = 9  # digits that are drawn before asking whether any bond is still undecided


class Run(NamedTuple):
    """The chains, and the sweeps to make."""

    words: np.ndarray  # (chain, word) uint64, or (chain, site) uint8 codes
    held: np.ndarray  # (chain, word) uint64: a bit for each clamped site; or empty
    rates: np.ndarray  # (chain,) float64
    fields: np.ndarray  # float64: f, or empty if it is 0
    n_sites: int
    n_states: int
    key: RandomKey  # its `forced` has three words for each chain
    first_sweep: int
    n_sweeps: int
    thin: int
    draws: np.ndarray  # (chain, n_sweeps / thin, word or site), or empty


class Sweep(NamedTuple):
    """One sweep of one chain. All but the numbers are pointers."""

    words: Any
    held: Any
    is_held: bool | np.bool_
    rate: float
    stream: Any
    forced: Any
    is_forced: bool | np.bool_


@inline
def begin_sweep(run: Run, chain: int, k: int, stream: Pointer) -> Sweep:
    """Start the stream of a chain's sweep number k of this call."""
    key = run.key
    seed_stream(stream, key.words, key.first + chain, run.first_sweep + k, np.int64(0))
    return Sweep(
        pointer(run.words, (chain, 0)), pointer(run.held, (chain, 0)), len(run.held) > 0,
        run.rates[chain], stream, pointer(key.forced, 3 * chain), len(key.forced) > 0,
    )  # fmt: skip


@inline
def end_sweep(run: Run, chain: int, k: int) -> None:
    """Keep the chain's state, if a draw is due."""
    if len(run.draws) and (k + 1) % run.thin == 0:
        words = pointer(run.words, (chain, 0))
        kept = pointer(run.draws, (chain, k // run.thin, 0))
        for w in range(run.draws.shape[2]):
            kept[w] = words[w]


@inline
def draw_words(sweep: Sweep, kind: int, stream: Stream) -> tuple[Any, Stream]:
    """Return 16 x uint32 for decisions of one kind. Low words say yes."""
    bits, stream = draw(stream)
    if sweep.is_forced:
        return splat(sweep.forced[kind], np.uint32, 16), stream
    return reinterpret(bits, np.uint32), stream


@inline
def draw_strengths(sweep: Sweep, stream: Stream) -> tuple[Any, Stream]:
    """Return 16 x float32 of exponential noise: a bond opens if `rate |M_ij|` is greater."""
    words, stream = draw_words(sweep, BOND, stream)
    return softplus(-logistic_noise(words)), stream


@inline
def bond_threshold(strength: float) -> Word:
    """Return the probability that a satisfied bond opens, times 2^64."""
    scaled = -math.expm1(-strength) * 2.0**64
    return np.uint64(scaled) if scaled < 2.0**64 else ALL


@helper
def draw_open_bonds(sweep: Sweep, threshold: Word, out: Pointer, n: int) -> None:
    """Fill `out[:n]`, rounded up to 8 words, with bits of probability threshold / 2^64.

    Each bit compares a random number with the threshold, from the top down to the first binary
    digit in which they differ. Each digit settles half of the bits that are left.
    """
    if sweep.is_forced or threshold == ALL:
        word = np.uint64(sweep.forced[BOND]) << 32 | ONE << 31 if sweep.is_forced else ZERO
        for at in range(0, n, 8):
            store(out, at, splat(ALL if word < threshold else ZERO, np.uint64, 8))
        return
    stream = load_stream(sweep.stream)
    for at in range(0, n, 8):
        waiting = splat(ALL, np.uint64, 8)
        opened = splat(0, np.uint64, 8)
        for k in range(64):
            differs, stream = draw(stream)
            opened |= waiting & differs & np.int64(threshold << k) >> 63
            waiting &= ~differs
            if k >= _EAGER and not to_bits(waiting > 0):
                break
        store(out, at, opened)
    store_stream(sweep.stream, stream)
