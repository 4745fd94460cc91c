"""Pairwise models as statistics: fits that run to convergence, with standard errors.

`fit` is the one driver. What differs between kinds of unit is behind `problem.NetworkProblem`,
which `binary` and `potts` implement. `rows` holds the statistics of a table, `index` says which
products of bits have a parameter, and `summed` has the exact likelihood.

Everything inside works on bits that are 0 or 1. Log-likelihoods are sums over the rows, not means,
so that their curvature is in units of standard errors.
"""

from fastgibbs._learning.networks.fit import fit_network
from fastgibbs._learning.networks.network import Edge, Network

__all__ = ["Edge", "Network", "fit_network"]
