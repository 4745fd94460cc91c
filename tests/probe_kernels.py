"""Kernels that compile in a moment, for the tests of threads."""

from typing import NamedTuple

import numpy as np

from fastgibbs._kernels.base.threads import Parallel


class Recipe(NamedTuple):
    is_on: bool
    scale: np.float32
    nested: tuple


def _fill(out, recipe, refused, start, stop):
    """Add a number to each item of `out[0]`, and note the start of its part in `out[1]`."""
    for i in range(start, stop):
        if i == refused:
            raise ValueError("refused item")
        out[0, i] += recipe.scale * i + recipe.nested[0][i] * recipe.nested[1] * recipe.is_on
        out[1, i] = start


fill = Parallel(_fill)


def copy_first(values, out, start, stop):
    out[0] = values[0]


def parts(threads=2, items=9, item_ns=1e6, refused=-1):
    """Launch once, check the result, and return the number of parts."""
    out, recipe = np.zeros((2, items)), Recipe(True, np.float32(0.5), (np.ones(items), -3))
    fill(out, recipe, refused, items=items, item_ns=item_ns, threads=threads)
    assert np.array_equal(out[0], 0.5 * np.arange(items) - 3)
    return len(set(out[1]))
