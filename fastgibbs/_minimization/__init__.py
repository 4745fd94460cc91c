"""The search for a model's lowest energy, with or without linear constraints."""

from fastgibbs._minimization.minimize import Minimum, minimize

__all__ = ["Minimum", "minimize"]
