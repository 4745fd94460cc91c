"""Alignments as tables of codes. `records` has the formats, and `sites` the insertions."""

import itertools
import re
import string
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastgibbs._data.readers.alphabets import alphabet_in, alphabet_of_letters
from fastgibbs._data.readers.cells import MissingMarks, Spelling
from fastgibbs._data.readers.levels import NO_CODE, table_of_codes
from fastgibbs._data.readers.options import ReadOptions
from fastgibbs._data.readers.records import SEQUENCE, STOCKHOLM, Record, read_records, statements
from fastgibbs._data.readers.sites import aligned_sites, marked_sites, site_numbers, site_positions
from fastgibbs._data.readers.text import Line
from fastgibbs._data.table import Table

_CLUSTAL = re.compile(r"(CLUSTAL|MUSCLE)\b.* alignment|CLUSTAL( [WXO]\b|\s*$)")
_BASES = re.compile(r"[-acgtun.]+")
# So many letters make a line a sequence, and no word: by default, under `categorical=True`, and
# if the lines differ in length.
_MIN_SITES = 3
_MIN_SITES_AMONG_CATEGORIES = 8
_MIN_SITES_IF_UNEQUAL = 20
_AS_GAPS = (string.ascii_uppercase + ".*?~").encode()  # unless the alphabet has them
_UNKNOWN = 127  # in place of a code, for a character that the alphabet lacks


def is_alignment(first_lines: list[Line], options: ReadOptions) -> bool:
    """Tell whether a file that starts with these lines is an alignment, and no table's `>50`."""
    if first_lines and _CLUSTAL.match(first_lines[0][1]):
        raise ValueError("this alignment is in Clustal's format; save it as FASTA or Stockholm")
    comments = itertools.takewhile(lambda line: line[1].lstrip()[:1] in "#;", first_lines)
    if any(STOCKHOLM.match(text) for _, text in comments):
        return True
    texts = [text for _, text in statements(first_lines)]
    if not texts or texts[0][0] != ">":
        return bool(texts) and _are_bare_sequences(texts, options)
    rest = [text for text in texts if text[0] != ">"]
    words = [text.split()[0] for text in rest if SEQUENCE.fullmatch(text)]
    has_letters = Spelling.TEXT in map(MissingMarks().spelling, words)
    if len(texts) - len(rest) > 1:
        return has_letters or texts[1][0] != ">"
    return has_letters and len(words) == len(rest)


def read_alignment(lines: Iterator[Line], options: ReadOptions) -> Table:
    """Return the codes of the aligned sites. Letters that the alphabet lacks become gaps."""
    records, is_site = read_records(lines)
    if not any(record.letters.strip(b"*") for record in records):
        raise ValueError("the file has no sequences")
    rows, columns = marked_sites(records, is_site) if is_site.any() else aligned_sites(records)
    sites = b"".join(rows).upper()
    del rows
    codes, alphabet = _encode(sites, records, options)
    keep = options.kept_columns(len(columns))
    names = site_numbers(records[0], columns[keep]).tolist()
    n_states = len(alphabet)
    if options.n_states is not None and (options.states_of_columns(len(names)) != n_states).any():
        raise ValueError(
            f"the alignment was read with the {n_states} letters {alphabet!r}, which is not "
            "the number of states that is wanted; give other letters with alphabet='...'"
        )
    codes = codes.compress(keep, axis=1)
    table = table_of_codes(codes, [list(alphabet) for _ in names], names, is_alignment=True)
    positions = site_positions(records[0], columns)[keep]
    if (np.abs(np.diff(names)) > np.diff(positions)).any():
        table._columns = replace(table._columns, positions=tuple(positions.tolist()))
    return table


def _are_bare_sequences(texts: list[str], options: ReadOptions) -> bool:
    """Tell sequences without names from a table of one column."""
    if options.header or options.scale is not None or options.threshold is not None:
        return False
    letters = set(string.ascii_letters + "-.*?~" + (options.alphabet or ""))
    if not all(set(text) <= letters for text in texts):
        return False
    if options.alphabet or options.alignment_only:
        return True
    if {MissingMarks().spelling(text) for text in texts} != {Spelling.TEXT} and (
        len(set(map(len, texts))) > 1 or len(texts[0]) < _MIN_SITES_AMONG_CATEGORIES
    ):
        return False
    if len(options.known.categories or ()) > 1 and alphabet_in(options.known):
        return True
    whole = "".join(texts)
    if whole.islower() and (_BASES.fullmatch(whole) or len(texts[0]) >= _MIN_SITES_IF_UNEQUAL):
        texts = [text.upper() for text in texts]
    n_sites = [sum(letter.isupper() or letter == "-" for letter in text) for text in texts]
    if max(n_sites) >= _MIN_SITES_IF_UNEQUAL:
        return True
    are_aligned = len(set(n_sites)) == 1 or len(set(map(len, texts))) == 1
    least = _MIN_SITES_AMONG_CATEGORIES if options.categorical else _MIN_SITES
    return are_aligned and min(n_sites) >= least and not set(whole) & set("JO")


def _encode(sites: bytes, records: list[Record], options: ReadOptions) -> tuple[np.ndarray, str]:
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
