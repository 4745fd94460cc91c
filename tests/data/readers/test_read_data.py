import gzip
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fastgibbs as fg
from tests.data.readers.files import written

TABLE = [[0, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, 0]]
CLEAN = "0,1,1\n1,0,1\n0,0,0\n1,1,0\n"
COMPLETE = {"missing": []}
GREY = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) * 11


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n") + ",,\n\n,,\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("0", "FALSE").replace("1", "True"),
        CLEAN.replace("0", "no").replace("1", '"yes"'),
        CLEAN.replace(",", ";").replace("1", "1,00"),
        CLEAN.replace(",", ";").replace("1", "1.000"),
        "\ufeff" + CLEAN,
        "a,b,c\n" + CLEAN,
        '"a; first","b\nsecond",c\n' + CLEAN,
        "0,1,2\n" + CLEAN,
        "1,2,3\n" + CLEAN,
        "sep=,\nSurvey of 2024,,\n,,\na,b,c\n" + CLEAN,
        "# a comment, with 3 in it\n" + CLEAN + "% another\n",
        ",a,b,c\n" + "".join(f",{line}\n" for line in CLEAN.split()),
        "Größe,b,c\n".encode("cp1252") + CLEAN.encode(),
        gzip.compress(CLEAN.encode(), mtime=0),
        written(np.savetxt, TABLE, header="a b c"),
        written(np.save, np.array(TABLE, dtype=bool)),
        written(np.save, np.asfortranarray(TABLE, dtype=">f4")),
        written(np.savez, TABLE),
        written(np.savez_compressed, x=TABLE),
    ],
    ids=lambda content: repr(content[:14]),
)
def test_ordinary_variants_read_like_the_clean_table(read, content):
    data = read(content)
    assert data.dtype == np.int8
    assert data.tolist() == TABLE


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("-1,+1\n1,\N{MINUS SIGN}1\n", {}, [[-1, 1], [1, -1]]),
        ("0,25;1\n0,5;0\n", {}, [[0.25, 1], [0.5, 0]]),
        ("x\n1\n0\n", {}, [[1], [0]]),
        ("0,1\n1,1\n", {}, [[0, 1], [1, 1]]),
        ("0,1\n1,1\n", {"header": True}, [[1, 1]]),
        ("# a,b\n0,1\n1,1\n", {"header": True}, [[0, 1], [1, 1]]),
        ("Wave 2, 2024\n0,1\n", {"skip_lines": 1}, [[0, 1]]),
        ("0,1,2\n", {"header": False, "threshold": 1}, [[0, 0, 1]]),
        ("0,127,128\n", {"threshold": 127}, [[0, 0, 1]]),
        ("0,8,16\n", {"scale": 16}, [[0, 0.5, 1]]),
        ("name,a,b\nAda,0,1\n,1,1\n", {"header": True, "drop_columns": ["name"]}, [[0, 1], [1, 1]]),
        ("name,a,b\nAda,0,1\n", {"drop_columns": ["name", -1]}, [[0]]),
        ("Ada,0,1\nBo,1,1\n", {"drop_columns": [0]}, [[0, 1], [1, 1]]),
        (",0,1\n0,1,1\n1,0,1\n", {"drop_columns": [0]}, [[1, 1], [0, 1]]),
        ("1,9\n2,0\n3,9\n", {"threshold": 1, "drop_columns": []}, [[0, 1], [1, 0], [1, 1]]),
        ("label,a\n1,0\n0,0\n", {}, [[1, 0], [0, 0]]),
    ],
)
def test_values_and_options(read, content, options, expected):
    assert read(content, **options).tolist() == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\n\n", {}, "no rows"),
        ("a,b\n", {}, "no rows of numbers"),
        ("a,b\n0,1\n1,\n", COMPLETE, r"line 3, column 2 \('b'\) has no value; fill"),
        ("0,,1\n1,1,1\n", COMPLETE, "line 1, column 2 has no value"),
        ("0,1,\n1,1,1\n", COMPLETE, "line 1, column 3 has no value"),
        ("\t1\t1\n0\t1\t1\n", COMPLETE, "line 1, column 1 has no value"),
        ("NA,NA\n0,1\n", COMPLETE, "line 1, column 1 has no value"),
        ("a,b\nNA,NA\n0,1\n", COMPLETE, "line 2, column 1 .* has no value"),
        ("a,b\nT,F\n0,1\n", {}, "line 2"),
        ("0,1\n#N/A,1\n", COMPLETE, "line 2, column 1 has no value"),
        ("0,1\n#DIV/0!,1\n", {}, "line 2, column 1 is '#DIV/0!'"),
        ("0,1,1\n\n0,1\n", {}, "line 3 has 2 cells, but line 1 has 3"),
        ("0,1\n0,1,1\n", {}, "line 2 has 3 cells, but line 1 has 2"),
        ("a,b\n0,1,1\n", {}, "line 1 has 2 names, but line 2 has 3"),
        ("0,l,1\n0,1,1\n", {}, "line 1, column 2 is 'l'.*header=True"),
        ("0,1\n1,inf\n", {"threshold": 0}, "line 2, column 2 is 'inf'"),
        ("1,234;0\n", {"threshold": 9}, "is '1,234', not a plain number"),
        ("5;0\n0;1.200\n", {"threshold": 9}, "line 2 has 1.200, where the point may mark"),
        (",a\n0,1\n1,1\n", {}, r"index.*drop_columns=\[0\]"),
        (",0,1\n0,1,1\n1,0,1\n", {}, r"index.*drop_columns=\[0\]"),
        ("5,0\n6,9\n7,9\n", {"scale": 9}, r"line 1, column 1 .*index.*drop_columns=\[0\]"),
        ("a,label\n255,7\n0,2\n", {"scale": 255}, r"labels.*drop_columns=\[1\]"),
        ("0,1\n0,255\n", {}, "line 2, column 2 is 255.*scale=255 or threshold"),
        ("0,300\n", {"scale": 255}, "is 300: scale=255 needs 0 to 255"),
        ("0,1,2\n9,9,9\n", {"scale": 9}, "header=True or header=False"),
        ("1,-1\n0,1\n", {}, "line 1, column 2 is -1, but line 2, column 1 is 0"),
        ("0001\n0000\n", {}, "strings of bits"),
        (CLEAN, {"drop_columns": ["d"]}, "no such column"),
        (CLEAN, {"drop_columns": [0, 1, 2]}, "no column"),
        (CLEAN, {"key": "x"}, "not a .npz"),
        (CLEAN, {"scale": 1, "threshold": 0}, "not both"),
        (CLEAN, {"scale": 0}, "positive"),
        (CLEAN.encode("utf-16"), {}, "save it as UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-6], {}, "cut short"),
        (written(np.save, GREY), {}, r"the value at \[0, 1\] is 11"),
        (written(np.save, GREY)[:-1], {}, "cut short"),
        (written(np.save, GREY) * 2, {}, "more data follows"),
        (written(np.save, [[np.nan]]), COMPLETE, r"\[0, 0\] has no value"),
        (written(np.save, [0, 1]), {}, "needs rows and columns"),
        (written(np.save, np.array([[None]])), {}, "object values"),
        (written(np.savez, x=TABLE, y=TABLE), {}, r"\['x', 'y'\]"),
        (written(np.savez, x=TABLE), {"key": "y"}, r"\['x'\]"),
        (written(scipy.sparse.save_npz, scipy.sparse.csr_array(TABLE)), {}, "load_npz"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_cannot_be_read_names_the_place_and_the_fix(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_a_workbook_is_named(read):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(ValueError, match="save the table as CSV"):
        read(stream.getvalue())


@pytest.mark.parametrize("squeeze", [bytes, gzip.compress])
def test_idx_images_become_rows(read, squeeze):
    rows = GREY.reshape(2, 12)
    np.testing.assert_allclose(read(squeeze(idx(GREY)), scale=255), rows / 255, rtol=1e-7)
    np.testing.assert_array_equal(read(squeeze(idx(GREY)), threshold=127), rows > 127)


@pytest.mark.parametrize(
    "content",
    [
        struct.pack(">HBB3I", 0, 8, 3, 2**31, 28, 28) + bytes(100),
        written(np.save, GREY).replace(b"(2, 3, 4), }" + b" " * 9, b"(2000000000, 3, 4), }"),
    ],
    ids=["idx", "npy"],
)
def test_a_false_size_takes_no_memory(read, content):
    read(CLEAN)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="claims"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_faults_and_probabilities_are_seen_past_the_first_block(read):
    rows = ("1," * 999 + "1\n") * 300
    data = read(rows + "1," * 999 + "0.5\n")
    assert (data.dtype, data.shape, data.sum()) == (np.float32, (301, 1000), 300_999.5)
    with pytest.raises(ValueError, match="line 1, column 1 is -1, but line 301, column 1000 is 0"):
        read("-" + rows + "1," * 999 + "0\n")


tables = arrays(
    np.int8, st.tuples(st.integers(2, 6), st.integers(2, 6)), elements=st.integers(0, 1)
)


@given(
    table=tables,
    delimiter=st.sampled_from([",", ";", "\t", " ", ", "]),
    spelling=st.sampled_from([("0", "1"), ("FALSE", "TRUE"), ("0.0", "1.0e0"), ('"0"', '"1"')]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    mark=st.sampled_from(["", "\ufeff"]),
    named=st.booleans(),
)
def test_any_mix_of_habits_reads_back(read, table, delimiter, spelling, newline, mark, named):
    rows = [[f"x{i}" for i in range(table.shape[1])]] * named
    rows += [[spelling[bit] for bit in row] for row in table]
    assert np.array_equal(read(mark + newline.join(map(delimiter.join, rows))), table)


@given(table=tables, fault=st.sampled_from(["", "x", "2", "NA", "1,1", None]), data=st.data())
def test_one_wrong_cell_is_never_read_in_silence(read, table, fault, data):
    rows = table.astype(str).tolist()
    row = data.draw(st.sampled_from(rows))
    column = data.draw(st.integers(0, len(row) - 1))
    row[column : column + 1] = [] if fault is None else [fault]
    if rows[0] in (["0", "1", "2"], ["1", "2"]):
        return  # That is a header.
    with pytest.raises(ValueError, match=r"line \d"):
        read("\n".join(map(",".join, rows)), **COMPLETE)


def test_real_files(data_dir):
    path = data_dir / "density" / "nltcs.test.data"
    np.testing.assert_array_equal(fg.read_data(path), np.loadtxt(path, delimiter=","))
    path = data_dir / "mnist" / "mnist.npz"
    with np.load(path) as mnist:
        expected = mnist["x_test"] > 127
    np.testing.assert_array_equal(fg.read_data(path, key="x_test", threshold=127), expected)
