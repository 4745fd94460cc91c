"""The letters of an alignment, in the order of their codes."""

import re

import numpy as np

from fastgibbs._models.columns import Columns

PROTEIN = "-ACDEFGHIKLMNPQRSTVWY"
RNA = "-ACGU"
DNA = "-ACGT"
_NAMED = {"protein": PROTEIN, "rna": RNA, "dna": DNA}
_UNCERTAIN_BASES = "BDHKMRSVWY"
_MIN_LETTERS_TO_JUDGE = 100  # Fewer may lack some letters by chance.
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
    """Tell nucleotides from amino acids, given how often each byte occurs in upper case.

    Only E, F, I, L, P and Q belong to proteins alone: the other letters are also IUPAC's codes for
    uncertain bases. Those count as such where all four bases are common, as they are not in silk.
    """

    def count(letters: str) -> int:
        return int(counts[list(letters.encode())].sum())

    each_base = [count(letters) for letters in ("A", "C", "G", "TU")]
    n_bases = sum(each_base)
    n_uncertain = count(_UNCERTAIN_BASES)
    n_amino_acids = count("EFILPQ")
    total = n_bases + count("N") + n_uncertain + n_amino_acids
    is_long = total >= _MIN_LETTERS_TO_JUDGE
    has_all_bases = min(each_base) >= 0.05 * n_bases and count("AG") <= 0.8 * n_bases
    if n_amino_acids >= 0.01 * total:
        return PROTEIN
    if n_bases + count("N") >= 0.9 * total:
        n_lost = n_uncertain + n_amino_acids + count("N") * is_long
        if has_all_bases or n_lost <= count("U"):
            return RNA
    elif not (is_long and has_all_bases and n_bases >= 2 / 3 * total):
        return PROTEIN
    others = [letter for letter in sorted(_UNCERTAIN_BASES + "NEFILPQ") if count(letter)]
    raise ValueError(
        f"most letters are A, C, G or T, and the others ({', '.join(others)}) may be amino acids "
        "or uncertain bases; say which with alphabet='protein', alphabet='dna' or alphabet='rna'"
    )


def alphabet_of_states(n_states: float) -> str:
    """Return the shorter of the two usual alphabets that has so many letters."""
    return RNA if n_states <= len(RNA) else PROTEIN
