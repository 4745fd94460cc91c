import pytest

from fastgibbs._minimization import search


@pytest.fixture
def no_enumeration(monkeypatch):
    """Leave small problems to the heuristics, so that enumeration can judge them."""
    monkeypatch.setattr(search, "_MOST_TO_ENUMERATE", 0)
