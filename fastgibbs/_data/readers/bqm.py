"""dimod's binary quadratic models, whose energy is ``+h's + sum J s s + offset``."""

import io
import struct
from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy.sparse

from fastgibbs._data.readers.pairs import Labelled
from fastgibbs._extras import require
from fastgibbs._models import BoltzmannMachine, Ising

BQM_MAGIC = b"DIMODBQM"


def bqm_model(bqm: Any, order: list[Hashable]) -> Ising | BoltzmannMachine:
    """Return the sparse model of the same energy, with the variables in this order."""
    linear, (rows, columns, biases), offset = bqm.to_numpy_vectors(order)[:3]
    ends = (np.concatenate([rows, columns]), np.concatenate([columns, rows]))
    n = len(order)
    matrix = scipy.sparse.csr_array((-np.tile(biases, 2).astype(np.float64), ends), shape=(n, n))
    kind = Ising if bqm.vartype.name == "SPIN" else BoltzmannMachine
    return kind(matrix, -linear.astype(np.float64), offset=float(offset))


def read_bqm(content: bytes) -> Labelled:
    """Read what `BinaryQuadraticModel.to_file` writes."""
    dimod = require("dimod", "dimod")
    try:
        _check_neighbours(content)
        bqm = dimod.BinaryQuadraticModel.from_file(content)
    except (ValueError, TypeError, LookupError, ArithmeticError, struct.error) as error:
        raise ValueError(f"dimod cannot read this model, which may be damaged: {error}") from None
    return bqm_model(bqm, list(bqm.variables)), list(bqm.variables)


def _check_neighbours(content: bytes) -> None:
    """Check the sizes and the indices, which dimod's compiled code would trust."""
    from dimod.serialization.fileview import read_header

    stream = io.BytesIO(content)
    header = read_header(stream, BQM_MAGIC).data
    n_variables, n_pairs = header["shape"]
    if {header["itype"], header["ntype"]} - {"int32", "int64", "uint32", "uint64"}:
        raise ValueError("its indices are not integers")
    bias = np.dtype(header["dtype"])
    at = stream.tell() + bias.itemsize  # past the offset
    starts = np.frombuffer(content, f"{header['ntype']},{bias}", n_variables, at)
    pairs = np.frombuffer(content, f"{header['itype']},{bias}", 2 * n_pairs, at + starts.nbytes)
    bounds = np.append(starts["f0"], len(pairs)).astype(np.int64)
    neighbours = pairs["f0"]
    degrees = bounds[1:] - bounds[:-1]
    if (
        (degrees < 0).any()
        or degrees.sum() != 2 * n_pairs
        or ((neighbours < 0) | (neighbours >= n_variables)).any()
        or (neighbours == np.repeat(np.arange(n_variables), degrees)).any()
    ):
        raise ValueError("a variable's neighbours are out of range")
