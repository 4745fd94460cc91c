"""The sequences of an alignment's file, as they are written.

FASTA, A2M and A3M have a line `>name`, and then the sequence on any number of lines. Stockholm,
which HMMER and Pfam write, has blocks with a line for each name and a piece of its sequence.
PSICOV and CCMpred take one sequence to a line, with no names.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastgibbs._data.readers.text import NEW_ENTRY, Line, quote

_COMMENTS = "#;"
STOCKHOLM = re.compile(r"# STOCKHOLM \d")
SEQUENCE = re.compile(r"[-A-Za-z.*?~ ]+")
# HH-suite writes secondary structure and solvent accessibility as if they were sequences.
_ANNOTATION = re.compile(r"(ss|sa|aa)_[a-z0-9]*(pred|conf|dssp)\b")
_ANNOTATION_LETTERS = {
    "ss_": re.compile(rb"[-.CSTGBI]*[HE][-.CSTGBIHE]*"),
    "sa_": re.compile(rb"[-.ACD]*[BE][-.A-E]*"),
}
_CONSENSUS = re.compile(r"(\S*)_consensus(\s|$)")


class Record(NamedTuple):
    """A sequence, and the line on which it starts."""

    line: int
    name: str
    letters: bytes

    def __str__(self) -> str:
        title = f"sequence {quote(self.name)}" if self.name else "the sequence"
        return f"{title} at line {self.line}"


def read_records(lines: Iterator[Line]) -> tuple[list[Record], np.ndarray]:
    """Return the sequences, and a mask of the columns that the file marks as sites, if it does."""
    top = []
    for line in lines:
        top.append(line)
        if STOCKHOLM.match(line[1]):
            return _stockholm_records(lines)
        if line[1].strip()[:1] not in _COMMENTS:
            break
    lines = itertools.chain(top, lines)
    if top[-1][1].strip().startswith(">"):
        has_title = any(text.startswith("#") for _, text in top)
        records = [record for entry in _fasta_entries(lines) for record in _kept(entry, has_title)]
    else:
        records = [Record(number, "", text.encode()) for number, text in statements(lines)]
    return records, np.zeros(0, bool)


def statements(lines: Iterable[Line]) -> Iterator[Line]:
    """Yield the stripped lines that are neither blank nor comments."""
    return ((number, text) for number, line in lines if (text := line.strip())[:1] not in _COMMENTS)


def _fasta_entries(lines: Iterable[Line]) -> list[list[Record]]:
    """Return the records of each search. Several may be pooled only if they have one query."""
    found: list[list[tuple[int, str, list[str]]]] = []
    for number, line in lines:
        text = line.strip()
        if text.startswith(">"):
            if not found or line.startswith(NEW_ENTRY):
                found.append([])
            found[-1].append((number, text[1:].strip(), []))
        elif text[:1] not in _COMMENTS:
            if ">" in text and SEQUENCE.fullmatch(text.partition(">")[0]):
                raise ValueError(
                    f"line {number} has a name after a sequence, as when files are joined "
                    "without a line break; start a new line at the '>'"
                )
            found[-1][-1][2].append("".join(text.split()))
    entries = [
        [Record(number, name, "".join(parts).encode()) for number, name, parts in entry]
        for entry in found
    ]
    queries = [query for entry in entries for query in _kept(entry, False)[:1]]
    for query in queries:
        if query.letters != queries[0].letters:
            raise ValueError(
                f"{query} starts the alignment of a second query, after the null character that "
                "ends one in MMseqs2's and HH-suite's files; give each a file of its own"
            )
    return entries


def _kept(entry: list[Record], has_title: bool) -> list[Record]:
    """Leave out HH-suite's annotations, and the consensus that it puts before the sequences.

    Assemblers name real sequences `..._consensus` too. So it must be the only one, and the file
    must have HH-suite's title or annotations, or the sequence that it is named after.
    """
    records = [record for record in entry if not _is_annotation(record)]
    if len(records) < 2 or not (consensus := _CONSENSUS.match(records[0].name)):
        return records
    others = records[1:]
    if any(_CONSENSUS.match(record.name) for record in others):
        return records
    has_query = others[0].name.split()[:1] == [consensus[1]]
    return others if has_title or has_query or len(records) < len(entry) else records


def _is_annotation(record: Record) -> bool:
    """HH-suite takes any name `ss_...` or `sa_...` for one; here its letters must fit as well."""
    letters = _ANNOTATION_LETTERS.get(record.name[:3])
    return bool(_ANNOTATION.match(record.name) or (letters and letters.fullmatch(record.letters)))


def _stockholm_records(lines: Iterable[Line]) -> tuple[list[Record], np.ndarray]:
    """Return the sequences, and which columns the line `#=GC RF` marks as sites."""
    found: dict[str, tuple[int, list[str]]] = {}
    block: dict[str, int] = {}  # the line of each name since the last blank line
    has_ended = False
    reference = ""
    previous = 0
    for number, line in lines:
        words = line.split()
        if not words or number > previous + 1:
            block.clear()
        previous = number
        if words[:2] == ["#=GC", "RF"]:
            reference += "".join(words[2:])
        if not words or words[0].startswith("#"):
            continue
        if has_ended:
            raise ValueError(f"line {number} is in a second alignment; give each a file of its own")
        if words == ["//"]:
            has_ended = True
        elif len(words) != 2:
            raise ValueError(f"line {number} must be a name and a sequence, got {quote(line)}")
        elif block.setdefault(words[0], number) != number:
            raise ValueError(
                f"lines {block[words[0]]} and {number} both have the name {quote(words[0])}, in "
                "one block; give each sequence a name of its own, and part blocks by a blank line"
            )
        else:
            found.setdefault(words[0], (number, []))[1].append(words[1])
    if not has_ended:
        raise ValueError("the file is cut short: a Stockholm alignment ends with a line '//'")
    records = [Record(line, name, "".join(text).encode()) for name, (line, text) in found.items()]
    return records, np.array([mark not in ".-_~" for mark in reference], bool)
