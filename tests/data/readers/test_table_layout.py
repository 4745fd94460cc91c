"""Which rows and columns of a table are data. A slash separates the lines of a file."""

import numpy as np
import pytest

NAN = np.nan
BITS = [[1, 0], [0, 1]]
ONE_ZERO = {"threshold": 0}
FIRST = {"drop_columns": [0]}


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def csv(names, *columns):
    rows = [names] * bool(names) + np.column_stack(columns).astype(str).tolist()
    return "".join(",".join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("text", "options", "names"),
    [
        # Rows that start with a comment's mark, and comments that look like rows
        ("tag,a,b / #ml,1,0 / plain,0,1", {"drop_columns": ["tag"]}, "ab"),
        ("tag,a,b / plain,1,0 / %ile,0,1", FIRST, "ab"),
        ("colour;a;b / #ff0000;1;0 / #000111;0;1", FIRST, "ab"),
        ("id,a,b / #1,1,0 / #2,0,1", FIRST, "ab"),
        ("tag,note,a,b / #ml,hi,1,0 / plain,,0,1", {"drop_columns": [0, 1]}, "ab"),
        ("id,a,b / 7,1,0 / #x,0,1", FIRST, "ab"),
        ("#ml 1 0 / # a note / #ai 0 1", FIRST, None),
        ('tag,a,b / #ml,1,0 / # "open, and, 3 / # note,, / plain,0,1', FIRST, "ab"),
        ('note,a,b / "two / # lines",1,0 / x,0,1', FIRST, "ab"),
        ("a,b / 1,0 / #1,1 / # 1,1 / 0,1", {}, "ab"),
        ("id,a,b / 1,1,0 / #2,1,1 / 3,0,1", FIRST, "ab"),
        ("# made today / # a b / 1 0 / 0 1", {}, "ab"),
        ("#id,a,b / 4,1,0 / 9,0,1", {"drop_columns": ["id"]}, "ab"),
        ("#id,a,b / 4,1,0 / 9,0,1", {"drop_columns": ["#id"], "header": True}, "ab"),
        ("# a b / 1,0 / 0,1", {"header": True}, "ab"),
        # Names that are numbers
        ("userId,10,20 / 5,1,0 / 9,0,1", FIRST | ONE_ZERO, ["10", "20"]),
        ("userId,0,1 / 5,1,0 / 9,0,1", FIRST | ONE_ZERO, "01"),
        ("who,10,20 / ann,1,0 / bo,0,1", {"drop_columns": ["who"]}, ["10", "20"]),
        ("10,20,id / 1,0,5 / 0,1,9", {"drop_columns": [-1]} | ONE_ZERO, ["10", "20"]),
        ("Ratings,of May / id,7,8 / 5,1,0 / 9,0,1", FIRST | ONE_ZERO, "78"),
        ("Ratings / 10,20 / 1,0 / 0,1", {"header": True} | ONE_ZERO, ["10", "20"]),
        ("# note / 10,20 / 1,0 / 0,1", {"header": True} | ONE_ZERO, ["10", "20"]),
        ("1,0, 12:30 / 0,1, 12:45", {"drop_columns": [2]}, None),
        ("target,1,0 / lure,0,1", FIRST, None),
        # Names that are also values
        ("no,yes / 1,0 / 0,1", {}, ["no", "yes"]),
        ("TRUE,FALSE / 1,0 / 0,1", {}, ["TRUE", "FALSE"]),
        ("age,no / 1,0 / 0,1", {}, ["age", "no"]),
        ("x,y / 1,0 / 0,1", {}, "xy"),
        ("x,y / yes,no / no,yes", {}, "xy"),
        ("who,t,f / ann,1,0 / bo,0,1", FIRST, "tf"),
        ("y,N / n,Y", {}, None),
        ("ann,T,F / bo,F,T", FIRST, None),
        ("yes,0 / no,1", {}, None),
        # R's write.table
        ('"a" "b" / "1" 1 0 / "2" 0 1', {}, "ab"),
        ('"a" "b" / "1" 5 0 / "2" 0 5', ONE_ZERO, "ab"),
        ('"a" "b" / "Doe, J" TRUE FALSE / "Roe, R" FALSE TRUE', {}, "ab"),
        ("a\tb / ann\tT\tF / bo\tF\tT", {}, "ab"),
        ('"a" "b" / "5" 9 0 / "2" 0 9', ONE_ZERO, "ab"),
        ('"7" "9" / "x" 1 0 / "z" 0 1', {"header": True}, "79"),
        ("a b / 17 1 0 / 3 0 1", {}, "ab"),
        ("a b / 17 20 0 / 3 0 20", FIRST | ONE_ZERO, "ab"),
        ("a b c / ann 1 0 1 / bo 0 1 1", {"drop_columns": ["c"]}, "ab"),
        # Empty rows that are no data
        (", / Title, / , / a,b / 1,0 /  / 0,1 / , / ,", {}, "ab"),
        ("Votes, by day, May / id,a,b / 4,1,0 / 9,0,1", {"drop_columns": ["id"]}, "ab"),
        ("Title, / , / 1,0 / 0,1", {}, None),
        ("a\tb / 1\t0 / 0\t1 / \t", {}, "ab"),
        ("a,b / 1,0 / \t / 0,1", {}, "ab"),
    ],
)
def test_the_data_and_the_names_are_found(read, read_named, text, options, names):
    data, found = read_named(lines(text), **options)
    assert (data.dtype, data.tolist(), found) == (np.int8, BITS, names and list(names))
    assert read(lines(text), **options).tolist() == BITS


