"""Draws from the posterior over a model's parameters."""

from fastgibbs._learning.posterior.draws import Posterior
from fastgibbs._learning.posterior.posterior import posterior
