"""Inference without sampling: fixed points that approximate the marginals and log Z."""

from fastgibbs._inference.belief_propagation import Beliefs, belief_propagation
from fastgibbs._inference.mean_field import mean_field
