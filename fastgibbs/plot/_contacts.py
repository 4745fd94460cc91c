"""Contact maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._checks import check_number
from fastgibbs._models import Model, Potts
from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.columns import Name
from fastgibbs._models.contacts import top_pairs
from fastgibbs.plot._axes import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HIT = "#2166ac"
_MISS = "#d6301d"
_NAMES_SHOWN = 30


def contacts(
    scores: Potts | ArrayLike,
    distances: ArrayLike | None = None,
    *,
    n_pairs: int | None = None,
    separation: int = 4,
    cutoff: float = 8.0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the pairs of sites with the highest scores as a contact map.

    The axes show a model's names, such as residue numbers, and otherwise count from 1.
    With a known structure, its contacts are grey, and each pair is marked as a hit or a miss.

    Parameters
    ----------
    scores : Potts or array_like, shape (n_sites, n_sites)
        A model, whose `coupling_scores` are used, or the scores above the diagonal. A pair
        with the score -inf is not drawn.
    distances : array_like, shape (n_sites, n_sites), optional
        The true distances, with NaN where they are unknown, or bools that mark the contacts.
        The matrix must be symmetric.
    n_pairs : int, optional
        How many pairs to draw; by default as many as there are sites.
    separation : int, default 4
        Only pairs more than this many residues apart are drawn, going by a model's residue numbers.
    cutoff : float, default 8
        Sites are in contact if their distance is less than this. The default is for angstroms.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import fastgibbs as fg
    >>> ax = fg.plot.contacts(fg.Potts.lattice((6, 6), 3))
    """
    names = numbers = None
    if isinstance(scores, Potts):
        names = scores.names
        numbers = scores._columns.positions or names
        scores = scores.coupling_scores()
    elif isinstance(scores, Model) or hasattr(scores, "model"):
        raise TypeError(
            "scores must be a Potts model, such as fit_network(...).model, or a matrix; "
            f"got {type(scores).__name__}"
        )
    matrix = as_numbers(scores, "scores").astype(float)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise ValueError(f"scores must be a square matrix, got shape {matrix.shape}")
    if np.isnan(np.triu(matrix, 1)).any():
        raise ValueError("scores has NaN; give a pair that should not be drawn the score -inf")
    n_sites = len(matrix)
    pairs = top_pairs(matrix, n_pairs, separation, numbers)
    truth = None if distances is None else _true_contacts(distances, n_sites, cutoff)

    ax = new_axes((5.5, 5.8)) if ax is None else ax
    limits = (0.5, n_sites + 0.5)
    size = np.clip((240 / n_sites) ** 2, 2, 60)

    def mark(chosen: Any, label: str, **style: Any) -> None:
        i, j = (sites[chosen] + 1 for sites in pairs)
        if len(i):
            ax.scatter(np.r_[i, j], np.r_[j, i], size, label=f"{label} ({len(i)})", **style)

    if truth is None:
        mark(slice(None), "top pairs", color=_HIT)
    else:
        extent = (*limits, *limits[::-1])
        ax.imshow(truth, "gray_r", vmin=0, vmax=5, extent=extent, interpolation="nearest")
        mark(truth[pairs] == 1, "in contact", color=_HIT)
        mark(truth[pairs] == 0, "not in contact", color=_MISS, marker="x")
        mark(np.isnan(truth[pairs]), "unknown", edgecolor="black", facecolor="none")
    ax.plot(limits, limits, color="grey", linewidth=0.6)
    ax.set(xlim=limits, ylim=limits[::-1], xlabel="site", ylabel="site", aspect="equal")
    ax.locator_params(integer=True)
    name_sites(ax, names)
    if len(pairs[0]):
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def name_sites(ax: Axes, names: Sequence[Name] | None) -> None:
    """Mark a contact map's axes with the numbers of the sites, or with names if they fit."""
    if names is None:
        return
    places = range(1, len(names) + 1)
    if all(isinstance(name, int) for name in names):
        numbers: dict[float, str] = dict(zip(places, map(str, names), strict=True))
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_formatter(lambda place, _: numbers.get(place, ""))
    elif len(names) <= _NAMES_SHOWN:
        ax.set_xticks(places, list(map(str, names)), rotation=90, parse_math=False)
        ax.set_yticks(places, list(map(str, names)), parse_math=False)
        ax.set(xlabel="", ylabel="")


def _true_contacts(distances: ArrayLike, n_sites: int, cutoff: float) -> np.ndarray:
    """Return 1 for a contact, 0 for none, and NaN where it is unknown."""
    matrix = as_numbers(distances, "distances")
    cutoff = check_number(cutoff, "cutoff", 0)
    if matrix.shape != (n_sites, n_sites):
        raise ValueError(f"distances must have shape {(n_sites, n_sites)}, got {matrix.shape}")
    if not np.allclose(matrix, matrix.T, equal_nan=True):
        raise ValueError("distances must be symmetric; fill in both triangles")
    if matrix.dtype == bool:
        return matrix.astype(float)
    if cutoff > 1 and np.isin(matrix, (0, 1)).all():
        raise ValueError("distances holds only 0 and 1; if those mark contacts, pass them as bools")
    return np.where(np.isnan(matrix), np.nan, matrix < cutoff)
