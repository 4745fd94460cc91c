"""Fast, verified Gibbs sampling and training for binary energy models."""

from importlib import import_module
from typing import Any

from fastgibbs._version import __version__ as __version__

_HOMES = {
    "_models": "RBM BoltzmannMachine Ising DBN",
    "_samplers": "BlockGibbs RandomScan SystematicScan Tempering",
    "_chains": "Chains PrecisionWarning",
    "_trace": "Trace Estimate MixingWarning",
    "_sampling": "sample anneal",
    "_interrupt": "Interrupted",
    "_training": "CD PCD LongRun gradient fit fit_dbn",
    "_evaluation": "ais log_likelihood",
    "_verification": "verify",
    "_files": "save load",
    "_io": "read_data read_model",
}


def __getattr__(name: str) -> Any:
    if name in ("exact", "plot"):
        return import_module(f"fastgibbs.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"fastgibbs.{home}"), name)
    raise AttributeError(f"module 'fastgibbs' has no attribute {name!r}")
