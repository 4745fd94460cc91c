"""The penalized fit of a Potts model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np

from fastgibbs._checks import check_memory
from fastgibbs._learning.networks.degenerate import name_pairs
from fastgibbs._learning.networks.errors import JITTER
from fastgibbs._learning.networks.index import BlockIndex
from fastgibbs._learning.networks.lbfgs import history_length
from fastgibbs._learning.networks.network import IsingErrors
from fastgibbs._learning.networks.potts.persistent import PersistentLikelihood
from fastgibbs._learning.networks.potts.pseudolikelihood import (
    PottsPseudolikelihood,
    softmax_residuals,
)
from fastgibbs._learning.networks.problem import WEAK_PRIOR, NetworkProblem, Objective, Residuals
from fastgibbs._learning.networks.rows import CountedRows
from fastgibbs._models import Categories, Potts
from fastgibbs._models.units import MAX_STATES

# For each coupling into a unit's field. Contacts are alike from 0.02 to 0.08. New samples need a
# weaker prior to have the data's correlations, but one much below this lets the model learn single
# rows, in which its chains stick.
_RIDGE_PER_INPUT = {"pseudolikelihood": 0.03, "likelihood": 0.002}
_SINGLE_PRECISION = 2**15  # the number of parameters from which they are float32
_SUMMED_TERMS = 2**22


@dataclass(frozen=True, eq=False)
class PottsProblem(NetworkProblem[BlockIndex]):
    """Blocks keep sums of 0, unless a lasso picks the gauge."""

    weight_unit: float = 1.0  # the user's row weight that counts as 1 in `rows`

    max_completions = 2**13  # a deep family has fewer copies of each row, and averages more steps

    @classmethod
    def of(cls, rows: CountedRows, edges: np.ndarray, l1: float, threads: int | None) -> Self:
        # Weights that were scaled to a sum of 1 must not leave the prior to outweigh all the rows.
        weight_unit = min(1.0, float(rows.counts.max()))
        if weight_unit < 1:
            rows = replace(rows, counts=rows.counts / weight_unit)
        index = BlockIndex(cast(Categories, rows.coding), edges, threads)
        is_single = index.size >= _SINGLE_PRECISION and not l1
        per_parameter = 4 * (10 + 2 * history_length(index.size)) if is_single else 400
        n_bytes = per_parameter * index.size + 16 * index.n_bits**2
        check_memory(n_bytes, f"a fit of {index.size:,} parameters", "fit fewer columns or states")
        zeros = np.broadcast_to(np.float32(0) if is_single else np.float64(0), index.size)
        return cls(rows, index, zeros, zeros, threads, weight_unit=weight_unit)

    def default_l2(self, method: str) -> float:
        free_states = self.index.coding.n_states - 1
        n_inputs = free_states[self.index.first].sum() + free_states[self.index.second].sum()
        ridge = _RIDGE_PER_INPUT[method] * float(n_inputs / self.index.n_units)
        return max(ridge, WEAK_PRIOR**-2) / self.rows.total

    def has_empty_cell(self) -> np.ndarray:
        codes = self.rows.codes
        holes = self.rows.holes()
        n_shown = np.zeros(self.index.n_edges, int)
        for edge, (i, j) in enumerate(zip(self.index.first, self.index.second, strict=True)):
            pairs = codes[i] * np.uint16(MAX_STATES) + codes[j]
            n_shown[edge] = len(np.unique(pairs[~(holes[i] | holes[j])]))
        return n_shown < self.index.block_sizes()

    def independent(self) -> np.ndarray:
        theta = np.zeros(self.index.size, self.ridge.dtype)
        theta[: self.index.n_bits] = np.log(self.rows.means)
        self.index.centre_fields(theta)
        return theta

    def noise(self) -> np.ndarray:
        return np.sqrt(self.index.independent_sums(self.rows, self.ridge.dtype))

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        index = self.index
        result = gradient.copy()
        index.centre_fields(result)
        index.add_outer(result, -result[: index.n_bits], self.rows.means)
        if not self.has_lasso:
            index.centre_blocks(result)
        return result

    def uncentred(self, step: np.ndarray) -> np.ndarray:
        index = self.index
        result = step.copy()
        if not self.has_lasso:
            index.centre_blocks(result)
        result[: index.n_bits] -= index.product(result, self.rows.means)
        index.centre_fields(result)
        return result

    @property
    def affordable_terms(self) -> int:
        return _SUMMED_TERMS

    def pseudolikelihood(self, rows: CountedRows) -> Objective:
        return partial(PottsPseudolikelihood(rows, self.threads), self.index)

    def sampled_likelihood(self, seed: int) -> PersistentLikelihood:
        return PersistentLikelihood(self, seed)

    def affords(self, errors: str) -> bool:
        """Under a lasso, the gauge itself depends on the data."""
        return not self.has_lasso

    def invert(self, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        basis = self.index.zero_sum_basis()
        inner = basis.T @ (information + np.diag(self.ridge + JITTER)) @ basis
        influence = basis @ np.linalg.inv(inner) @ basis.T
        return influence, influence.diagonal().copy()

    def residuals(self, theta: np.ndarray) -> Residuals:
        return softmax_residuals(self.index, theta)

    def undetermined(self, variances: np.ndarray, sampled: bool) -> np.ndarray:
        # With two states, a weight of the 0/1 model is four times an entry of the block.
        return self._runs_off(16 * variances, sampled) & (self.ridge < self.weak_ridge / 2)

    def describe_empty_cells(self, names: list[str], used: np.ndarray, penalized: bool) -> str:
        """Empty cells are usual here, so they get a warning only if there is no penalty."""
        index = self.index
        has_weak_prior = self.ridge[index.offsets[:-1]] > 0
        if penalized or not has_weak_prior.any():
            return ""
        return (
            "these pairs of columns never show some pair of states: "
            f"{name_pairs(names, index.first[has_weak_prior], index.second[has_weak_prior])}. The "
            "data put no bound on such a coupling, so a weak prior holds their blocks"
        )

    def user_model(self, theta: np.ndarray) -> Potts:
        return self.index.model(theta)

    def user_errors(self, variances: np.ndarray) -> IsingErrors:
        return IsingErrors(*self._split_errors(variances / self.weight_unit))
