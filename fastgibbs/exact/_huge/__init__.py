"""Exact rewritings of a model whose huge terms, such as a bias of -1e20, would swallow the rest."""

from fastgibbs.exact._huge.shrink import Shrunk, shrink

__all__ = ["Shrunk", "shrink"]
