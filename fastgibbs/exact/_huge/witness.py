"""The search for a *witness*: a state in which every term of a model has its lowest energy."""

from functools import singledispatch

import numpy as np
from scipy import sparse

from fastgibbs._models import Categories, Coding, PairwiseModel
from fastgibbs._models.units import Spins


def find_witness(model: PairwiseModel) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the bits of a witness and the mask of bits that have a term, if one is found."""
    given, bias, _ = model._pairwise()
    matrix = sparse.csr_array(given, copy=True)
    matrix.eliminate_zeros()
    coding = model._coding
    bits = _guess(coding, matrix, bias)
    if bits is None:
        return None
    values = np.where(bits, 1, coding.low)
    rows, columns = matrix.tocoo().coords
    products = np.concatenate([values[rows] * values[columns], values])
    terms = np.concatenate([matrix.data, bias])
    is_lowest = (terms == 0) | (products == np.where(terms > 0, 1, coding.low))
    return (bits, (np.diff(matrix.indptr) > 0) | (bias != 0)) if is_lowest.all() else None


@singledispatch
def _guess(coding: Coding, matrix: sparse.csr_array, bias: np.ndarray) -> np.ndarray | None:
    """Turn on just the bits that a positive term needs."""
    return (bias > 0) | ((matrix > 0).sum(axis=1) > 0)


@_guess.register
def _guess_spins(coding: Spins, matrix: sparse.csr_array, bias: np.ndarray) -> np.ndarray:
    """Join the values that the terms tie together. A field is a bond to a spin that is up."""
    from scipy.sparse.csgraph import connected_components

    field = sparse.csr_array(bias[None])
    bonds = sparse.block_array([[matrix, field.T], [field, None]], format="csr")
    ties = sparse.block_array([[bonds > 0, bonds < 0], [bonds < 0, bonds > 0]], format="csr")
    if_up, if_down = np.split(connected_components(ties)[1], 2)
    is_up = if_up < if_down
    return is_up[:-1] == is_up[-1]


@_guess.register
def _guess_codes(
    coding: Categories, matrix: sparse.csr_array, bias: np.ndarray
) -> np.ndarray | None:
    """Give each unit that no positive term needs the first of its states that nothing bans."""
    bits = (bias > 0) | ((matrix > 0).sum(axis=1) > 0)
    n_on = np.bincount(coding.unit_of[bits], minlength=coding.n_units)
    if n_on.max() > 1 or (bits & ~coding.allowed).any():
        return None
    is_banned = ~coding.allowed | (bias < 0) | ((matrix < 0) @ bits)
    starts = coding.starts
    for unit in np.flatnonzero(n_on[: len(coding.n_states)] == 0):
        bit = starts[unit] + is_banned[starts[unit] : starts[unit + 1]].argmin()
        if is_banned[bit]:
            return None
        bits[bit] = True
        is_banned[matrix.indices[matrix.indptr[bit] : matrix.indptr[bit + 1]]] = True
    return bits
