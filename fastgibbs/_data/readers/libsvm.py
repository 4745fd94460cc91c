"""LIBSVM (SVMlight) files, through scikit-learn: each line is a label, then `index:value` pairs."""

import io
import re
from collections.abc import Iterable, Iterator

from fastgibbs._data.readers.arrays import Matrix
from fastgibbs._data.readers.text import Line, quote
from fastgibbs._extras import require

_LABELS = re.compile(r"[-+.\deE]+(,[-+.\deE]+)*")
_PAIR = re.compile(r"(\d+|qid):[^:,;]+")


def is_libsvm(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines is in this format."""
    rows = [text.partition("#")[0].split() for _, text in first_lines if ":" in text]
    rows = [words[1:] if words and _LABELS.fullmatch(words[0]) else words for words in rows]
    fits = [all(map(_PAIR.fullmatch, words)) for words in rows if words]
    return 2 * sum(fits) > len(fits)


def read_libsvm(lines: Iterable[Line]) -> Matrix:
    """Return the features as a sparse matrix. The labels are not data."""
    datasets = require("sklearn.datasets", "sklearn")
    source = _Source(lines)
    try:
        features, _ = datasets.load_svmlight_file(source, multilabel=True)
    except (ValueError, OverflowError) as error:
        line, text = source.last
        raise ValueError(
            f"line {line} is {quote(text)}; in a LIBSVM file each line is a label and then pairs "
            f"of a rising index and a value, such as '1 3:1 7:0.5' ({error})"
        ) from None
    return features


class _Source(io.RawIOBase):
    """Lines as the file that scikit-learn iterates over. Its errors do not name the line."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = lines
        self.last: Line = (0, "")

    def __iter__(self) -> Iterator[bytes]:
        for line in self._lines:
            self.last = line
            yield " ".join(line[1].split()).encode()
