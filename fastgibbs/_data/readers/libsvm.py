"""LIBSVM (SVMlight) files, through scikit-learn: each line is a label, then `index:value` pairs."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator

from fastgibbs._data.readers.arrays import Matrix
from fastgibbs._data.readers.text import Line, quote, take_sample
from fastgibbs._extras import require

_LABELS = re.compile(r"[-+.\deE]+(,[-+.\deE]+)*")
_PAIR = re.compile(r"(\d+|qid):[^:,;]+")
# scikit-learn writes "# Column indices are zero-based", and its reader does not look at that.
_BASE = re.compile(
    r"\s*#.*\b(?:ind(?:ex|exes|ices)|columns?|features?) (?:are |is |starts? (?:at|from|with) )"
    r"(zero|one|0|1)\b(?:.based|[.\s]*$)",
    re.IGNORECASE,
)


def is_libsvm(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines is in this format."""
    rows = [text.partition("#")[0].split() for _, text in first_lines if ":" in text]
    rows = [words[1:] if words and _LABELS.fullmatch(words[0]) else words for words in rows]
    fits = [all(map(_PAIR.fullmatch, words)) for words in rows if words]
    return 2 * sum(fits) > len(fits)


def read_libsvm(lines: Iterable[Line]) -> Matrix:
    """Return the features as a sparse matrix. The labels are not data.

    Indices count from 1, unless there is a 0 or a comment says otherwise.
    """
    datasets = require("sklearn.datasets", "sklearn")
    lines = iter(lines)
    top = take_sample(lines, lambda line: not line[1].lstrip().startswith("#"))
    bases = (_BASE.match(" ".join(text.split())) for _, text in top)
    zero_based = next((found[1].lower() in ("zero", "0") for found in bases if found), "auto")
    source = _Source(itertools.chain(top, lines))
    try:
        features, _ = datasets.load_svmlight_file(source, multilabel=True, zero_based=zero_based)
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
