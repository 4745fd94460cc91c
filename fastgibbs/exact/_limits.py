"""Moved to `fastgibbs.exact._sums`."""

from fastgibbs.exact._sums import likelihood_cost as likelihood_cost
