"""The rows of a fit, from whichever form the user has them in."""

from typing import Any

import numpy as np

from fastgibbs._learning.minibatch.learners import Dataset
from fastgibbs._models import Columns, Model, check_model
from fastgibbs._models.categories import (
    CodedTable,
    encode_categories,
    has_categories,
    warn_if_one_hot,
)
from fastgibbs._models.data import as_table, first_rows
from fastgibbs._models.units import Categories, check_n_states


def read_rows(
    data: Any, validation: Any, model: Model | None, n_states: Any
) -> tuple[Dataset, Dataset | None]:
    """Check the training rows and any held-out ones, for `model` or else for a new RBM."""
    own = None if model is None else check_model(model)._coding.n_states
    if own is not None and n_states is not None and not _fits(n_states, own):
        raise ValueError(f"n_states does not fit {model}; leave it out when you pass model")
    table = encode_categories(data) if has_categories(data) else None
    if table is not None:
        if model is not None and not np.array_equal(model._coding.n_states, table.n_states):
            raise ValueError(
                f"the columns of data have {table.n_states.tolist()} categories, which does not "
                f"fit {model}; pass codes, or a data frame whose Categorical columns list them all"
            )
        if n_states is not None and not _fits(n_states, table.n_states):
            raise ValueError(
                f"the columns of data have {table.n_states.tolist()} categories; leave n_states out"
            )
        data, n_states = table.codes, table.n_states
        validation = None if validation is None else _coded_like(table, validation)
    if model is not None:
        rows = Dataset.of(model, data, "data")
    else:
        data = as_table(data, "data")
        coding = None
        if n_states is not None and len(data.shape) == 2 and data.shape[1]:  # or else refused below
            coding = Categories(check_n_states(n_states, data.shape[1]))
        rows = Dataset(data, "data", 0, None, coding)
        if table is None:
            warn_if_one_hot(first_rows(data), stacklevel=3)
    rows.columns = Columns(None, tuple(map(tuple, table.labels))) if table else Columns()
    return rows, None if validation is None else rows.alike(validation, "validation")


def _fits(n_states: Any, own: np.ndarray) -> bool:
    return bool(own.size) and np.array_equal(check_n_states(n_states, len(own)), own)


def _coded_like(table: CodedTable, validation: Any) -> np.ndarray:
    names = [str(name) for name in getattr(validation, "columns", ())]
    if names and table.names and names != table.names:
        raise ValueError(f"validation must have the columns of data, in the order {table.names}")
    return encode_categories(validation, table.labels, "validation").codes
