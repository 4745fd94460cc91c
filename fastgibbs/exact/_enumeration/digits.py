"""How the states of a few units are numbered: in mixed radix, with unit 0 as the fastest digit.

A binary unit has two states and one bit. A categorical unit has a bit for each state. Forbidden
states and their bits are left out, so that every weight in a table is positive.
"""

import math
from functools import cached_property

import numpy as np

from fastgibbs._models import Coding


class Digits:
    """Units that have `radices` states and `widths` bits. Their last states each turn a bit on."""

    def __init__(self, radices: np.ndarray, widths: np.ndarray) -> None:
        self.radices = radices
        self.widths = widths

    @classmethod
    def binary(cls, n_units: int) -> "Digits":
        return cls(np.full(n_units, 2), np.ones(n_units, np.int64))

    @classmethod
    def of(cls, coding: Coding, with_forbidden: bool = False) -> "Digits":
        """Return the digits of all of a model's units."""
        counted = coding.allowed | with_forbidden
        widths = np.add.reduceat(counted, coding.starts[:-1], dtype=np.int64)
        n_without_bit = coding.n_values - coding.sizes  # a binary unit that is off
        return cls(widths + n_without_bit, widths)

    def __len__(self) -> int:
        return len(self.radices)

    def __getitem__(self, units: slice | np.ndarray) -> "Digits":
        return Digits(self.radices[units], self.widths[units])

    def repeated(self, n_replicas: int) -> "Digits":
        """Return the digits of the joint states of replicas, of which the first is the fastest."""
        return Digits(np.tile(self.radices, n_replicas), np.tile(self.widths, n_replicas))

    @property
    def log2_states(self) -> float:
        """The size of the space, in binary units. It can be asked of any number of units."""
        return float(np.log2(self.radices).sum())

    @cached_property
    def n_states(self) -> int:
        return math.prod(self.radices.tolist())

    @cached_property
    def strides(self) -> np.ndarray:
        """What each unit's digit counts for in an index."""
        return np.cumprod(self.radices) // self.radices

    @cached_property
    def starts(self) -> np.ndarray:
        """The first bit of each unit, and then the number of bits."""
        return np.append(0, np.cumsum(self.widths))

    @cached_property
    def unit_of(self) -> np.ndarray:
        """The unit that each bit belongs to."""
        return np.arange(len(self)).repeat(self.widths)

    @cached_property
    def digit_of(self) -> np.ndarray:
        """The digit that turns each bit on."""
        return np.arange(self.starts[-1]) + (self.radices - self.starts[1:])[self.unit_of]

    @property
    def places(self) -> np.ndarray:
        """What each bit adds to an index."""
        return self.digit_of * self.strides[self.unit_of]

    def count_text(self) -> str:
        """Return the number of states, for a message."""
        size = self.log2_states
        return f"{self.n_states:,}" if size <= 40 else f"about 2**{size:.0f}"

    def size_text(self) -> str:
        """Return the numbers of units and of states, for a message."""
        return f"{len(self):,} units with {self.count_text()} states"

    def n_leading(self, at_most: int) -> int:
        """Return how many leading units have at most so many states together."""
        return int(np.count_nonzero(np.cumsum(np.log2(self.radices)) <= math.log2(at_most) + 1e-9))

    def bits_in(self, units: slice | np.ndarray) -> np.ndarray:
        """Return the numbers of the bits of some units, in the order of those units."""
        part = self[units]
        shifts = self.starts[:-1][units] - part.starts[:-1]
        return np.arange(part.starts[-1]) + shifts[part.unit_of]

    def codes(self, indices: np.ndarray) -> np.ndarray:
        """Return the (..., unit) digits of the states with these indices."""
        return np.asarray(indices)[..., None] // self.strides % self.radices

    def bits(self, indices: np.ndarray) -> np.ndarray:
        """Return the states with these indices as (..., bit) bools."""
        return self.codes(indices)[..., self.unit_of] == self.digit_of

    def values(self, indices: np.ndarray, low: int = 0) -> np.ndarray:
        """Return the same as float64, with `low` for a bit that is off."""
        return np.where(self.bits(indices), 1.0, low)

    def index(self, bits: np.ndarray) -> np.ndarray:
        """Return the index of each state of (..., bit) bools."""
        return bits @ self.places

    def sums(self, coefficients: np.ndarray, low: int = 0) -> np.ndarray:
        """Return ``sum_i coefficients[..., i] x_i`` for every state's bits x, along the last axis.

        The table grows unit by unit, so that an entry costs about one addition.
        """
        sums = np.empty((*coefficients.shape[:-1], self.n_states))
        sums[..., 0] = low * coefficients.sum(axis=-1)
        steps = (1 - low) * coefficients
        end = 0  # of the bits so far
        done = 1  # the number of states of the units so far
        for radix, width in zip(self.radices.tolist(), self.widths.tolist(), strict=True):
            end += width
            for digit in range(radix - 1, radix - width - 1, -1):  # digit 0 overwrites the source
                step = steps[..., end - radix + digit, None]
                np.add(sums[..., :done], step, out=sums[..., digit * done : (digit + 1) * done])
            done *= radix
        return sums


def limit_text(n_units: int) -> str:
    """Return the limit of as many states as so many binary units have, for a message."""
    return f"{n_units} binary units, or {2**n_units:,} states"
