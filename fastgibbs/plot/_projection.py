"""Samples beside data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from fastgibbs._chains.engines.row_groups import principal_components
from fastgibbs._models.arrays import as_numbers, check_finite
from fastgibbs._models.categories import encode_categories, has_categories
from fastgibbs._models.units import MAX_STATES, Categories
from fastgibbs._sampling.trace import Trace
from fastgibbs.plot._axes import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_SHOWN, _MOST_VALUES = 4000, 2**25
_SEARCHED, _BINS = 16, 40  # components, so that the first two are accurate
_GREY = 100  # beside binary samples, data that passes this holds grey levels


def projection(samples: Any, data: Any, *, ax: Axes | None = None) -> Axes:
    """Draw samples and data on the data's first two principal components, with their histograms.

    A cluster that the model has lost, or given the wrong weight, shows at a glance.

    Parameters
    ----------
    samples : Trace or array_like, shape (..., n_units)
        States of the model. Units past the data's columns are hidden, and are left out.
    data : array_like, data frame or sparse matrix, shape (n_rows, n_visible)
        Whole numbers that pass 1 count as the codes of categories, and are coded one-hot.
        Of either table, at most 4,000 evenly spaced rows are used.
    ax : matplotlib.axes.Axes, optional
        The histograms go above it and to its right.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> data = [[1, 1, 0], [1, 1, 1], [0, 0, 0], [0, 0, 1]]
    >>> ax = fg.plot.projection(fg.sample(fg.RBM([[4.0], [4.0], [0.0]], [-2, -2, 0], -4), 10), data)
    """
    if isinstance(samples, Trace):
        samples = samples.window(-max(_ROWS_SHOWN // samples.n_chains, 1)).states
    data = _some_rows(encode_categories(data).codes if has_categories(data) else data, "data")
    samples = _some_rows(samples, "samples")
    if samples.shape[1] < data.shape[1]:
        raise ValueError(
            f"samples have {samples.shape[1]} units, and data has {data.shape[1]} columns; "
            "pass the samples first"
        )
    data, samples = _as_points(data, samples[:, : data.shape[1]])
    found = principal_components(data, _SEARCHED, np.random.default_rng(0)).directions[:, :2]
    plane = np.pad(found, ((0, 0), (0, 2 - found.shape[1])))
    clouds = {"data": data, "samples": samples}
    clouds = {name: (rows - data.mean(axis=0)) @ plane for name, rows in clouds.items()}
    edges = [list(np.histogram_bin_edges(x, _BINS)) for x in np.concatenate([*clouds.values()]).T]

    ax = new_axes((5.5, 5.5)) if ax is None else ax
    top = ax.inset_axes((0, 1.02, 1, 0.2), sharex=ax)
    right = ax.inset_axes((1.02, 0, 0.2, 1), sharey=ax)
    for (name, points), colour in zip(clouds.items(), ("grey", "C3"), strict=True):
        ax.plot(*points.T, ".", color=colour, markersize=3, alpha=0.4, label=name)
        style: dict[str, Any] = {"density": True, "color": colour, "histtype": "step"}
        top.hist(points[:, 0], edges[0], **style)
        right.hist(points[:, 1], edges[1], orientation="horizontal", **style)
    top.set_axis_off()
    right.set_axis_off()
    ax.set(xlabel="first principal component", ylabel="second principal component")
    ax.legend(markerscale=3)
    return ax


def _some_rows(table: Any, name: str) -> np.ndarray:
    """Return evenly spaced rows of a table, or of states with any leading axes."""
    table = table.tocsr() if sparse.issparse(table) else as_numbers(table, name)
    if table.ndim < 2 or 0 in table.shape:
        raise ValueError(f"{name} must have rows and columns, got shape {table.shape}")
    table = table.reshape(-1, table.shape[-1])
    n_rows = min(table.shape[0], _ROWS_SHOWN, max(_MOST_VALUES // table.shape[1], 2))
    rows = table[np.linspace(0, table.shape[0] - 1, n_rows, dtype=int)]
    return check_finite(
        (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float32), name
    )


def _as_points(data: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both tables as they are, or one-hot if they hold codes."""
    both = np.concatenate([data, samples])
    if data.max() > _GREY and samples.max() <= 1:
        raise ValueError(
            f"data goes up to {data.max():g}, and the samples are binary; scale grey levels with "
            "data / 255"
        )
    if both.min() >= 0 and 1 < both.max() < MAX_STATES and not (both % 1).any():
        coding = Categories(both.max(axis=0).astype(np.int64) + 1)
        both = coding.to_bits(both, "data").astype(np.float32)
    return both[: len(data)], both[len(data) :]