@pytest.mark.parametrize(
    ("text", "options", "names"),
    [
        ("who,20,10 / 5,1,0 / 9,0,1", FIRST | ONE_ZERO, ["20", "10"]),
        ("name,10,20 / ann,1,0 / bo,0,1", FIRST, ["10", "20"]),
        (",10,20 / 0,1,0 / 1,0,1", FIRST | ONE_ZERO, ["10", "20"]),
        ("y,n / yes,no / no,yes", {}, "yn"),
        ("x,y / y,n / n,y", {}, "xy"),
        ("e,f / T,F / F,T", {}, "ef"),
    ],
)
def test_names_that_may_be_data_need_the_option(read_named, text, options, names):
    with pytest.raises(ValueError, match=r"line 1.*header=True"):
        read_named(lines(text), **options)
    data, found = read_named(lines(text), header=True, **options)
    assert (data.tolist(), found) == (BITS, list(names))


def test_one_column_from_r(read):
    assert read(lines('"x" / "1" 1 / "2" 0 / "3" 0')).tolist() == [[1], [0], [0]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("tag,a / x,0 / # y,1", FIRST, "line 3 starts with '# y', and may be a comment or a row"),
        ("tag,a / x,0 / %,1", FIRST, "may be a comment or a row"),
        ("tag,a,b / x,0,1 / #ml,,", FIRST, "may be a comment or a row"),
        ('"7" "9" / "x" 1 0 / "z" 0 1', ONE_ZERO, "if line 1 has names, give header=True"),
        ("tag,a / #ml,1 / #ai,0", {}, r"line 2, column 1 \('tag'\).*drop_columns=\[0\]"),
        ("0,1,2, / 9,7,5, / 1,8,3,", ONE_ZERO, "header=True or header=False"),
        ("10,20,30 / 0,1,1 / 1,0,0", ONE_ZERO, "line 1 .*header=True or header=False"),
        ("30,10,20 / 0,1,1 / 1,0,0", {"scale": 30}, "header=True or header=False"),
        ("land,2019,2020 / fr,0,1 / de,1,0", FIRST | ONE_ZERO, "header=True or header=False"),
        ("who,1,3 / 5,4,0 / 9,2,5", FIRST | ONE_ZERO, "header=True or header=False"),
        ("1,2,4,5,6,7,8,9 / 9,3,0,1,2,9,4,4", ONE_ZERO, "header=True or header=False"),
        ("0.1,0.2,0.5" + " / 0,1,1 / 1,0,0" * 2, {}, "header=True or header=False"),
        ("no,yes / TRUE,FALSE / FALSE,TRUE", {}, "header=True or header=False"),
        ("ys,no / yes,no", {}, "line 1, column 1 is 'ys'"),
        ("q,y,y / y,n,n", {}, "line 1, column 1 is 'q'"),
        ("a,b / 0.5,1 / T,0", {}, r"line 3, column 1 \('a'\) is 'T', in a column that also has"),
        ("who,a / ann,1 / bo,0 / Total,1", FIRST, "line 4 looks like a total"),
        ("1,0,1 / 1,1,0 / 0,1,0 / 2,2,1", ONE_ZERO, "line 4 looks like a total"),
        ("Grey levels / 200 3 50 / 17 90 4", ONE_ZERO, r"2 names.*drop_columns=\[0\]"),
    ],
)
def test_what_is_unclear_is_refused(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(lines(text), **options)


@pytest.mark.parametrize(
    ("text", "options", "row", "line"),
    [
        ("a,b / 1.0,0.0 / , / 0.0,1.0", {}, 1, 3),
        ("a\tb / 1\t0 / \t / 0\t1", {}, 1, 3),
        ("1;0 / ; / 0;1 / ;", ONE_ZERO, 1, 2),
        ("a,b / , / 1,0 / 0,1", {}, 0, 2),
        ("a,b / 1,0 / 0,1 / ?,?", {}, 2, 4),
        ("a,b / y,n / ?,? / n,y", {"scale": 1}, 1, 3),
        ("who,a,b / ann,, / bo,1,0 / cy,0,1", FIRST, 0, 2),
        ("ann,NA,NA / bo,1,0 / cy,0,1", FIRST, 0, 1),
        ("tag,a,b / x,1,0 / #y,NA,NA / z,0,1", FIRST, 1, 3),
        ('"a" "b" / "ann" NA NA / "bo" 1 0 / "cy" 0 1', {}, 0, 2),
    ],
)
def test_a_row_of_missing_values_is_a_row(read, read_named, text, options, row, line):
    data, _ = read_named(lines(text), missing="", **options)
    assert data.dtype == np.float32
    np.testing.assert_array_equal(data, np.insert(np.float32(BITS), row, NAN, axis=0))
    with pytest.raises(ValueError, match=f"line {line}.* has no value"):
        read(lines(text), missing=[], **options)


def test_an_empty_row_may_be_a_gap_unless_other_cells_are_blank(read):
    with pytest.raises(ValueError, match=r"line 3 .*may be a gap.*missing=\[''\]"):
        read(lines("a,b / 1,0 / , / 0,1"))
    np.testing.assert_array_equal(read(lines("a,b / 1, / , / 0,1")), [[1, NAN], [NAN, NAN], [0, 1]])


def test_a_column_that_is_empty_at_first_is_not_lost(read):
    rows = ("1," * 999 + "\n") * 300
    with pytest.raises(ValueError, match="line 301, column 1000 has a value"):
        read(rows + "1," * 999 + "0\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",1, / 1,0,1", [[NAN, 1, NAN], [1, 0, 1]]),
        ("a,b / -1,? / NA,1", [[-1, NAN], [NAN, 1]]),
        ('a / 1 / "" / 0', [[1], [NAN], [0]]),
        ("1\t0 / \t1 / 0\t", [[1, 0], [NAN, 1], [0, NAN]]),
        ("a,b / 1, / 0,", [[1, NAN], [0, NAN]]),
    ],
)
def test_missing_cells_keep_their_places(read_named, text, expected):
    np.testing.assert_array_equal(read_named(lines(text))[0], expected)


