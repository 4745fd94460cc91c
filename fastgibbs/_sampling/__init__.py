"""The drivers that sample and anneal."""

from fastgibbs._sampling.sample import sample

__all__ = ["sample"]
