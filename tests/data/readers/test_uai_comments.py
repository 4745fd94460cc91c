import math

import pytest

import fastgibbs as fg
from fastgibbs._data.readers.uai import is_uai, read_uai

NETWORK = "MARKOV\n2\n2 2\n1\n2 0 1\n4\n1 2 3 4\n"


def numbered(text):
    return list(enumerate(text.splitlines(keepends=True), start=1))


@pytest.mark.parametrize(
    "text",
    [
        NETWORK,
        "c made by hand, with 2 variables\nc\n" + NETWORK,
        NETWORK.replace("\n", "\n  C 3 4\n"),
        "# a note\n% another\nc-----\n" + NETWORK.replace("\n", " # 5\n"),
    ],
)
def test_comments_change_nothing(text):
    assert is_uai(numbered(text))
    model = read_uai(numbered(text))
    weights = [math.exp(-model.energy(state)) for state in ([0, 0], [0, 1], [1, 0], [1, 1])]
    assert weights == pytest.approx([1, 2, 3, 4])
    assert fg.exact.log_partition(model) == pytest.approx(math.log(10))


@pytest.mark.parametrize("text", ["", "c MARKOV\n3 1\n1 2 1\n", "3 1\n1 2 1\n"])
def test_other_files_are_not_uai(text):
    assert not is_uai(numbered(text))


def test_errors_count_the_comment_lines():
    with pytest.raises(ValueError, match="line 8: the table of factor 0 has 'c'"):
        read_uai(numbered("c note\n" + NETWORK.replace("3 4", "c 4")))
