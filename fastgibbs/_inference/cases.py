"""What both approximations share: their starts and clamps, and the loop to a fixed point."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgibbs._chains.contracts import SLICE_NS
from fastgibbs._checks import check_count, check_memory, check_number, check_threads
from fastgibbs._models import Coding, Marginals, Model, low_value, n_visible
from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.units.binary import check_values
from fastgibbs._sampling.trace import MixingWarning


@dataclass(frozen=True)
class Cases:
    """A row for each clamp or start."""

    start: np.ndarray  # (row, bit): the probability of being on; uniform where none is given
    held: np.ndarray  # (row, bit) bool
    is_batch: bool

    def shaped(self, **rows: np.ndarray) -> dict[str, Any]:
        """Return results as the caller gave the cases: with a first axis, or without."""
        if self.is_batch:
            return rows
        return {name: row[0] if row.ndim > 1 else row.item() for name, row in rows.items()}


def check_cases(model: Model, init: Any, clamp: Any) -> Cases:
    """Check `init` and `clamp`, either of which may leave the hidden units out."""
    low, n, coding = low_value(model), model.n_units, model._coding
    mask = np.zeros(n, bool) if clamp is None else as_numbers(clamp, "clamp")
    if mask.dtype != bool:
        raise TypeError(f"clamp must be a boolean mask, got {mask.dtype}")
    if init is None and mask.any():
        raise ValueError("clamp holds units at their init values, so pass init too")
    _check_rows(model, mask, "clamp")
    uniform = np.full(n, 0.5) if coding.is_binary else coding.softmax(np.zeros(coding.n_bits))[0]
    means = low + (1 - low) * uniform if init is None else _check_means(model, init)
    mask = coding.spread(mask)
    counts = len(np.atleast_2d(means)), len(np.atleast_2d(mask))
    if 1 not in counts and counts[0] != counts[1]:
        raise ValueError(
            f"init has {counts[0]:,} rows and clamp {counts[1]:,}; give as many or one"
        )
    check_memory(40 * max(counts) * coding.n_bits, f"{max(counts):,} rows", "pass fewer at a time")
    if not ((means >= low) & (means <= 1)).all():
        raise ValueError(f"init must hold states or means from {low} to 1, with no NaN")
    start, held = np.tile(uniform, (max(counts), 1)), np.zeros((max(counts), coding.n_bits), bool)
    start[:, : means.shape[-1]], held[:, : mask.shape[-1]] = (means - 1.0 * low) / (1 - low), mask
    if held[:, means.shape[-1] :].any():
        raise ValueError(f"clamp holds hidden units, so init must give all {n} units")
    check_values(low + (1 - low) * start[held], "init, where it is clamped,", low)
    if not coding.is_binary:
        coding.check_allowed(held & (start > 0), "init, where it is clamped,")
    return Cases(start, held, max(means.ndim, mask.ndim) == 2)


def _check_rows(model: Model, array: np.ndarray, name: str) -> np.ndarray:
    n = model.n_units
    if array.ndim not in (1, 2) or array.shape[-1] not in (n, n_visible(model)) or not array.size:
        raise ValueError(
            f"{name} must be one row or several, of all {n} units or of the "
            f"{n_visible(model)} visible ones; got shape {array.shape}"
        )
    return array


def _check_means(model: Model, init: Any) -> np.ndarray:
    """Return `init` in the model's own values, or over z if it has categorical units."""
    low, coding = low_value(model), model._coding
    if coding.is_binary:
        means = low + (1 - low) * init.marginals if isinstance(init, Marginals) else init
        return _check_rows(model, as_numbers(means, "init"), "init")
    if not isinstance(init, Marginals):
        codes = _check_rows(model, as_numbers(init, "init"), "init")
        check_memory(40 * codes.size / codes.shape[-1] * coding.n_bits, "init", "pass fewer rows")
        return coding.to_bits(codes, "init")
    on = init.marginals
    fits = on.ndim in (1, 2) and on.size and on.shape[-1] == coding.n_bits
    if not fits or not np.allclose((on @ coding.members)[..., : len(coding.n_states)], 1):
        raise ValueError(f"init must be a result for a model with the units and states of {model}")
    return on


class Iteration:
    """The checked settings of a search for a fixed point."""

    def __init__(self, tolerance: object, max_sweeps: object, threads: object) -> None:
        self.tolerance = check_number(tolerance, "tolerance", 0.0)
        self.max_sweeps, self.threads = (
            check_count(max_sweeps, "max_sweeps"),
            check_threads(threads),
        )

    def run(self, kernel: Callable[..., None], n_rows: int, sweep_ns: float) -> np.ndarray:
        """Call a kernel in slices, so that Ctrl-C is heard, and return which rows converged."""
        changes, at_once = np.full(n_rows, np.inf), max(1, int(SLICE_NS / sweep_ns))
        for done in range(0, self.max_sweeps, at_once):
            n = min(at_once, self.max_sweeps - done)
            kernel(
                changes, self.tolerance, n, items=n_rows, item_ns=n * sweep_ns, threads=self.threads
            )
            if (changes <= self.tolerance).all():
                break
        return changes <= self.tolerance

    def warn(self, converged: np.ndarray, what: str, remedy: str) -> None:
        """Tell the public function's caller of rows that found no fixed point."""
        if not converged.all():
            rows = f" in {(~converged).sum():,} of {len(converged):,} rows" * (len(converged) > 1)
            message = f"{what} did not converge{rows} within {self.max_sweeps:,} sweeps; {remedy}"
            warnings.warn(message, MixingWarning, stacklevel=3)


def entropy(p: np.ndarray) -> np.ndarray:
    """Return the entropy of coins."""
    from scipy.special import entr

    return entr(p) + entr(1 - p)


def total_entropy(coding: Coding, on: np.ndarray) -> np.ndarray:
    """Return the entropy of each row of independent units, given (row, bit) probabilities."""
    from scipy.special import entr

    states, coins = np.split(on, [coding.n_bits - coding.n_binary], axis=1)
    return entr(states).sum(axis=1) + entropy(coins).sum(axis=1)
