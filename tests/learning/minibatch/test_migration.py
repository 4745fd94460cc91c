"""Stores of earlier releases. tests/runs/test_fit_store_format.py resumes the oldest ones.

Release 0.2.0 made the stores of `FRAME_CALL`, `SEARCH_CALL` and `DBM_CALL`.
"""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fastgibbs as fg
from fastgibbs._learning.minibatch import learners
from fastgibbs._runs.storage.store import Store
from tests.learning.minibatch.test_fit import assert_same
from tests.runs.test_fit_store_format import BITS, COMMON, FITS, FIXTURES, checkpoint

FRAME = pd.DataFrame(
    {
        "colour": ["red", "blue", "green"] * 4,
        "smokes": pd.Categorical(["no", "no", "yes", "yes"] * 3, ["yes", "no", "unknown"]),
        "rooms": [1, 5, 2, 1, 5, 5] * 2,
    }
)
FRAME_CALL = {"data": FRAME, "n_hidden": 2, "epochs": 4, "validation": FRAME[:5], "l1_decay": 0.0}
SEARCH_CALL = {"data": BITS, "n_hidden": 3, "epochs": 4, "validation": BITS[:7]}
DBM_CALL = {"data": BITS, "n_hidden": [3, 2], "batch_size": 4}

pytestmark = pytest.mark.filterwarnings(
    "ignore:resuming .* under another version or CPU", "ignore:the fit learned nothing"
)


def copy_of(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / "copy")


def contents(store):
    return {path: path.read_bytes() for path in store.rglob("*.*") if path.is_file()}


def stop(_):
    return True


def as_of_the_first_release(path, dropped=()):
    """Take from a store of today all that the first release did not write."""
    header = json.loads((path / "zarr.json").read_text())
    for name in "scale_steps", "mode_jumps", "search", "n_states", "row_weights":
        del header["attributes"]["settings"][name]
    (path / "zarr.json").write_text(json.dumps(header))
    meta, arrays = checkpoint(path)
    del meta["earlier"], meta["flags"]
    dropped = "history.train", "earlier.", "scaling.", "crossing.", *dropped
    Store(path).write(meta, {key: x for key, x in arrays.items() if not key.startswith(dropped)})


def goes_on(store, call):
    """Finish an earlier release's fit, and check that it began at the stored parameters."""
    before = fg.load(store)
    seen = []
    with pytest.warns(RuntimeWarning, match="today's method") as caught:
        result = fg.fit(store=store, callback=seen.append, **call)
    assert caught.pop(RuntimeWarning).filename == __file__
    assert_same(seen[0].model, before)
    assert result.history["epoch"][-1] == call["epochs"]
    assert_same(fg.load(store), result.model)
    assert_same(fg.fit(store=store, **call).model, result.model)
    return result


def test_a_fit_on_a_data_frame_goes_on_and_gets_its_names(tmp_path):
    store = copy_of("fit-frame-1.zarr", tmp_path)
    assert fg.load(store).names is None
    result = goes_on(store, FRAME_CALL)
    for model in result.model, fg.load(store):
        assert model.names == ["colour", "smokes", "rooms"]
        assert model.categories == [["blue", "green", "red"], ["yes", "no", "unknown"], [1, 2, 5]]


def test_a_finished_search_gives_its_model_and_history_and_is_not_changed(tmp_path):
    store = copy_of("fit-search-1.zarr", tmp_path)
    before = contents(store)
    result = fg.fit(store=store, **SEARCH_CALL)
    assert_same(result.model, fg.load(store))
    arrays = checkpoint(store)[1]
    for name in "epoch", "weight_rms", "validation":
        np.testing.assert_array_equal(result.history[name], arrays[f"best_history.{name}"])
    assert result.converged == (result.problem is None)
    assert contents(store) == before


def test_a_deep_model_with_the_default_length_goes_on(tmp_path):
    store = copy_of("fit-dbm-default-1", tmp_path)
    pretrained = contents(store / "layer-1") | contents(store / "layer-2")
    with pytest.warns(RuntimeWarning, match="joint.*today's method"):
        result = fg.fit_dbm(store=store, callback=stop, **DBM_CALL)
    assert_same(result.model, fg.load(FIXTURES / "fit-dbm-default-1" / "joint"))
    assert contents(store / "layer-1") | contents(store / "layer-2") == pretrained


