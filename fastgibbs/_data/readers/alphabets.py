"""The letters of an alignment, in the order of their codes."""

import re

import numpy as np

from fastgibbs._models.columns import Columns

PROTEIN = "-ACDEFGHIKLMNPQRSTVWY"
RNA = "-ACGU"
DNA = "-ACGT"
_NAMED = {"protein": PROTEIN, "rna": RNA, "dna": DNA}
_LETTERS = re.compile(r"[-*A-Z0-9]+")


def check_alphabet(alphabet: object) -> str:
    """Return the letters that a name or a string of letters stands for."""
    if not isinstance(alphabet, str):
        raise TypeError(f"alphabet must be a string such as {RNA!r} or 'protein', got {alphabet!r}")
    letters = _NAMED.get(alphabet.lower(), alphabet)
    if not _LETTERS.fullmatch(letters) or len(set(letters)) < len(letters):
        raise ValueError(
            "alphabet must be 'protein', 'rna', 'dna', or different capitals, digits, - and * "
            f"in the order of their codes, such as {RNA!r}; got {alphabet!r}"
        )
    return letters


def alphabet_in(columns: Columns) -> str | None:
    """Return the letters that are the categories of every column, if there are such letters."""
    first, *others = columns.categories or [()]
    are_letters = all(isinstance(label, str) and len(label) == 1 for label in first)
    if not are_letters or any(labels != first for labels in others):
        return None
    letters = "".join(first)
    return letters if _LETTERS.fullmatch(letters) else None


def alphabet_of_letters(counts: np.ndarray) -> str:
    """Tell nucleotides from amino acids, given how often each byte occurs in upper case."""
    bases, amino_acids, others = (
        counts[list(letters)].sum() for letters in (b"ACGTUN", b"EFILPQ", b"BDHKMRSVWY")
    )
    total = bases + amino_acids + others
    return RNA if bases >= 0.9 * total and amino_acids < 0.01 * total else PROTEIN


def alphabet_of_states(n_states: float) -> str:
    """Return the shorter of the two usual alphabets that has so many letters."""
    return RNA if n_states <= len(RNA) else PROTEIN
