"""The terms of a QUBO, ``x'Qx``, in the signs of a Boltzmann machine."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._models.arrays import Matrix, own_csr, own_matrix


def qubo_terms(Q: Any) -> tuple[Matrix, np.ndarray]:
    """Return W and b with ``-x'Wx/2 - b'x = x'Qx`` for 0/1 units. W is sparse if Q is."""
    if isinstance(Q, dict):
        raise TypeError(
            "Q must be a square matrix; for a dict of pairs use "
            "fastgibbs.interop.dimod.from_bqm(dimod.BQM.from_qubo(Q))"
        )
    matrix: Matrix = own_csr(Q, "Q") if sparse.issparse(Q) else own_matrix(Q, "Q", "(n, n)")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"Q must be square, got shape {matrix.shape}")
    diagonal = matrix.diagonal()
    pairs = (sparse.diags_array if sparse.issparse(matrix) else np.diag)(diagonal) - matrix
    with np.errstate(over="ignore"):  # The model refuses what is not finite.
        return pairs + pairs.T, 0.0 - diagonal
