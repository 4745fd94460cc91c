"""The public contracts, for samplers of your own."""

from fastgibbs._samplers.user import UserSampler as Sampler

__all__ = ["Sampler"]
