"""The samplers, as immutable settings."""

from fastgibbs._samplers.base import Sampler, describe, rebuild
from fastgibbs._samplers.scans import (
    BlockGibbs,
    RandomScan,
    SystematicScan,
    colour_classes,
    resolve_sampler,
)

__all__ = [
    "BlockGibbs",
    "RandomScan",
    "Sampler",
    "SystematicScan",
    "colour_classes",
    "describe",
    "rebuild",
    "resolve_sampler",
]
