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
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastgibbs._data.readers.alphabets import alphabet_in, alphabet_of_letters
from fastgibbs._data.readers.cells import MissingMarks, Spelling
from fastgibbs._data.readers.levels import NO_CODE, table_of_codes
from fastgibbs._data.readers.options import ReadOptions
from fastgibbs._data.readers.text import Line, quote
from fastgibbs._data.table import Table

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
_UNKNOWN = 127  # in place of a code, for a character that the alphabet lacks
_RESIDUE_RANGE = re.compile(r"\S*/([0-9]{1,18})-([0-9]{1,18})\b")  # as in >Q/101-110


class _Record(NamedTuple):
    line: int
    name: str
    letters: bytes

    def __str__(self) -> str:
        return f"sequence {quote(self.name)} at line {self.line}"


def is_alignment(first_lines: list[Line], options: ReadOptions | None = None) -> bool:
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
    has_letters = Spelling.TEXT in map(MissingMarks().spelling, words)
    if len(texts) - len(rest) > 1:
        return has_letters or texts[1][0] != ">"
    return has_letters and len(words) == len(rest)


def read_alignment(lines: Iterator[Line], options: ReadOptions) -> Table:
    """Return the codes of the aligned sites. Letters that the alphabet lacks become gaps."""
    first = next(lines)
    lines = itertools.chain([first], lines)
    if _STOCKHOLM.match(first[1]):
        records, is_site = _stockholm_records(lines)
    else:
        records = _fasta_records(lines)
        is_site = np.zeros(0, bool)
    if not any(record.letters.strip(b"*") for record in records):
        raise ValueError("the file has no sequences")
    rows, columns = _marked_sites(records, is_site) if is_site.any() else _aligned_sites(records)
    sites = b"".join(rows).upper()
    del rows
    codes, alphabet = _encode(sites, records, options)
    keep = options.kept_columns(len(columns))
    names = _site_numbers(records[0], columns[keep])
    n_states = len(alphabet)
    if options.n_states is not None and (options.states_of_columns(len(names)) != n_states).any():
        raise ValueError(
            f"the alignment was read with the {n_states} letters {alphabet!r}, which is not "
            "the number of states that is wanted; give other letters with alphabet='...'"
        )
    codes = codes.compress(keep, axis=1)
    return table_of_codes(codes, [list(alphabet) for _ in names], names, is_alignment=True)


