"""What all energy models have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._models.arrays import Matrix
from fastgibbs._models.centres import Centres
from fastgibbs._models.coding import Coding
from fastgibbs._models.data import data_blocks, map_rows

if TYPE_CHECKING:
    from fastgibbs._models.pairwise import BoltzmannMachine, Ising


class Model(ABC):
    """A distribution ``p(x) = exp(-beta E(x)) / Z`` over discrete units."""

    __slots__ = ("_own_centres",)
    _own_centres: Centres
    _low: ClassVar[int] = 0
    _is_rbm: ClassVar[bool] = False  # whether its matrix joins a visible layer to a hidden one
    _keywords: ClassVar[tuple[str, ...]]

    @property
    @abstractmethod
    def n_units(self) -> int:
        """The number of units, hidden ones included."""

    def energy(self, states: ArrayLike) -> np.ndarray:
        """Return the energy of each state.

        Parameters
        ----------
        states : array_like, shape (..., n_units)
            States in the model's own values, visible units first.

        Returns
        -------
        ndarray of float64, shape (...)

        Examples
        --------
        >>> import fastgibbs as fg
        >>> fg.Ising([[0, 1], [1, 0]]).energy([[1, 1], [1, -1]])
        array([-1.,  1.])
        """
        return map_rows(
            self._energy, states, "states", low=self._low, width=self.n_units, coding=self._coding
        )

    @property
    def _coding(self) -> Coding:
        """How the units lie in the bits of a state."""
        return Coding(n_binary=self.n_units)

    @property
    def _n_bits(self) -> int:
        """The width of a packed state."""
        return self.n_units

    @property
    def _centres(self) -> Centres | None:
        """The centres of the modes, if a fit found that chains need jumps between them."""
        return getattr(self, "_own_centres", None)

    @property
    def _over_bits(self) -> Any:
        """The binary model that has the same energies on this one's allowed states, as bits."""
        return self

    @abstractmethod
    def _energy(self, states: np.ndarray) -> np.ndarray:
        """Return the energies of checked float64 (n, bit) states; codes come one-hot."""

    @abstractmethod
    def _pairwise(self) -> tuple[Matrix, np.ndarray, float]:
        """Return M, a and the offset of ``E = -x'Mx/2 - a'x + offset``; x is the values, or z."""

    @abstractmethod
    def _given(self, free: np.ndarray, state: np.ndarray) -> Model:
        """Return the model of the units in the mask `free`, while the rest stay as in `state`."""

    @property
    def _widths(self) -> tuple[int, ...]:
        """How many units a state may give: all, or those from which the rest can be drawn."""
        return (self.n_units,)

    @property
    def _is_symmetric(self) -> bool:
        """Whether it is known that reversing all spins, or relabelling codes, keeps the energy."""
        return False

    def _equal_couplings(self) -> Matrix | None:
        """Return the (unit, unit) J of a standard Potts model, and None for any other model."""
        return None

    @abstractmethod
    def to_boltzmann(self) -> BoltzmannMachine:
        """Return the `BoltzmannMachine` that gives every state the same energy.

        Z stays the same too. A sparse model stays sparse. An RBM becomes dense, and keeps its
        count of hidden units.
        """

    @abstractmethod
    def to_ising(self) -> Ising:
        """Return the `Ising` model that gives every state the same energy, with -1 for 0.

        Z stays the same too. A sparse model stays sparse, and no unit is hidden any longer.
        """

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, because unpickled arrays would be writable.
        return _rebuild, (type(self), parameters(self), self._centres)


def _rebuild(kind: type[Model], keywords: dict[str, Any], centres: Centres | None = None) -> Model:
    return with_centres(kind(**keywords), centres)


def with_centres(new: Model, centres: Centres | None) -> Model:
    """Give a model that nobody else holds the centres of its modes, and return it."""
    if centres is not None:
        new._own_centres = centres.check_width(new._coding, n_visible(new))
    return new


def check_model(model: object) -> Model:
    """Return `model`, if it is one that has an energy."""
    if not isinstance(model, Model):
        hints = {
            "rbms": "; pass one of its .rbms, or use its .generate",
            "model": "; pass its .model",
        }
        hint = next((text for name, text in hints.items() if hasattr(model, name)), "")
        raise TypeError(
            "model must be an RBM, a BoltzmannMachine or an Ising model, or a Potts model or a "
            f"CategoricalRBM, got {type(model).__name__}{hint}"
        )
    return model


def check_binary(model: object, name: str) -> Model:
    """Return `model`, if all its units are binary, as the call or sampler `name` needs."""
    checked = check_model(model)
    if not checked._coding.is_binary:
        raise ValueError(f"{name} is for binary units only, and {model} has categorical ones")
    return checked


def low_value(model: Model) -> int:
    """Return the value of a unit that is off: 0, or -1 for spins."""
    return model._low


def n_visible(model: Model) -> int:
    """Return the number of units that data gives values for."""
    return getattr(model, "n_visible", model.n_units)


def visible_blocks(model: Model, data: Any, probabilities: bool = False) -> Iterator[np.ndarray]:
    """Return the `data_blocks` of rows of the model's visible units; codes become one-hot."""
    return data_blocks(
        data,
        low=model._low,
        width=n_visible(model),
        probabilities=probabilities,
        coding=model._coding,
    )


def matrix_of(model: Model) -> Matrix:
    """Return the weights or the couplings. Their `size` is the number of entries stored."""
    return getattr(model, model._keywords[0])


def parameters(model: Model) -> dict[str, Any]:
    """Return the keywords with which ``type(model)`` rebuilds the model."""
    return {name: getattr(model, name) for name in model._keywords}
