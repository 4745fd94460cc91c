"""Annealed importance sampling (AIS), which estimates log Z."""

from fastgibbs._inference.ais.estimate import LogPartition, ais
from fastgibbs._inference.ais.planning import weighted_draws
