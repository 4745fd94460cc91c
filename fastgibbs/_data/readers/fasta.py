"""Alignments in FASTA, A2M and A3M: a line `>name`, and then the sequence on any number of lines.

In A2M and A3M, capitals and dashes are the aligned sites, and lower case marks an insertion
between them. A2M pads the other sequences with dots there, and A3M does not. In plain FASTA every
character is a site, whatever its case, and a dot is a gap. No file says which of them it is.

Stockholm, which HMMER and Pfam write, has the same letters, in lines of a name and a piece of its
sequence. Its line `#=GC RF`, if there is one, marks the aligned sites.
"""

import itertools
import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgibbs._data.readers.alphabets import alphabet_of_letters
from fastgibbs._data.readers.cells import TEXT, value
from fastgibbs._data.readers.levels import kept_columns, states_of_columns
from fastgibbs._data.readers.text import Line, quote
from fastgibbs._models.categories import CodedTable

_COMMENTS = "#;"
_STOCKHOLM = re.compile(r"# STOCKHOLM \d")
_CLUSTAL = re.compile(r"(CLUSTAL|MUSCLE)\b.* alignment|CLUSTAL( [WXO]\b|\s*$)")
_SEQUENCE = re.compile(r"[-A-Za-z.*?~ ]+")
# HH-suite writes secondary structure and solvent accessibility as if they were sequences.
_ANNOTATION = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)\b")
_CONSENSUS = re.compile(r"\S*_consensus(\s|$)")  # It may put this before the sequences.
_INSERTED = (string.ascii_lowercase + ".").encode()
_INSERTED_AS_DOTS = bytes(ord(".") if byte in _INSERTED else ord("-") for byte in range(256))
_AS_GAPS = (string.ascii_uppercase + ".*?~").encode()  # unless the alphabet has them
_NO_CODE = 255


class _Record(NamedTuple):
    line: int
    name: str
    letters: bytes

    def __str__(self) -> str:
        return f"sequence {quote(self.name)} at line {self.line}"


