"""Judging a model: its partition function, and the likelihood that it gives to data."""

from fastgibbs._evaluation.importance import LogPartition, ais
from fastgibbs._evaluation.likelihood import log_likelihood
