"""A model's names travel with its trace and its store, and are no setting of the run."""

import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs._models import Columns
from fastgibbs._models.base import with_columns
from tests.run_helpers import small_rbm

OPTIONS = {"n_chains": 2, "burn_in": 3, "seed": 0}


def named(names):
    columns = names and Columns(tuple(names), (("no", "yes"),) * 3)
    return with_columns(small_rbm(3, 2), columns)


def sample(model, n_draws, **options):
    return [fg.sample(model, n_draws, **OPTIONS, **options)]


def sample_many(model, n_draws, **options):
    return fg.sample_many(model, n_draws, beta=[0.5, 1.0], **OPTIONS, **options)


@pytest.mark.parametrize("call", [sample, sample_many])
@pytest.mark.parametrize(
    ("first", "then", "kept"),
    [("abc", "abc", "abc"), ("abc", None, "abc"), (None, "abc", "abc"), ("abc", "xyz", "xyz")],
)
def test_a_resumed_store_has_the_latest_names(tmp_path, call, first, then, kept):
    call(named(first), 2, store=tmp_path)
    resumed = call(named(then), 5, store=tmp_path)
    loaded = fg.load(tmp_path)
    whole = call(named(kept), 5)
    for trace in resumed[-1], whole[-1], loaded[-1] if call is sample_many else loaded:
        assert trace.model.names == list(kept)
        assert trace.model.categories == [["no", "yes"]] * 3
        np.testing.assert_array_equal(trace.packed, whole[-1].packed)
