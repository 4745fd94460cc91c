"""The public contracts, for samplers of your own."""

from fastgibbs._chains.samplers.user import UserSampler as Sampler

__all__ = ["Sampler"]
