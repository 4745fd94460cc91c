"""Pairwise models as statistics: fits with errors, and posteriors over parameters.

Everything inside works on the 0/1 model of a table of bits. `table` turns a user's values into
those bits, and `layout` says which products of bits have a parameter. Log-likelihoods are sums
over the rows, not means, so that their curvature is in units of standard errors.
"""

from fastgibbs._learning.networks.fit import fit_network
from fastgibbs._learning.networks.network import Edge, Network

__all__ = ["Edge", "Network", "Posterior", "fit_network", "posterior"]
