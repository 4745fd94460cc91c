"""Marginals, log Z and likelihoods: mean field, belief propagation, `ais` and `likelihood`."""

from fastgibbs._inference.belief_propagation import Beliefs, belief_propagation
from fastgibbs._inference.mean_field import mean_field
