"""dimod's constrained models as a model and linear constraints on 0/1 units."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._minimization.constraints import RowsWithTolerance
from fastgibbs._models import BoltzmannMachine

# dimod takes a constraint as met if it is off by at most ``atol + rtol * abs(rhs)``.
_ATOL = 1e-8
_RTOL = 1e-6


def from_cqm(cqm: Any) -> tuple[BoltzmannMachine, RowsWithTolerance, np.ndarray]:
    """Return the objective, a row for each constraint and fixed bit, and which are spins.

    Unit i is ``cqm.variables[i]``, and is 1 where a spin is +1. There must be a variable.
    """
    kinds = [cqm.vartype(variable).name for variable in cqm.variables]
    least, most = np.array([(cqm.lower_bound(v), cqm.upper_bound(v)) for v in cqm.variables]).T
    for variable, kind, is_bit in zip(cqm.variables, kinds, (least > -1) & (most < 2), strict=True):
        if kind not in ("BINARY", "SPIN") and not (kind == "INTEGER" and is_bit):
            raise ValueError(f"variable {variable!r} is {kind}, and each must be BINARY or SPIN")
    unit = {variable: k for k, variable in enumerate(cqm.variables)}
    # Each variable's value is scale * unit + shift.
    is_spin = np.array(kinds) == "SPIN"
    scale = sparse.diags_array(1.0 + is_spin)
    shift = -1.0 * is_spin
    n = len(unit)

    linear = _rows([cqm.objective], unit).toarray()[0]
    terms = [(unit[u], unit[v], bias) for u, v, bias in cqm.objective.iter_quadratic()]
    first, second, biases = np.reshape(terms, (-1, 3)).T
    pairs = sparse.csr_array((biases, (first.astype(int), second.astype(int))), shape=(n, n))
    own = scale @ (linear + (pairs + pairs.T) @ shift)
    offset = float(cqm.objective.offset + shift @ (linear + pairs @ shift))
    model = BoltzmannMachine.from_qubo(scale @ pairs @ scale + sparse.diags_array(own), offset)

    constraints = list(cqm.constraints.values())
    for label, constraint in cqm.constraints.items():
        if constraint.lhs.num_interactions or constraint.lhs.is_soft():
            raise ValueError(
                f"constraint {label!r} must be linear and hard; move it to the objective"
            )
    matrix = _rows([constraint.lhs for constraint in constraints], unit)
    bounds = np.array([c.rhs - c.lhs.offset for c in constraints]) - matrix @ shift
    senses = np.array([constraint.sense.value for constraint in constraints], str)
    lower = np.where(senses == "<=", -np.inf, bounds)
    upper = np.where(senses == ">=", np.inf, bounds)
    tolerance = _ATOL + _RTOL * np.abs([constraint.rhs for constraint in constraints])
    fixed = np.flatnonzero(~is_spin & ((least > 0) | (most < 1)))  # as by an LP file's bounds
    rows = RowsWithTolerance(
        sparse.vstack([matrix @ scale, sparse.eye_array(n, format="csr")[fixed]], format="csr"),
        np.append(lower, least[fixed]),
        np.append(upper, most[fixed]),
        np.append(tolerance, np.zeros(len(fixed))),
    )
    return model, rows, is_spin


def _rows(expressions: list[Any], unit: dict[Hashable, int]) -> Any:
    """Return the linear terms of each expression as a sparse row."""
    terms = [
        (k, unit[v], bias) for k, one in enumerate(expressions) for v, bias in one.iter_linear()
    ]
    rows, columns, biases = np.reshape(terms, (-1, 3)).T
    places = rows.astype(int), columns.astype(int)
    return sparse.csr_array((biases, places), shape=(len(expressions), len(unit)))