def is_alignment(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines is an alignment, and no table's `>50`."""
    if first_lines and _CLUSTAL.match(first_lines[0][1]):
        raise ValueError("this alignment is in Clustal's format; save it as FASTA or Stockholm")
    if first_lines and _STOCKHOLM.match(first_lines[0][1]):
        return True
    texts = [text for _, line in first_lines if (text := line.strip())[:1] not in _COMMENTS]
    if not texts or texts[0][0] != ">":
        return False
    rest = [text for text in texts if text[0] != ">"]
    words = [text.split()[0] for text in rest if _SEQUENCE.fullmatch(text)]
    has_letters = TEXT in map(value, words)
    if len(texts) - len(rest) > 1:
        return has_letters or texts[1][0] != ">"
    return has_letters and len(words) == len(rest)


def read_alignment(
    lines: Iterator[Line], alphabet: str | None, drop: Sequence[int | str], n_states: Any
) -> CodedTable:
    """Return the codes of the aligned sites. Letters that the alphabet lacks become gaps."""
    first = next(lines)
    split = _stockholm_records if _STOCKHOLM.match(first[1]) else _fasta_records
    records = split(itertools.chain([first], lines))
    if not any(record.letters.strip(b"*") for record in records):
        raise ValueError("the file has no sequences")
    sites = b"".join(_aligned_sites(records)).upper()
    letters = np.frombuffer(sites, np.uint8).reshape(len(records), -1)
    counts = np.zeros(256, np.int64)
    for part in np.array_split(letters.ravel(), 1 + letters.size // 2**20):
        counts += np.bincount(part, minlength=256)
    alphabet = alphabet or alphabet_of_letters(counts)
    codes = np.frombuffer(sites.translate(_code_table(alphabet, counts)), np.uint8)
    if codes.max() == _NO_CODE:
        row, site = divmod(int(codes.argmax()), letters.shape[1])
        found = chr(byte) if (byte := letters[row, site]) < 128 else "a character outside ASCII"
        raise ValueError(
            f"{records[row]} has {found!r} at site {site + 1}, which is not in the alphabet "
            f"{alphabet!r}; correct it, or give other letters with alphabet='...'"
        )
    keep = kept_columns(letters.shape[1], (), drop)
    codes = codes.view(np.int8).reshape(letters.shape).compress(keep, axis=1)
    names = [str(site + 1) for site in np.flatnonzero(keep)]
    if n_states is not None and (states_of_columns(n_states, len(names)) != len(alphabet)).any():
        raise ValueError(
            f"the alignment was read with the {len(alphabet)} letters {alphabet!r}, which is not "
            "the number of states that is wanted; give other letters with alphabet='...'"
        )
    return CodedTable(codes, [list(alphabet) for _ in names], names)


def _fasta_records(lines: Iterable[Line]) -> list[_Record]:
    found: list[tuple[int, str, list[str]]] = []
    for number, line in lines:
        text = line.strip()
        if text.startswith(">"):
            found.append((number, text[1:].strip(), []))
        elif text[:1] not in _COMMENTS:
            if ">" in text and _SEQUENCE.fullmatch(text.partition(">")[0]):
                raise ValueError(
                    f"line {number} has a name after a sequence, as when files are joined "
                    "without a line break; start a new line at the '>'"
                )
            found[-1][2].append("".join(text.split()))
    records = [
        _Record(number, name, "".join(parts).encode())
        for number, name, parts in found
        if not _ANNOTATION.match(name)
    ]
    return records[1:] if len(records) > 1 and _CONSENSUS.match(records[0].name) else records


def _stockholm_records(lines: Iterable[Line]) -> list[_Record]:
    found: dict[str, tuple[int, list[str]]] = {}
    has_ended, reference = False, ""
    for number, line in lines:
        words = line.split()
        if words[:2] == ["#=GC", "RF"]:
            reference += "".join(words[2:])
        if not words or words[0].startswith("#"):
            continue
        if has_ended:
            raise ValueError(f"line {number} is in a second alignment; give each a file of its own")
        if words == ["//"]:
            has_ended = True
        elif len(words) == 2:
            found.setdefault(words[0], (number, []))[1].append(words[1])
        else:
            raise ValueError(f"line {number} must be a name and a sequence, got {quote(line)}")
    if not has_ended:
        raise ValueError("the file is cut short: a Stockholm alignment ends with a line '//'")
    records = [_Record(line, name, "".join(text).encode()) for name, (line, text) in found.items()]
    is_site = np.array([mark not in ".-_~" for mark in reference], bool)
    return [_marked_sites(record, is_site) for record in records] if is_site.any() else records


def _marked_sites(record: _Record, is_site: np.ndarray) -> _Record:
    if len(record.letters) != len(is_site):
        raise ValueError(
            f"{record} has {len(record.letters)} columns, but the line '#=GC RF' has {len(is_site)}"
        )
    letters = np.frombuffer(record.letters, np.uint8)[is_site].tobytes()
    return record._replace(letters=letters.upper().replace(b".", b"-"))


def _aligned_sites(records: list[_Record]) -> list[bytes]:
    """Return the sequences without their insertions, if that leaves them of one length."""
    written = [record.letters for record in records]
    whole = b"".join(written)
    has_lower, has_upper = whole != whole.upper(), whole != whole.lower()
    readings = [written]
    if has_lower and has_upper:
        matched = [letters.translate(None, _INSERTED) for letters in written]
        # Without dots, lower case may also be a mask, such as that of repeats in DNA.
        readings = [matched] if b"." in whole else [matched, written]
    elif has_upper and len({letters.translate(_INSERTED_AS_DOTS) for letters in written}) == 1:
        readings = [[letters.replace(b".", b"") for letters in written]]  # A2M's empty columns
    for reading in readings:
        # A star at the end may close the sequence, or stand in its last site.
        for rows in [letters.removesuffix(b"*") for letters in reading], reading:
            if len(set(map(len, rows))) == 1:
                return rows
    raise _unequal(records, readings[0], has_lower and has_upper)


def _unequal(records: list[_Record], rows: list[bytes], has_insertions: bool) -> ValueError:
    lengths = [len(letters.removesuffix(b"*")) for letters in rows]
    usual = Counter(lengths).most_common(1)[0][0]
    odd = [k for k, length in enumerate(lengths) if length != usual]
    return ValueError(
        f"{records[odd[0]]} has {lengths[odd[0]]} sites, but {records[lengths.index(usual)]} has "
        f"{usual}{', not counting lower case and dots' * has_insertions}; align the sequences, "
        f"or remove those of another length ({len(odd):,} of {len(rows):,})"
    )


def _code_table(alphabet: str, counts: np.ndarray) -> bytes:
    """Return the code of each byte, given how often each occurs."""
    table = np.full(256, _NO_CODE, np.uint8)
    if "-" in alphabet:
        table[list(_AS_GAPS)] = alphabet.index("-")
    known = alphabet
    if set(alphabet) <= set("-ACGTUN") and len(base := set(alphabet) & set("TU")) == 1:
        table[list(b"TU")] = alphabet.index(base.pop())
        known += "TU"
    table[list(alphabet.encode())] = range(len(alphabet))
    named = {letter: counts[ord(letter)] for letter in string.ascii_uppercase if letter not in "NX"}
    if 2 * sum(n for letter, n in named.items() if letter not in known) > sum(named.values()):
        raise ValueError(
            f"most of the file's letters are not in the alphabet {alphabet!r}; "
            "give the right ones with alphabet='...'"
        )
    return table.tobytes()
