import errno
import io
import json
import os
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
import scipy.sparse

import fastgibbs as fg
from fastgibbs._models import parameters


def rbm(n_visible=5, n_hidden=3):
    normal = np.random.default_rng(0).normal
    return fg.RBM(normal(size=(n_visible, n_hidden)), normal(size=n_visible), normal(size=n_hidden))


def models():
    ring = fg.Ising.lattice((5,), coupling=-0.7, field=0.1)
    dense = ring.couplings.toarray()
    with_zeros = scipy.sparse.csr_array(([0.0, 0.0], ([0, 1], [1, 0])), shape=(3, 3))
    return [
        rbm(),
        ring,
        fg.Ising(dense, offset=1 / 3),
        fg.Ising(with_zeros),
        fg.Ising(scipy.sparse.csr_array((2, 2))),
        fg.BoltzmannMachine(dense, np.arange(5), n_hidden=2, offset=-1e-300),
        fg.BoltzmannMachine(ring.couplings),
    ]


def assert_same_model(actual, expected):
    assert type(actual) is type(expected)
    for name, value in parameters(expected).items():
        other = getattr(actual, name)
        assert scipy.sparse.issparse(other) == scipy.sparse.issparse(value)
        if scipy.sparse.issparse(value):
            assert other.nnz == value.nnz
            other, value = other.toarray(), value.toarray()
        np.testing.assert_array_equal(other, value)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


