"""The two layouts of a chain: spins as the bits of uint64 words, or Potts codes as uint8.

The cluster kernels are compiled once for each. Rows of codes have 64 spare bytes at either end.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from fastgibbs._kernels.base.bits import ONE
from fastgibbs._kernels.base.jit import inline, kernel
from fastgibbs._kernels.base.vectors import Integer, Pointer, pointer

_OPTIONS = {"_nrt": False, "forceinline": True, "error_model": "numpy"}


def by_layout(on_bits: Callable[..., Any], on_codes: Callable[..., Any]) -> Callable[..., Any]:
    """Return what kernels call for one of two functions. The first argument points to a chain."""

    def either(*_: Any) -> Any:
        raise NotImplementedError

    def choose(*args: Any) -> Callable[..., Any]:
        return on_codes if args[0].dtype == types.uint8 else on_bits

    overload(either, strict=False, jit_options=_OPTIONS)(choose)
    return either


@inline
def bit_at(words: Pointer, site: int) -> Integer:
    """Return a site's bit, as an int64."""
    return np.int64(words[site >> 6] >> (site & 63) & ONE)


def _bit_at(words: Pointer, site: int) -> int:
    return bit_at(words, site)


def _code_at(codes: Pointer, site: int) -> Integer:
    return np.int64(codes[site])


value_at = by_layout(_bit_at, _code_at)


@kernel
def write_one_hot(codes: np.ndarray, n_sites: int, n_states: int, packed: np.ndarray) -> None:
    """Turn on, in rows of packed zeros, the bit of each site's code."""
    for row in range(len(codes)):
        source, target = pointer(codes, (row, 0)), pointer(packed, (row, 0))
        for site in range(n_sites):
            bit = site * n_states + np.int64(source[site])
            target[bit >> 3] |= 1 << (bit & 7)
