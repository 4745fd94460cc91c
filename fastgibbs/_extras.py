"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType

# What to ask pip for. Naming the package itself works however fastgibbs was installed.
_PACKAGES = {
    "arviz": "arviz",
    "dimod": "dimod",
    "plot": "matplotlib",
    "sklearn": "scikit-learn",
}


def require(module_name: str, extra: str) -> ModuleType:
    """Import a module that one of our extras provides, or say how to install it."""
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        package = module_name.partition(".")[0]
        if (error.name or package).partition(".")[0] != package:
            raise  # The package is there, and one of its own dependencies is not.
        raise ModuleNotFoundError(
            f"this needs {package}, from the '{extra}' extra of fastgibbs; "
            f"install it with: python -m pip install {_PACKAGES[extra]}",
            name=package,
        ) from None