def rewrite(path, edit, compression=zipfile.ZIP_STORED):
    """Change a saved file as another program might, with valid checksums."""
    with np.load(path) as file:
        members = dict(file)
    description = json.loads(members.pop("fastgibbs.json"))
    edit(description, members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("fastgibbs.json", json.dumps(description))
        for name, array in members.items():
            archive.writestr(f"{name}.npy", array if isinstance(array, bytes) else npy(array))


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize("model", models(), ids=repr)
def test_models_come_back_exactly_from_exactly_that_path(model, path):
    fg.save(model, path)
    assert os.listdir(path.parent) == ["saved"]
    assert_same_model(fg.load(path), model)
    assert_same_model(fg.read_model(str(path)), model)


def test_a_stack_of_more_than_ten_layers_comes_back_in_order(path):
    stack = fg.DBN([rbm(n + 1, n) for n in range(12, 0, -1)])
    fg.save(stack, path)
    for actual, expected in zip(fg.load(path).rbms, stack.rbms, strict=True):
        assert_same_model(actual, expected)


@pytest.mark.parametrize(
    ("model", "sampler"),
    [
        (rbm(), None),
        (rbm(), fg.Tempering([0.3, 1.0])),
        (models()[1], fg.RandomScan([0.1, 0.2, 0.3, 0.2, 0.2])),
        (models()[5], None),
    ],
    ids=["block", "tempering", "random scan", "systematic scan"],
)
def test_loaded_chains_go_on_with_the_same_bits(model, sampler, path):
    clamp = np.arange(model.n_units) == 1
    init = np.ones(model.n_units)
    chains = fg.Chains(model, 70, sampler=sampler, beta=0.7, init=init, clamp=clamp)
    chains.advance(3)
    fg.save(chains, path)
    loaded = fg.load(path, threads=1)
    chains.advance(4)
    loaded.advance(4)
    assert loaded.sweeps_done == 7
    np.testing.assert_array_equal(loaded.states, chains.states)
    assert_same_model(fg.read_model(path), model)


def test_numpy_alone_reads_the_documented_layout(path):
    fg.save(rbm(), path)
    with np.load(path) as file:
        assert set(file) == {"fastgibbs.json", "weights", "visible_bias", "hidden_bias"}
        np.testing.assert_array_equal(file["weights"], rbm().weights)
        description = json.loads(file["fastgibbs.json"])
    assert (description["version"], description["content"]["class"]) == (1, "RBM")


def test_a_failed_save_keeps_the_old_file_and_leaves_nothing_else(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    fg.save(rbm(), path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*saved"):
        fg.save(rbm(2, 2), path)
    assert os.listdir(path.parent) == ["saved"]
    assert_same_model(fg.load(path), rbm())


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_again_keeps_links_and_permissions(path):
    fg.save(rbm(), path)
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    fg.save(rbm(2, 2), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert fg.load(path).n_units == 4


def test_wrong_arguments(path):
    with pytest.raises(TypeError, match=r"save\(model, path\)"):
        fg.save(path, rbm())
    with pytest.raises(ValueError, match="folder"):
        fg.save(rbm(), path.parent)
    with pytest.raises(FileNotFoundError, match="saved/model"):
        fg.save(rbm(), path / "model")
    with pytest.raises(FileNotFoundError):
        fg.load(path)


def test_no_cut_or_changed_byte_gives_another_model(path):
    model = rbm(2, 1)
    fg.save(model, path)
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cut short|empty"):
            fg.load(path)
    for index in range(len(whole)):
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 0x41]) + whole[index + 1 :])
        try:
            loaded = fg.load(path)
        except ValueError:
            continue
        assert_same_model(loaded, model)  # The byte was in a field that means nothing to us.


def test_foreign_files(path):
    stream = io.BytesIO()
    np.savez(stream, weights=np.eye(2))
    for content in (pickle.dumps(rbm()), b"3 0\n", npy(np.eye(2)), stream.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"not a file that fastgibbs\.save wrote"):
            fg.load(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda meta, _: meta.update(version=2), "version 2.*upgrade"),
        (lambda meta, _: meta.update(content=[]), "does not follow the format"),
        (lambda meta, _: meta["content"]["model"].update({"class": "Clock"}), "Clock"),
        (lambda meta, _: meta["content"].pop("seed"), "'seed' is missing"),
        (lambda meta, _: meta["content"].update(beta="hot"), "beta"),
        (lambda meta, _: meta["content"].update(steps_done=-1), "steps_done"),
        (lambda meta, _: meta["content"].update(sampler=3), "cannot be rebuilt"),
        (lambda meta, _: meta["content"].update(total=10**12), "claims 1,000,000,000,000 chains"),
        (lambda _, arrays: arrays.pop("chains.packed"), "not those that"),
        (lambda _, arrays: arrays.update({"chains.packed": np.zeros((4, 9), "u1")}), "rebuilt"),
        (lambda _, arrays: arrays.update({"model.field": np.zeros(4)}), "field"),
        (lambda _, arrays: arrays.update({"model.field": np.array([print] * 5)}), "object"),
        (lambda _, arrays: arrays["model.field"].fill(np.nan), "field"),
        (lambda _, arrays: arrays["model.couplings.indices"].fill(2**30), "indices"),
        (lambda _, arrays: arrays["model.couplings.indptr"][1:2].fill(2**30), "indices"),
    ],
)
def test_inconsistent_files(path, edit, message):
    fg.save(fg.Chains(models()[1], 4, seed=0), path)
    rewrite(path, edit)
    with pytest.raises(ValueError, match=message):
        fg.load(path)


def test_false_sizes_are_refused_before_memory_is_taken(path):
    fg.save(rbm(), path)
    rewrite(path, lambda *_: None, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        fg.load(path)
    huge = npy(np.zeros((5, 3))).replace(b"(5, 3), }" + b" " * 9, b"(5000000000, 3), }")
    rewrite(path, lambda _, arrays: arrays.update(weights=huge))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"claims an array of shape \(5000000000, 3\)"):
            fg.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_a_tilde_is_the_home_folder_for_files_as_for_stores(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))  # which Windows reads instead
    assert os.path.expanduser("~") == str(tmp_path)
    model = fg.RBM([[1.0, 2.0]])
    fg.save(model, "~/m.fg")
    fg.sample(model, 3, store="~/run.zarr")
    assert (tmp_path / "m.fg").is_file()
    assert fg.load("~/m.fg").n_hidden == fg.read_model("~/m.fg").n_hidden == 2
    assert fg.load("~/run.zarr").n_draws == 3