def _encode(sites: bytes, records: list[_Record], options: ReadOptions) -> tuple[np.ndarray, str]:
    """Return the (sequence, site) codes of all sites, and the letters that they stand for."""
    letters = np.frombuffer(sites, np.uint8)
    counts = np.zeros(256, np.int64)
    for part in np.array_split(letters, 1 + letters.size // 2**20):
        counts += np.bincount(part, minlength=256)
    alphabet = options.alphabet or alphabet_in(options.known) or alphabet_of_letters(counts)
    if "-" not in alphabet and options.missing.is_listed("-"):
        alphabet += "-"  # Unknown letters are gaps, and so missing too.
    code_of = _code_table(alphabet, counts)
    # A letter that means no answer leaves the alphabet, and the later ones move up.
    answers = "".join(letter for letter in alphabet if not options.missing.is_listed(letter))
    for byte in np.flatnonzero(counts):
        if options.missing.is_listed(chr(byte)):
            code_of[byte] = NO_CODE
        elif code_of[byte] != _UNKNOWN:
            letter = alphabet[code_of[byte]]
            code_of[byte] = answers.index(letter) if letter in answers else NO_CODE
    codes = np.frombuffer(sites.translate(code_of.tobytes()), np.int8).reshape(len(records), -1)
    if codes.max() == _UNKNOWN:
        row, site = divmod(int(codes.argmax()), codes.shape[1])
        character = chr(sites[codes.argmax()])
        found = character if character.isascii() else "a character outside ASCII"
        raise ValueError(
            f"{records[row]} has {found!r} at site {site + 1}, which is not in the alphabet "
            f"{alphabet!r}; correct it, or give other letters with alphabet='...'"
        )
    return codes, answers


def _site_numbers(first: _Record, columns: np.ndarray) -> list[int]:
    """Number sites by the first sequence's residues, or else by their columns in the file.

    Residue numbers take a range in its name, and a residue at each site. Inserted residues count.
    """
    is_residue = np.array([chr(byte) in string.ascii_letters for byte in first.letters])
    found = _RESIDUE_RANGE.match(first.name)
    if not found or not is_residue[columns].all():
        return (columns + 1).tolist()
    start, end = map(int, found.groups())
    n_before = np.cumsum(is_residue)[columns] - 1
    return (start + n_before if start <= end else start - n_before).tolist()  # a reverse strand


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


def _stockholm_records(lines: Iterable[Line]) -> tuple[list[_Record], np.ndarray]:
    """Return the sequences, and which columns the line `#=GC RF` marks as sites."""
    found: dict[str, tuple[int, list[str]]] = {}
    has_ended = False
    reference = ""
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
    return records, np.array([mark not in ".-_~" for mark in reference], bool)


def _marked_sites(records: list[_Record], is_site: np.ndarray) -> tuple[list[bytes], np.ndarray]:
    """Return the letters in the marked columns, and those columns."""
    rows = []
    for record in records:
        if len(record.letters) != len(is_site):
            raise ValueError(
                f"{record} has {len(record.letters)} columns, "
                f"but the line '#=GC RF' has {len(is_site)}"
            )
        rows.append(np.frombuffer(record.letters, np.uint8)[is_site].tobytes().replace(b".", b"-"))
    return rows, np.flatnonzero(is_site)


def _aligned_sites(records: list[_Record]) -> tuple[list[bytes], np.ndarray]:
    """Return the sequences without their insertions, if that leaves them of one length.

    Also return the columns that those sites have in the first sequence as it is written.
    """
    written = [record.letters for record in records]
    whole = b"".join(written)
    has_upper = whole != whole.lower()
    has_both_cases = has_upper and whole != whole.upper()
    choices = [b""]  # which characters are insertions
    if has_both_cases:
        # Without dots, lower case may also be a mask, such as that of repeats in DNA.
        choices = [_INSERTED] if b"." in whole else [_INSERTED, b""]
    elif has_upper and len({letters.translate(_INSERTED_AS_DOTS) for letters in written}) == 1:
        choices = [b"."]  # A2M's empty columns
    for inserted in choices:
        matched = [letters.translate(None, inserted) for letters in written]
        # A star at the end may close the sequence, or stand in its last site.
        for rows in [letters.removesuffix(b"*") for letters in matched], matched:
            if len(set(map(len, rows))) == 1:
                columns = np.flatnonzero([byte not in inserted for byte in written[0]])
                return rows, columns[: len(rows[0])]
    matched = [letters.translate(None, choices[0]) for letters in written]
    raise _unequal(records, matched, has_both_cases)


def _unequal(records: list[_Record], rows: list[bytes], has_insertions: bool) -> ValueError:
    lengths = [len(letters.removesuffix(b"*")) for letters in rows]
    usual = Counter(lengths).most_common(1)[0][0]
    odd = [k for k, length in enumerate(lengths) if length != usual]
    return ValueError(
        f"{records[odd[0]]} has {lengths[odd[0]]} sites, but {records[lengths.index(usual)]} has "
        f"{usual}{', not counting lower case and dots' * has_insertions}; align the sequences, "
        f"or remove those of another length ({len(odd):,} of {len(rows):,})"
    )


def _code_table(alphabet: str, counts: np.ndarray) -> np.ndarray:
    """Return the code of each byte, given how often each occurs."""
    table = np.full(256, _UNKNOWN, np.int8)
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
    return table
