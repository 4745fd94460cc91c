"""Judging a model: its partition function, and the likelihood that it gives to data."""

from fastgibbs._inference.likelihood.importance import LogPartition, ais
from fastgibbs._inference.likelihood.likelihood import log_likelihood
