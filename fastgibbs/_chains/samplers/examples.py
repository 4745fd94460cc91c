"""The examples of a `ModeJump`: summed up before any model is known, and later matched to one."""

from typing import NamedTuple

import numpy as np

from fastgibbs._chains.engines.row_groups import find_centres, sample_size
from fastgibbs._models import Bits, Categories, Coding, Columns, Model
from fastgibbs._models.categories import has_categories
from fastgibbs._models.cells import Cells, Data, cells_of, encoded, matched, number_blocks
from fastgibbs._models.centres import MAX_CENTRES, Centres
from fastgibbs._models.data import bit_blocks, check_shape
from fastgibbs._models.units import MAX_STATES

_FEWEST_GROUPS = 16
_ROWS_A_GROUP = 16


class Examples(NamedTuple):
    """The centres of groups of examples, over the examples' own columns and values."""

    centres: Centres
    n_states: tuple[int, ...] = ()  # of each column if they are codes; the centres are then one-hot
    columns: Columns = Columns()


def group_examples(examples: Data) -> Examples:
    """Check the examples, and sum them up."""
    cells = cells_of(examples, "examples")
    check_shape(cells)
    if cells._columns.categories is None and has_categories(cells._source):
        cells = encoded(cells)
    columns = Columns(cells._columns.names) if cells._holds_bits else cells._columns
    rows = _evenly_spaced(cells, sample_size(cells.shape[1]))

    coding: Coding = Bits(rows.shape[1])
    if columns.categories is not None:
        coding = Categories(np.array([max(len(labels), 1) for labels in columns.categories]))
    elif (rows._source > 1).any() and np.isfinite(rows._source).all():
        coding = Categories(rows._source.max(axis=0).clip(0, MAX_STATES - 1).astype(np.int64) + 1)
    rows = _evenly_spaced(rows, sample_size(coding.n_bits))

    values = np.concatenate(list(bit_blocks(rows, coding, probabilities=True)), dtype=np.float32)
    at_most = min(max(len(values) // _ROWS_A_GROUP, _FEWEST_GROUPS), MAX_CENTRES)
    centres = find_centres(values, at_most, np.random.default_rng(0))
    return Examples(centres, tuple(coding.n_states.tolist()), columns)


def _evenly_spaced(cells: Cells, at_most: int) -> Cells:
    """Return at most so many of the rows, as an array of numbers."""
    n_rows = cells.shape[0]
    chosen = np.linspace(0, n_rows - 1, min(n_rows, at_most)).astype(np.int64)
    some = Cells(getattr(cells._source, "iloc", cells._source)[chosen], cells._columns, cells._name)
    _, numbers = next(number_blocks(some, len(chosen)))
    return Cells(numbers, cells._columns, cells._name)


def centres_for(model: Model, examples: Examples) -> Centres:
    """Return the centres over a model's visible bits, with columns matched by name and label.

    Each value that occurs in a column is matched as a cell of data would be. Its share of each
    group then goes to the bits that the value turns on.
    """
    codes, shares = _values_and_shares(examples)
    coding = model._visible_coding
    cells = matched(Cells(codes, examples.columns, "examples"), coding, model._columns)
    check_shape(cells, coding.n_units)
    bits = coding.to_inputs(cells._source, "examples", probabilities=True)
    if (places := model._columns.places_in(examples.columns, "examples")) is not None:
        shares = shares[..., places]
    means = sum(coding.spread(share) * on for share, on in zip(shares, bits, strict=True))
    return Centres.checked(np.minimum(means, 1), examples.centres.shares, examples.centres.n_sweeps)


def _values_and_shares(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return the (k, column) codes that occur, and the (k, group, column) share of each.

    A column that has fewer codes than another repeats its first, with a share of 0.
    """
    means = examples.centres.means
    if examples.n_states:
        of_columns = np.split(means, np.cumsum(examples.n_states)[:-1], axis=1)
    else:
        of_columns = list(np.stack([1 - means.T, means.T], axis=2))
    occurring = [np.flatnonzero(column.any(axis=0)) for column in of_columns]
    codes = np.tile([own[0] for own in occurring], (max(map(len, occurring)), 1))
    shares = np.zeros((len(codes), len(means), len(of_columns)))
    for place, (column, own) in enumerate(zip(of_columns, occurring, strict=True)):
        codes[: len(own), place] = own
        shares[: len(own), :, place] = column.T[own]
    return codes, shares