LEVELS = np.random.default_rng(0).integers(1, 6, (40, 2))


@pytest.mark.parametrize("options", [{"threshold": 1}, {"scale": 1000}])
@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    ("name", "ids"),
    [
        *((name, [3, 1, 2]) for name in ["rownames", "row.names", "userId", "Case ID", "pid"]),
        *((name, [3, 1, 2]) for name in ["subject", "Unnamed: 0", "index", "order_no"]),
        ("user_id", [2, 2, 1, 1]),
        ("subject", [101, 101, 102, 102]),
        ("id", [0, 1]),
        ("who", np.random.default_rng(0).choice(900, 20, replace=False)),
        ("who", np.arange(20) * 2),
    ],
)
def test_an_id_column_is_named_wherever_it_stands(read, name, ids, position, options):
    levels = LEVELS[: len(ids)]
    text = csv(np.insert(np.array(["a", "b"], object), position, name).tolist(),
               np.insert(levels, position, ids, axis=1))  # fmt: skip
    with pytest.raises(ValueError, match=rf"\('{name}'\).*drop_columns=\[{position}\]"):
        read(text, **options)
    expected = levels > 1 if "threshold" in options else np.float32(levels / 1000)
    np.testing.assert_array_equal(read(text, drop_columns=[position], **options), expected)
    assert read(text, drop_columns=[], **options).shape == (len(ids), 3)


@pytest.mark.parametrize(
    "table",
    [
        [[1, 103, 2], [2, 57, 2]],
        [[1001, 0, 255], [1007, 128, 30], [1004, 17, 90]],
        [[3, 1, 2], [7, 2, 2], [8, 1, 1]],
        np.column_stack([np.random.default_rng(0).permutation(40), LEVELS * 50]),
        np.column_stack([LEVELS * 50, np.arange(40)[::-1] * 3]),
    ],
)
def test_ids_without_a_name_are_refused(read, table):
    with pytest.raises(ValueError, match="looks like an index"):
        read(csv([], table), threshold=1)


def test_sorted_labels_are_seen_past_the_first_block(read):
    text = "label" + ",x" * 2999 + "\n" + "".join(f"{i // 90}{',0' * 2999}\n" for i in range(181))
    with pytest.raises(ValueError, match="'label'"):
        read(text, threshold=127)


@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (4, 30), (10, 5), (20, 100), (100, 3)])
def test_grey_levels_are_not_taken_for_ids_or_names(read, shape):
    rng = np.random.default_rng(0)
    for _ in range(10):
        grey = rng.integers(0, 256, shape)
        np.testing.assert_array_equal(read(csv([], grey), threshold=127), grey > 127)


def test_counts_of_words_may_have_any_name(read):
    counts = np.random.default_rng(0).poisson(0.4, (60, 6))
    text = csv(["the", "id", "class", "user", "paid", "no"], counts)
    np.testing.assert_array_equal(read(text, threshold=0), counts > 0)
