"""ARFF, LIBSVM, MatrixMarket, MATLAB and the versions of .npy, as their own writers save them."""

import csv
import functools
import gzip
import struct
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
import scipy.io
from numpy.lib.format import write_array
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from tests.data.readers.files import written

TABLE = np.array([[0, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, 0]])
SYMMETRIC = np.array([[0, 1, 1], [1, 1, 0], [1, 0, 0]])
ARFF = "@relation r\n@attribute a numeric\n@attribute b {0,1}\n@attribute c {n,y}\n@data\n"
COORDINATE = "%%MatrixMarket matrix coordinate real general\n"


def matlab(*, do_compression=False, **variables):
    return written(scipy.io.savemat, variables, do_compression=do_compression)


def libsvm(labels, **options):
    return written(functools.partial(dump_svmlight_file, TABLE, labels), **options)


def with_number(content, offset, number):
    return content[:offset] + struct.pack("<I", number) + content[offset + 4 :]


def compressed(content):
    packed = zlib.compress(content[128:])
    return content[:128] + struct.pack("<II", 15, len(packed)) + packed


# After the header, tag and flags: the shape at 160, the name at 168, the first array's tag at 176.
DENSE, SPARSE = matlab(x=np.eye(2)), matlab(x=sparse.csc_array(np.eye(2)))
FILES = {
    "arff": ARFF + "0,1,y\n1,0,y\n0,0,n\n1,1,n\n",
    "arff by hand": "% A note\n"
    * 40
    + "@RELATION 'r s'\n\n  @ATTRIBUTE 'a' REAL % it's a\n@attribute \"b c\"\tinteger\n"
    "@attribute größe { 'n', 'y'}\n@DATA\n0, 1, 'y'\n% 5\n1,0,\"y\" % ok\n\n0\t0\tn\n1,1,n",
    "sparse arff": ARFF + "{1 1,2 y}\n{0 1, 2 'y'}\n{}\n{ 0 1 , 1 1 }\n",
    "libsvm": libsvm([3, -1, 0.5, 1], zero_based=False),
    "libsvm from 0": libsvm([0, 1, 0, 1], comment="A note: 1", query_id=[1, 1, 2, 2]),
    "libsvm with several labels": libsvm(np.eye(4)[[0, 0, 1, 2]] + np.eye(4)[3], multilabel=True),
    "array": written(scipy.io.mmwrite, TABLE),
    "coordinate": written(scipy.io.mmwrite, sparse.coo_array(TABLE * 1.0), comment="a, b"),
    "pattern": written(scipy.io.mmwrite, sparse.coo_array(TABLE), field="pattern"),
    "coordinate by hand": COORDINATE.upper()
    + "%\n\n 4\t3  6\n1 2 +1\n1 3 1.\n2 1 1E+0\n% 1\n2 3 1\n4 1 1\n4 2 1",
    "matlab": matlab(x=TABLE * 1.0, note="text", more={"y": TABLE}, z=1j),
    "matlab compressed": matlab(a_long_name=TABLE > 0, note="text" * 999, do_compression=True),
    "matlab sparse": matlab(x=sparse.csc_array(TABLE * 1.0)),
    "matlab sparse logical": matlab(x=sparse.csc_array(TABLE > 0), do_compression=True),
    "npy 2": written(write_array, TABLE, version=(2, 0)),
    "npy 3": written(write_array, TABLE, version=(3, 0)),
    "text about matlab": "MATLAB results\n0,1,1\n1,0,1\n0,0,0\n1,1,0\n",
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_reads_as_the_table(read, name):
    content = FILES[name].encode() if isinstance(FILES[name], str) else FILES[name]
    data = read(content)
    assert (data.dtype, data.tolist()) == (np.int8, TABLE.tolist())
    np.testing.assert_array_equal(read(content, threshold=0, drop_columns=[1]), TABLE[:, [0, 2]])
    np.testing.assert_array_equal(read(gzip.compress(content), scale=2), TABLE / 2)
    if not name.startswith(("matlab", "npy")):
        assert read(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")).tolist() == TABLE.tolist()


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_matrix_market_fills_in_the_other_triangle(read, form):
    content = written(scipy.io.mmwrite, form(SYMMETRIC), symmetry="symmetric")
    np.testing.assert_array_equal(read(content), SYMMETRIC)
    skew = np.tril(SYMMETRIC, -1) - np.triu(SYMMETRIC, 1)
    content = written(scipy.io.mmwrite, form(skew), symmetry="skew-symmetric")
    np.testing.assert_array_equal(read(content, threshold=-1), skew > -1)


def test_matlab_keys_and_images(read):
    images = np.random.default_rng(0).integers(0, 2, (5, 3, 3))
    content = matlab(x=TABLE, images=images)
    np.testing.assert_array_equal(read(content, key="x"), TABLE)
    np.testing.assert_array_equal(read(content, key="images"), images.reshape(5, 9))


def test_a_big_endian_matlab_file(read):
    parts = struct.pack(">8I", 6, 8, 6, 0, 5, 8, 1, 2) + b"\0\1\0\1x\0\0\0" + b"\0\2\0\2\1\0\0\0"
    header = b"MATLAB 5.0".ljust(124) + b"\1\0MI"
    assert read(header + struct.pack(">II", 14, len(parts)) + parts).tolist() == [[1, 0]]


def test_a_real_matlab_file(read, data_dir):
    path = data_dir / "mnist" / "mnistvh_CD25.mat"
    expected = scipy.io.loadmat(path)["vishid"] > 0
    np.testing.assert_array_equal(read(path.read_bytes(), key="vishid", threshold=0), expected)


def test_arff_has_names_missing_values_and_text_to_drop(read_named):
    limit = csv.field_size_limit()
    data, names = read_named(
        "@relation r\n@attribute note string\n@attribute day date 'yyyy-MM-dd'\n"
        "@attribute 'a b' {1,0}\n@attribute c {f,t}\n@attribute class {cat,dog}\n@data\n"
        "'it\\'s 5%, or so',2020-01-02,?,t,cat\n{3 ?, 4 dog}\n",
        drop_columns=["note", 1, "class"],
    )
    np.testing.assert_array_equal(data, [[np.nan, 1], [1, np.nan]])
    assert names == ["a b", "c"]
    assert csv.field_size_limit() == limit
    with pytest.raises(ValueError, match=r"line 7, column 2 \('b'\) has no value"):
        read_named(ARFF + "0,1,y\n1,?,n\n", missing=[])


def test_a_record_array_has_names(read, read_named):
    records = np.array([(7, 1, np.nan), (4, 0, 1)], [("id", ">i4"), ("\u03b1", "?"), ("b", "f4")])
    content = written(write_array, records, version=(3, 0))
    data, names = read_named(content, drop_columns=["id"])
    np.testing.assert_array_equal(data, [[1, np.nan], [0, 1]])
    assert names == ["\u03b1", "b"]
    with pytest.raises(ValueError, match=r"'id'.*drop_columns=\[0\]"):
        read(content, threshold=0)


def test_libsvm_says_what_to_install(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    with pytest.raises(ModuleNotFoundError, match="pip install scikit-learn"):
        read(FILES["libsvm"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF, "no rows"),
        (ARFF + "0,1,y,1\n", "line 6 has 4 values for 3 attributes"),
        (ARFF + "0,1,y\n0,1\n", "line 7 has 2 values for 3 attributes"),
        (ARFF + "{3 1}\n", "line 6 .*from 0 to 2"),
        (ARFF + "{0 1, 0 1}\n", "line 6"),
        (ARFF + "{0 1}, {5}\n", "no row weight"),
        (ARFF.replace("n,y", "cat,dog") + "0,1,dog\n", r"'dog'.*drop_columns=\[2\]"),
        (ARFF.replace(" a ", " id ") + "5,1,y\n", r"index.*drop_columns=\[0\]"),
        (ARFF.replace("numeric", "colour") + "0,1,y\n", "attributes cannot be read.*colour"),
        ("1 1:1 2:1\n1 3:1 2:1\n", "line 2 .*rising index"),
        ("1 1:1\n1 2:1\n1 3:0,5\n", "line 3"),
        ("1 1:1\n1 99999999999:1\n", "line 2"),
        (COORDINATE + "2 2 2\n1 1 1\n", "claims 2 entries, and the file holds 1"),
        (COORDINATE + "2 2 1\n1 1 0,5\n", "line 3 is '1 1 0,5'"),
        (COORDINATE + "2 2 1\n0 1 1\n", "line 3 .*number the rows from 1"),
        (COORDINATE + "2 2\n1 1 1\n", "line 2 .*rows, columns and entries"),
        (COORDINATE.replace("real", "complex") + "1 1 1\n1 1 1 1\n", "of real values"),
        (COORDINATE.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n", "listed twice"),
        (
            "%%MatrixMarket matrix array real symmetric\n1 3\n1\n1\n1\n",
            "symmetric matrix of 1 by 3",
        ),
        (matlab(x=TABLE, y=TABLE), r"\['x', 'y'\], as in key='x'"),
        (matlab(x="text"), "no matrix of real numbers"),
        (matlab(x=np.ones((3, 3, 5))), "first axis or the last"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", "version 4 or 7.3.*-v7"),
        (written(scipy.io.savemat, {"x": TABLE}, format="4"), "version 4"),
        (DENSE[:-9], "cut short"),
        (with_number(DENSE, 176, 0), "damaged"),
        (compressed(with_number(DENSE, 176, 999)), "damaged"),
        (with_number(SPARSE, 184, 10**9), "damaged"),
        (with_number(SPARSE, 204, 10**9), "damaged"),
        (written(np.save, np.zeros(1, [("a", object)])), "not plain numbers"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        COORDINATE + "2 2 2000000000\n1 1 1\n",
        COORDINATE + "90000 90000 1\n1 1 1\n",
        COORDINATE + "90000000 1 1\n1 1 1\n",
        "%%MatrixMarket matrix array real general\n90000 90000\n1\n",
        "1 1:1\n1 2000000000:1\n",
        with_number(DENSE, 160, 2 * 10**9),
        with_number(DENSE, 180, 2 * 10**9),
        compressed(with_number(DENSE, 180, 2 * 10**9)),
        compressed(with_number(DENSE, 156, 2 * 10**9)),
        with_number(SPARSE, 160, 2 * 10**9),
        with_number(SPARSE, 164, 2 * 10**9),
        with_number(FILES["npy 3"], 8, 2 * 10**9),
    ],
    ids=lambda content: repr(content[:6]),
)
def test_a_false_size_takes_no_memory(read, content):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"claims|damaged"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()
