"""Have the chains mixed, and which modes did they miss?"""

from fastgibbs._diagnostics.mixing import MixingWarning

__all__ = ["MixingWarning"]