def test_a_search_that_began_without_pilots_goes_on_with_them(tmp_path):
    store = copy_of("fit-rbm-1.zarr", tmp_path)
    with pytest.warns(RuntimeWarning, match="today's method"):
        result = fg.fit(store=store, **COMMON | FITS["fit-rbm-1.zarr"][0])
    old = checkpoint(FIXTURES / "fit-rbm-1.zarr")[0]["scores"]
    new = checkpoint(store)[0]["scores"]
    assert new[0] == old[0]
    assert any(score[2:] == [True, True, True] for score in new)
    assert np.nanmax(result.history["validation"]) >= old[0][1]


def test_the_stored_length_takes_the_place_of_the_default(tmp_path, monkeypatch):
    call = {"data": BITS, "n_hidden": 2, "weight_decay": 0.01, "store": tmp_path}
    monkeypatch.setattr("fastgibbs._learning.minibatch.settings._n_updates", lambda _: 7)
    fg.fit(callback=stop, **call)
    monkeypatch.undo()
    as_of_the_first_release(tmp_path)
    with pytest.raises(ValueError, match=r"different run.*epochs"):
        fg.fit(epochs=8, **call)
    with pytest.warns(RuntimeWarning, match="today's method"):
        assert fg.fit(**call).history["epoch"][-1] == 7


@pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")
def test_a_penalty_that_was_not_cumulative_becomes_so(tmp_path):
    call = COMMON | FITS["fit-visible-1.zarr"][0]
    fg.fit(store=tmp_path, callback=stop, seed=0, **call)
    as_of_the_first_release(tmp_path, ["optimizer.shrunk", "optimizer.total_shrink"])
    goes_on(tmp_path, call)
    assert checkpoint(tmp_path)[1]["optimizer.total_shrink"] > 0


@pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")
def test_a_layered_model_that_began_on_a_general_graph_goes_on_in_layers(tmp_path, monkeypatch):
    first = fg.BoltzmannMachine.layered([np.zeros((5, 3)), np.zeros((3, 2))])
    call = COMMON | {"data": BITS, "model": first, "weight_decay": 0.01}
    monkeypatch.setattr(learners, "layers_of", lambda _: None)
    fg.fit(store=tmp_path, callback=stop, seed=0, **call)
    monkeypatch.undo()
    as_of_the_first_release(tmp_path)
    assert "optimizer.offset" in checkpoint(tmp_path)[1]
    seen = []
    before = fg.load(tmp_path)
    with pytest.warns(RuntimeWarning, match="today's method"):
        fg.fit(store=tmp_path, callback=seen.append, **call)
    np.testing.assert_allclose(seen[0].model.weights.data, before.weights.data, rtol=1e-6)
    assert len(seen) == 4
    assert "optimizer.even_mean" in checkpoint(tmp_path)[1]


@pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")
def test_a_layered_model_that_ended_on_a_general_graph_keeps_every_bit(tmp_path, monkeypatch):
    first = fg.BoltzmannMachine.layered([np.zeros((5, 3)), np.zeros((3, 2))])
    call = COMMON | {"data": BITS, "model": first, "weight_decay": 0.01, "store": tmp_path}
    monkeypatch.setattr(learners, "layers_of", lambda _: None)
    expected = fg.fit(seed=0, **call).model
    monkeypatch.undo()
    as_of_the_first_release(tmp_path)
    assert_same(fg.fit(**call).model, expected)


def test_a_damaged_checkpoint_is_refused_and_left_alone(tmp_path):
    store = copy_of("fit-frame-1.zarr", tmp_path)
    meta, arrays = checkpoint(store)
    del arrays["history.weight_rms"]
    Store(store).write(meta, arrays)
    before = contents(store)
    with pytest.raises(ValueError, match="damaged"):
        fg.fit(store=store, **FRAME_CALL)
    assert contents(store) == before
