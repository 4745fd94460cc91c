"""What `posterior` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastgibbs._checks import Seed, check_count, check_threads, derive_seed, resolve_seed
from fastgibbs._diagnostics.mixing import doubts
from fastgibbs._learning.networks.layout import Layout
from fastgibbs._learning.networks.network import Edges, edge_table, tail_of
from fastgibbs._learning.networks.summed_rbm import layers_of
from fastgibbs._learning.networks.table import read_new_rows
from fastgibbs._learning.posterior import predictive
from fastgibbs._models import RBM, BoltzmannMachine
from fastgibbs._sampling.trace.arviz_export import to_arviz
from fastgibbs._sampling.trace.estimate import Estimate, estimate
from fastgibbs._sampling.trace.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws of the parameters of a model on 0/1 units, also where the data were -1 and +1.

    Attributes
    ----------
    weights : ndarray, shape (chain, draw, unit, unit), or (chain, draw, visible, hidden)
    bias : ndarray, shape (chain, draw, unit)
        An RBM's visible units come first.
    visible_bias, hidden_bias : ndarray
        The two parts of `bias`.
    names : list of str
        The names of the columns, or else their positions.
    converged : bool
        Whether the draws passed every check. If not, there was a warning.
    approximate : bool
        Whether auxiliary data stood in for the partition function.
    inner_sweeps : int or None
        If so, the sweeps that drew each auxiliary data set.
    seed : int
        The seed that repeats the run.
    """

    _theta: np.ndarray  # (chain, draw, parameter)
    _layout: Layout
    _sampler_doubts: list[str]
    names: list[str] = field(kw_only=True)
    approximate: bool = field(kw_only=True)
    inner_sweeps: int | None = field(kw_only=True)
    seed: int = field(kw_only=True)

    def __repr__(self) -> str:
        return (
            f"Posterior(n_chains={len(self._theta)}, n_draws={self._theta.shape[1]}, "
            f"n_visible={len(self.names)}, n_hidden={self._n_hidden}, "
            f"converged={self.converged}, approximate={self.approximate})"
        )

    @property
    def _n_hidden(self) -> int:
        return self._layout.n_units - len(self.names)

    def _weights_of(self, theta: np.ndarray) -> np.ndarray:
        if not self._n_hidden:
            return self._layout.split(theta)[0]
        weights = layers_of(self._layout, len(self.names), theta.reshape(-1, theta.shape[-1]))[0]
        return weights.reshape(*theta.shape[:-1], *weights.shape[1:])

    @cached_property
    def weights(self) -> np.ndarray:
        return self._weights_of(self._theta)

    @cached_property
    def bias(self) -> np.ndarray:
        return self._theta[..., : self._layout.n_units].copy()

    @property
    def visible_bias(self) -> np.ndarray:
        return self.bias[..., : len(self.names)]

    @property
    def hidden_bias(self) -> np.ndarray:
        return self.bias[..., len(self.names) :]

    @property
    def converged(self) -> bool:
        return not self._doubts

    @cached_property
    def _doubts(self) -> list[str]:
        return self._sampler_doubts + [
            doubt for name, value in self._estimates.items() for doubt in doubts(name, value)
        ]

    @cached_property
    def _estimates(self) -> dict[str, Estimate]:
        """Estimates of flat lists of quantities, none of which is constant by design."""
        n = self._layout.n_units
        series = {"weights": self._theta[..., n:], "bias": self._theta[..., :n]}
        if self._n_hidden:
            linked = np.unique(self._layout.i[n:])
            series = {
                "weight_norms": np.sqrt(np.square(self.weights).sum(axis=-1))[..., linked],
                "mean_fields": self.visible_bias + self.weights.sum(axis=-1) / 2,
                "singular_values": np.linalg.svd(self.weights, compute_uv=False),
            }
            rank = (series["singular_values"][0, 0] > 1e-9).sum()
            series["singular_values"] = series["singular_values"][..., :rank]
        return {name: estimate([x], x.shape) for name, x in series.items() if x.size}

    def summary(self) -> Summary:
        """Return the posterior means, with their Monte Carlo errors, ESS and R-hat.

        An RBM's hidden units may change places, and swap their 0 and 1. So its summary has
        quantities that stay the same when they do: the norm of the weights of each visible unit
        that has any, that unit's field if every hidden unit is half on, and the singular values of
        the weights.

        Returns
        -------
        dict of Estimate
            "weights" and "bias", shaped like one draw, with NaN for the errors of an entry that is
            held at 0; or "weight_norms", "mean_fields" and "singular_values".

        Examples
        --------
        >>> import fastgibbs as fg
        >>> draws = fg.posterior([[0, 0], [1, 1], [1, 1]], 200, seed=0)
        >>> bool(draws.summary()["weights"].rhat[0, 1] < 1.05)
        True
        """
        result = Summary(self._estimates)
        if not self._n_hidden and (flat := result.get("weights")):
            edges = self._layout.keep(self._layout.is_edge)
            held = np.where(edges.square(edges.is_edge), 0.0, np.nan)
            figures = (edges.square(x) + held for x in (flat.stderr, flat.ess, flat.rhat))
            stderr, ess, rhat = figures
            result["weights"] = Estimate(
                edges.square(flat.value), stderr, ess, rhat, flat.batch_size
            )
        return result

    def edges(self, level: float = 0.95) -> Edges:
        """List the weights with their posterior means, spreads and central intervals.

        Parameters
        ----------
        level : float, default 0.95
            The posterior probability of each interval.

        Returns
        -------
        list of named tuples ``(first, second, estimate, stderr, low, high)``
            The largest come first. It prints as a table, and ``pandas.DataFrame`` takes it.

        Examples
        --------
        >>> import fastgibbs as fg
        >>> (edge,) = fg.posterior([[0, 0], [1, 1]] * 20, 200, seed=0).edges()
        >>> edge.low > 0
        True
        """
        if self._n_hidden:
            raise ValueError("an RBM has no edges between columns; see summary() and weights")
        (n, i, j), tail = self._layout, tail_of(level)
        x = self._theta.reshape(-1, len(i))[:, n:]
        interval = np.quantile(x, [tail, 1 - tail], axis=0).reshape(2, -1)
        return edge_table(self.names, i[n:], j[n:], x.mean(axis=0), x.std(axis=0), *interval)

    def model(self, chain: int, draw: int) -> BoltzmannMachine | RBM:
        """Return one draw as a model.

        Examples
        --------
        >>> import fastgibbs as fg
        >>> fg.posterior([[0, 0], [1, 1]], 200, seed=0).model(0, -1)
        BoltzmannMachine(n_visible=2, n_hidden=0, dense)
        """
        theta = self._theta[chain, draw]
        if not self._n_hidden:
            return self._layout.model(theta)
        biases = np.split(theta[: self._layout.n_units], [len(self.names)])
        return RBM(self._weights_of(theta), *biases)

    def log_predictive(
        self,
        data: ArrayLike,
        *,
        n_draws: int | None = None,
        seed: Seed = None,
        threads: int | None = None,
    ) -> np.ndarray:
        """Return the log of each new row's probability, averaged over the posterior.

        Parameters
        ----------
        data : array_like or data frame, shape (n_rows, n_visible)
            As for `posterior`. Missing cells are summed out.
        n_draws : int, optional
            The most draws to average over, evenly spaced. By default 1,000 up to 25 units, whose Z
            is summed; and 100 beyond, where each needs `ais`.
        seed, threads
            Those of `ais`.

        Returns
        -------
        ndarray, shape (n_rows,)

        Examples
        --------
        >>> import numpy as np, fastgibbs as fg
        >>> draws = fg.posterior([[0, 0], [1, 1]] * 20, 200, seed=0)
        >>> print(np.exp(draws.log_predictive([[0, np.nan], [1, np.nan]])).sum().round(9))
        1.0
        """
        table, n = read_new_rows(data, self.names), len(self.names)
        seed, threads = resolve_seed(seed), check_threads(threads)
        if n_draws is None:
            n_draws = 1000 if predictive.z_is_affordable(n, self._n_hidden) else 100
        n_all = self._theta[..., 0].size
        n_draws, total = (
            min(check_count(n_draws, "n_draws"), n_all),
            np.full(len(table.on), -np.inf),
        )
        for k in np.arange(n_draws) * n_all // n_draws:
            index = divmod(k, self._theta.shape[1])
            theta, own_seed = self._theta[index], derive_seed(seed, str(k))
            logs = predictive.log_weights(self._layout, theta, table)
            logs -= predictive.log_z(self._layout, theta, n, self.model(*index), own_seed, threads)
            total = np.logaddexp(total, logs)
        return total - np.log(n_draws)

    def to_arviz(self) -> Any:
        """Return the draws as the posterior group of ArviZ, which must be installed.

        Examples
        --------
        >>> import fastgibbs as fg
        >>> fg.posterior([[0, 0], [1, 1]], 200, seed=0).to_arviz().posterior["weights"].shape
        (4, 200, 2, 2)
        """
        variables = {"weights": self.weights, "bias": self.visible_bias}
        dims = {"weights": ["unit", "hidden" if self._n_hidden else "other"], "bias": ["unit"]}
        if self._n_hidden:
            variables["hidden_bias"], dims["hidden_bias"] = self.hidden_bias, ["hidden"]
        result = to_arviz(variables, dims)
        for axis in {"unit", "other"} & set(dims["weights"]):
            result.posterior.coords[axis] = self.names
        return result
