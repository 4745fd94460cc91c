"""The command line: a thin layer over the API, with one module for each job."""

from fastgibbs._cli.app import main

__all__ = ["main"]
