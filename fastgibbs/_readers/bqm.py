"""dimod's binary quadratic models, whose energy is ``+h's + sum J s s + offset``."""

import struct
from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy.sparse

from fastgibbs._extras import require
from fastgibbs._models import BoltzmannMachine, Ising
from fastgibbs._readers.pairs import Labelled

BQM_MAGIC = b"DIMODBQM"


def bqm_model(bqm: Any, order: list[Hashable]) -> Ising | BoltzmannMachine:
    """Return the sparse model of the same energy, with the variables in this order."""
    linear, (rows, columns, biases), offset = bqm.to_numpy_vectors(order)[:3]
    ends, n = (np.concatenate([rows, columns]), np.concatenate([columns, rows])), len(order)
    matrix = scipy.sparse.csr_array((-np.tile(biases, 2).astype(np.float64), ends), shape=(n, n))
    kind = Ising if bqm.vartype.name == "SPIN" else BoltzmannMachine
    return kind(matrix, -linear.astype(np.float64), offset=float(offset))


def read_bqm(content: bytes) -> Labelled:
    """Read what `BinaryQuadraticModel.to_file` writes."""
    dimod = require("dimod", "dimod")
    try:
        bqm = dimod.BinaryQuadraticModel.from_file(content)
    except (ValueError, TypeError, LookupError, ArithmeticError, struct.error) as error:
        raise ValueError(f"dimod cannot read this model, which may be damaged: {error}") from None
    return bqm_model(bqm, list(bqm.variables)), list(bqm.variables)
