"""A problem on spins as the search kernels read it.

The energy is `-s'Js/2 - h's`, and the constraints are `lower <= As <= upper`. Flipping spin i costs
`2 s_i f_i`, where its field is `f_i = h_i + sum_j J_ij s_j`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgibbs._kernels.base.jit import kernel

_INT8_MAX, _INT16_MAX = 2**7 - 1, 2**15 - 1


class Sparse(NamedTuple):
    """The rows of a matrix in CSR form."""

    starts: np.ndarray  # int64
    columns: np.ndarray  # uint32
    values: np.ndarray  # float64


class Limits(NamedTuple):
    """Linear constraints, each scaled so that a typical flip changes its sum by 1."""

    by_row: Sparse  # A
    by_unit: Sparse  # its transpose
    lower: np.ndarray  # (row,) float64, as are the others
    upper: np.ndarray
    tolerance: np.ndarray  # the violation that rounding can explain
    scale: np.ndarray  # turns a violation back into the user's units


class Layout(NamedTuple):
    """The fields in the order of a sweep, in multiples of `quantum`.

    The field at position p is `base[p]` plus the weights of its neighbours that are up. Each list
    of neighbours is padded to an even length. The first positions have whole fields that fit an
    int8, the next ones an int16, and the rest, with all that are in a constraint, use float32.
    """

    order: np.ndarray  # (position,) uint32: the unit
    starts: np.ndarray  # (position + 1,) int64
    columns: np.ndarray  # uint32
    whole_weights: np.ndarray  # int16: 2 J, modulo 2^16
    weights: np.ndarray  # float32: 2 J
    whole_base: np.ndarray  # (position,) int16
    base: np.ndarray  # (position,) float32
    own: np.ndarray  # (position,) float32: h
    int8_end: int
    int16_end: int
    quantum: float


def as_sparse(matrix: Any) -> Sparse:
    """Wrap a CSR matrix, in writable arrays so that one compiled type serves all."""
    columns = np.require(matrix.indices, np.int32, ["C", "W"]).view(np.uint32)
    return Sparse(
        matrix.indptr.astype(np.int64), columns, np.require(matrix.data, float, ["C", "W"])
    )


def make_layout(couplings: Sparse, field: np.ndarray, limits: Limits) -> Layout:
    """Choose each unit's arithmetic and the order of a sweep."""
    n = len(field)
    reach = np.abs(field)
    largest = _add_row_sizes(couplings, reach)
    largest = max(largest, np.abs(field).max(initial=0.0)) or 1.0
    smallest = largest / _INT16_MAX
    quantum = _common_divisor(field, _common_divisor(couplings.values, largest, smallest), smallest)
    kinds = np.full(n, 2)
    if quantum:
        kinds = np.searchsorted([_INT8_MAX + 0.5, _INT16_MAX + 0.5], reach / quantum)
        kinds[np.diff(limits.by_unit.starts) > 0] = 2
    pairs = (np.diff(couplings.starts) + 1) // 2
    # Equal lengths in a row keep the loop's end predictable. Units with neighbouring numbers are
    # often coupled, and the CPU overlaps their updates only if they are kept apart.
    keys = (kinds * 2**12 + np.minimum(pairs, 2**12 - 1)) * 4 + (np.arange(n) & 3)
    order = np.argsort(keys.astype(np.uint16), kind="stable").astype(np.uint32)
    starts = np.concatenate([[0], np.cumsum(2 * pairs[order])])
    layout = Layout(
        order=order,
        starts=starts,
        columns=np.zeros(starts[-1], np.uint32),
        whole_weights=np.zeros(starts[-1], np.int16),
        weights=np.zeros(starts[-1], np.float32),
        whole_base=np.empty(n, np.int16),
        base=np.empty(n, np.float32),
        own=np.empty(n, np.float32),
        int8_end=int(np.count_nonzero(kinds < 1)),
        int16_end=int(np.count_nonzero(kinds < 2)),
        quantum=float(quantum or largest),
    )
    _fill(couplings, field, layout)
    return layout


@kernel
def _add_row_sizes(matrix: Sparse, sizes: np.ndarray) -> float:
    """Add each row's sum of magnitudes to `sizes`, and return the largest magnitude."""
    largest = 0.0
    for row in range(len(sizes)):
        total = 0.0
        for k in range(matrix.starts[row], matrix.starts[row + 1]):
            total += abs(matrix.values[k])
            largest = max(largest, abs(matrix.values[k]))
        sizes[row] += total
    return largest


@kernel
def _common_divisor(values: np.ndarray, divisor: float, smallest: float) -> float:
    """Return the greatest common divisor of `divisor` and the values, or 0 if below `smallest`."""
    noise = 1e-7 * smallest
    for value in values:
        if divisor < smallest:
            break
        rest = abs(value - divisor * np.rint(value / divisor))
        while rest > noise:
            divisor, rest = rest, abs(divisor - rest * np.rint(divisor / rest))
    return divisor if divisor >= smallest else 0.0


@kernel
def _fill(couplings: Sparse, field: np.ndarray, layout: Layout) -> None:
    scale = 1.0 / layout.quantum
    for position in range(len(field)):
        unit = layout.order[position]
        at = layout.starts[position]
        base = field[unit] * scale
        layout.own[position] = base
        for k in range(couplings.starts[unit], couplings.starts[unit + 1]):
            weight = couplings.values[k] * scale
            layout.columns[at] = couplings.columns[k]
            layout.weights[at] = 2 * weight
            layout.whole_weights[at] = np.int64(np.rint(2 * weight))
            base -= weight
            at += 1
        layout.base[position] = base
        layout.whole_base[position] = np.int64(np.rint(base))
