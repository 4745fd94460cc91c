"""Categorical units, whose values are the codes 0, 1, ... and whose bits are one-hot."""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fastgibbs._checks import check_count
from fastgibbs._kernels.base.groups import as_words
from fastgibbs._models.arrays import as_numbers, freeze
from fastgibbs._models.units.binary import binary_entropy
from fastgibbs._models.units.coding import Coding, count_bits, pack

MAX_STATES = 256


class Categories(Coding):
    """One or more categorical units with `n_states` each, and then `n_binary` units of 0 or 1.

    `forbidden` marks those of the categorical bits that are never on.
    """

    takes_any_bits = False
    bits_name = "one-hot bits"

    def __init__(
        self, n_states: np.ndarray, n_binary: int = 0, forbidden: np.ndarray | None = None
    ) -> None:
        self.n_states = n_states
        self.n_binary = n_binary
        self._forbidden = forbidden
        self.n_units = len(n_states) + n_binary
        self.n_bits = int(n_states.sum()) + n_binary

    @cached_property
    def allowed(self) -> np.ndarray:
        """Whether each bit may be on."""
        allowed = np.ones(self.n_bits, bool)
        if self._forbidden is not None:
            allowed[: len(self._forbidden)] = ~self._forbidden
        return freeze(allowed)

    @property
    def key(self) -> tuple[bytes, ...]:
        return self.n_states.tobytes(), self.allowed.tobytes()

    @property
    def dtype(self) -> type:
        return np.int8 if self.n_states.max() <= 128 else np.int16

    @cached_property
    def state_masks(self) -> np.ndarray:
        """(state, byte): the packed bits that stand for each code in the categorical units."""
        code_of = np.where(self.unit_of < len(self.n_states), self.code_of, -1)
        codes = range(self.n_states.max())
        return freeze(np.array([pack(code_of == k) for k in codes]))

    def leading(self, n_units: int) -> "Categories":
        n_states = self.n_states[:n_units]
        forbidden = ~self.allowed[: n_states.sum()]
        return Categories(n_states, n_units - len(n_states), forbidden)

    def bits_in(self, n_units: int) -> int:
        return int(self.starts[n_units])

    def spread(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.sizes[: values.shape[-1]], axis=-1)

    def of_units(self, spread: np.ndarray) -> np.ndarray:
        return spread[..., self.starts[:-1]]

    def check(self, codes: np.ndarray, name: str) -> np.ndarray:
        """Return (..., unit) codes as int16, if each is in its unit's range."""
        limits = self.n_values[: codes.shape[-1]]
        valid = (codes >= 0) & (codes < limits)
        if codes.dtype.kind == "f":
            valid &= codes == np.floor(codes)
        if not valid.all():
            at = np.unravel_index(np.argmin(valid), valid.shape)
            found = codes[at]
            unit = at[-1]
            fix = "codes are whole numbers that start at 0 and stay below n_states"
            if not np.isfinite(found):
                fix = "drop rows with missing values, or give those a code of their own"
            raise ValueError(
                f"{name} has {found} for unit {unit}, which is out of range: that unit has the "
                f"codes 0 to {limits[unit] - 1}; {fix}"
            )
        return codes.astype(np.int16)

    def to_bits(self, values: np.ndarray, name: str) -> np.ndarray:
        codes = self.check(values, name)
        n = len(self.n_states)
        bits = np.zeros((*codes.shape[:-1], self.bits_in(codes.shape[-1])), bool)
        np.put_along_axis(bits, self.starts[:n] + codes[..., :n], True, axis=-1)
        bits[..., self.starts[n] :] = codes[..., n:]
        return bits

    def to_inputs(self, values: np.ndarray, name: str, probabilities: bool = False) -> np.ndarray:
        return self.to_bits(values, name)

    def from_bits(self, bits: np.ndarray) -> np.ndarray:
        n = len(self.n_states)
        first_binary = self.starts[n]
        code_of = self.code_of[:first_binary].astype(np.uint8)
        states = bits[..., :first_binary].astype(np.uint8, copy=False) * code_of
        codes = np.add.reduceat(states, self.starts[:n], axis=-1, dtype=np.uint8)
        parts = codes, bits[..., first_binary:]
        return np.concatenate(parts, axis=-1, dtype=self.dtype, casting="unsafe")

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        codes: np.ndarray = np.empty((*packed.shape[:-1], self.n_units), self.dtype)
        rows = codes.reshape(-1, self.n_units)
        for part, bits in self._in_blocks(packed):
            rows[part] = self.from_bits(bits.view(np.uint8))
        return codes

    def _in_blocks(self, packed: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield some flattened rows at a time, as bools, which take far more room than codes."""
        rows = packed.reshape(-1, packed.shape[-1])
        at_once = 1 + 2**20 // self.n_bits
        for first in range(0, len(rows), at_once):
            part = slice(first, first + at_once)
            yield part, self.unpack_bits(rows[part])

    def check_allowed(self, bits: np.ndarray, name: str) -> np.ndarray:
        forbidden = np.flatnonzero(~self.allowed[: bits.shape[-1]])
        for bit in forbidden[np.nonzero(bits[..., forbidden])[-1][:1]]:
            raise ValueError(
                f"{name} has state {self.code_of[bit]} for unit {self.unit_of[bit]}, which the "
                "model forbids with a field of -inf"
            )
        return bits

    def forbids_more_than(self, other: Coding) -> bool:
        return bool((self.allowed < other.allowed).any())

    def check_packed(self, packed: np.ndarray, name: str) -> None:
        for _, bits in self._in_blocks(packed):
            self.check_allowed(bits, name)
            counts = np.add.reduceat(bits, self.starts[:-1], axis=1, dtype=np.int16)
            if (counts[:, : len(self.n_states)] != 1).any():
                raise ValueError(f"{name} does not give each categorical unit exactly one state")

    def independent(self, log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        on, log_normalizers = self.softmax(log_weights)
        return on, log_normalizers.sum(axis=-1) - (on * log_weights).sum(axis=-1)

    def log_normalizer(self, log_weights: np.ndarray) -> np.ndarray:
        return self.softmax(log_weights)[1].sum(axis=-1)

    def log_weights(self, probabilities: np.ndarray) -> np.ndarray:
        first_binary = self.bits_in(len(self.n_states))
        weights = np.array(probabilities)
        weights[..., first_binary:] /= 1 - weights[..., first_binary:]
        return np.log(weights)

    def mean_log_probability(self, shares: np.ndarray, probabilities: np.ndarray) -> float:
        binary = slice(self.bits_in(len(self.n_states)), None)
        of_off = (1 - shares[binary]) * np.log1p(-probabilities[binary])
        return float((shares * np.log(probabilities)).sum() + of_off.sum())

    @property
    def uniform(self) -> np.ndarray:
        return self.softmax(np.zeros(self.n_bits))[0]

    def likeliest(self, log_weights: np.ndarray) -> np.ndarray:
        """Of equally likely states, take the first."""
        n = len(self.n_states)
        end = self.starts[n]
        starts = self.starts[:n]
        bits = log_weights > 0
        of_states = np.where(self.allowed, log_weights, -np.inf)[..., :end]
        is_top = of_states == self.spread(np.maximum.reduceat(of_states, starts, axis=-1))
        first = np.minimum.reduceat(np.where(is_top, np.arange(end), end), starts, axis=-1)
        bits[..., :end] = np.arange(end) == self.spread(first)
        return bits

    def draw(self, probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        uniform = rng.random(self.n_units)
        n = len(self.n_states)
        starts = self.starts[: n + 1]
        first_binary = self.starts[n]
        weights = np.where(self.allowed, probabilities, 0.0)[:first_binary]
        ends = np.concatenate([[0.0], np.cumsum(weights)])
        low = ends[starts[:-1]]
        high = ends[starts[1:]]
        if not (low < high).all():
            raise ValueError("init gives a unit no state that the model allows")
        points = np.minimum(low + uniform[:n] * (high - low), np.nextafter(high, 0))
        bits = np.zeros(self.n_bits, bool)
        bits[np.searchsorted(ends, points, side="right") - 1] = True
        bits[first_binary:] = uniform[n:] < probabilities[first_binary:]
        return bits

    def draw_packed(
        self, probabilities: np.ndarray, n_rows: int, rng: np.random.Generator
    ) -> np.ndarray:
        of_units = np.split(probabilities, self.starts[1:-1])
        n = len(self.n_states)
        columns: list[np.ndarray] = [rng.choice(len(p), n_rows, p=p) for p in of_units[:n]]
        columns += [rng.random(n_rows) < p for p in of_units[n:]]
        return pack(self.to_bits(np.column_stack(columns), "states"))

    def random_packed(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        n = len(self.n_states)
        packed = rng.integers(0, 256, (n_rows, -(-self.n_bits // 8)), np.uint8)
        packed &= pack(self.unit_of >= n)
        allowed = np.flatnonzero(self.allowed)
        firsts = np.searchsorted(allowed, self.starts[: n + 1])
        at_once = 1 + 2**22 // self.n_bits
        for rows in np.split(packed, range(at_once, n_rows, at_once)):
            bits = np.zeros((len(rows), self.n_bits), bool)
            chosen = allowed[rng.integers(firsts[:-1], firsts[1:], (len(rows), n))]
            np.put_along_axis(bits, chosen, True, axis=1)
            rows |= pack(bits)
        return packed

    def to_probabilities(self, means: np.ndarray, name: str) -> np.ndarray:
        return self.to_bits(means, name)

    def entropy(self, probabilities: np.ndarray) -> np.ndarray:
        from scipy.special import entr

        of_states, of_binary = np.split(probabilities, [self.n_bits - self.n_binary], axis=-1)
        return entr(of_states).sum(axis=-1) + binary_entropy(of_binary).sum(axis=-1)

    @property
    def log_n_states(self) -> float:
        return float(self.log_normalizer(np.zeros(self.n_bits)))

    def varied_starts(self, field: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        totals = np.bincount(self.code_of, field * self.allowed)
        for code in np.argsort(-totals, kind="stable")[:2]:
            yield self.softmax(np.where(self.code_of == code, 40.0, 0.0))[0]
        while True:
            yield self.draw(self.uniform, rng)

    def magnetization(self, packed: np.ndarray) -> np.ndarray:
        """Return Potts' order parameter, which follows the share of the commonest code."""
        words = as_words(packed)
        most = reduce(np.maximum, (count_bits(words & mask) for mask in as_words(self.state_masks)))
        q = max(2, self.n_states.max())
        return (q * most / len(self.n_states) - 1) / (q - 1)

    def overlap(self, packed: np.ndarray, others: np.ndarray) -> np.ndarray:
        words = as_words(packed ^ others)
        categorical = np.bitwise_or.reduce(as_words(self.state_masks))  # two bits differ in each
        n_different = count_bits(words) - count_bits(words & categorical) / 2
        if_random = (1 - 1 / self.n_states).sum() + self.n_binary / 2
        return 1 - n_different / (if_random or 1.0)

    def mirror_images(self, packed: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the states under each rotation of the codes. All units have the same states."""
        codes = self.unpack(packed).astype(int)
        q = self.n_states[0]
        for shift in range(1, q):
            yield pack(self.to_bits((codes + shift) % q, "states"))


def check_n_states(n_states: Any, n_units: int | None = None, n_bits: int = 0) -> np.ndarray:
    """Return each unit's number of states. There are `n_units`, or else `n_bits` states in all."""
    if np.ndim(n_states) == 0:
        each = check_count(np.asarray(n_states).item(), "n_states", 1, MAX_STATES)
        counts = np.full(n_bits // each if n_units is None else n_units, each, np.int64)
    else:
        counts = as_numbers(n_states, "n_states")
        if counts.dtype.kind not in "iu" or counts.ndim != 1 or not counts.size:
            raise TypeError("n_states must be one integer, or a list of one for each unit")
        for end in counts.min(), counts.max():
            check_count(end, "n_states", 1, MAX_STATES)
    if n_units is not None and len(counts) != n_units:
        raise ValueError(
            f"n_states must be one number, or one for each of the {n_units} units; "
            f"got {len(counts)}"
        )
    if n_units is None and counts.sum() != n_bits:
        found = (
            f"adds up to {counts.sum()}" if np.ndim(n_states) else f"of {n_states} leaves a rest"
        )
        raise ValueError(
            f"the matrix has {n_bits} rows, which must be one for each state of each unit, "
            f"but n_states {found}"
        )
    return freeze(counts.astype(np.int64))
