"""The samplers, as immutable settings."""

from fastgibbs._samplers.base import Sampler, describe, rebuild
from fastgibbs._samplers.scans import (
    BlockGibbs,
    RandomScan,
    SystematicScan,
    colour_classes,
    resolve_sampler,
)
from fastgibbs._samplers.tempering import Tempering, replicated

__all__ = [
    "BlockGibbs",
    "RandomScan",
    "Sampler",
    "SystematicScan",
    "Tempering",
    "colour_classes",
    "describe",
    "rebuild",
    "replicated",
    "resolve_sampler",
]
