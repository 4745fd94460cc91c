"""Gibbs for couplings of one magnitude J, no field and many neighbours, a byte for each chain.

If c of a site's d neighbours favour on, its field is `(4 c - 2 d) J`. A count costs a quarter of a
sum of weights.
"""

import numpy as np

from fastgibbs._kernels.base.vectors import (
    convert,
    fma,
    load,
    opaque,
    pointer,
    splat,
    stack,
    to_bits,
)
from fastgibbs._kernels.sites.bonds import Bonds, count_in, favours_on
from fastgibbs._kernels.sites.scan import (
    Tile,
    fetch_rows,
    fetch_words,
    fill_noise,
    scan_kernel,
    set_site,
)

_BATCH = 32  # steps whose noise is made together
_NOISE = 64 * _BATCH


@scan_kernel
def run_counted(bonds: Bonds, tile: Tile) -> None:
    """Redraw the sites of a tile in all chains of a group. The scales are beta times J."""
    starts, columns = pointer(bonds.starts, 0), pointer(bonds.columns, 0)
    signs = pointer(bonds.signs, 0)
    noise = stack(np.float32, _NOISE)
    for corner in range(0, tile.stop, _BATCH):
        first = max(corner, tile.start)
        last = min(corner + _BATCH, tile.stop)
        fetch_rows(tile, first, last, starts, columns, signs)
        fill_noise(tile, noise, last - corner, 64)
        fetch_words(tile, first, last, starts, columns)
        for step in range(first, last):
            site = tile.sites[step]
            counts = splat(0, np.uint8, 64)
            k = starts[site]
            end = starts[site + 1]
            while k < end:
                counts = count_in(counts, favours_on(tile.words, columns, signs, k))
                k = opaque(k + 1)
            fields = convert(4 * convert(counts, np.int32) - 2 * (end - starts[site]), np.float32)
            margins = fma(fields, load(tile.scales, 0, 64), load(noise, 64 * (step - corner), 64))
            set_site(tile, site, to_bits(margins > 0.0))
