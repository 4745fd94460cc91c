import sys
import tomllib
from pathlib import Path

import pytest

from fastgibbs._extras import _PACKAGES, require


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "sklearn.base", raising=False)
    with pytest.raises(ImportError, match="python -m pip install scikit-learn"):
        require("sklearn.base", "sklearn")


def test_a_broken_extra_is_not_called_missing(monkeypatch, tmp_path):
    (tmp_path / "half_installed.py").write_text("import its_lost_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match="its_lost_dependency"):
        require("half_installed", "plot")


def test_the_commands_install_what_the_extras_do():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for extra, package in _PACKAGES.items():
        (requirement,) = project["optional-dependencies"][extra]
        assert requirement.partition(">")[0] == package
