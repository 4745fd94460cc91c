"""What memory cannot hold is refused at once, and set-up takes little beside the model."""

import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs import _checks
from fastgibbs._chains.engines.graphs import colour_classes

CAPPED = """
import resource, fastgibbs as fg
resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
small, rbm = fg.Ising.lattice(8), fg.RBM([[1.0]])
for call in (
    lambda: fg.Chains(small, 2 * 10**8),
    lambda: fg.sample(rbm, 1, n_chains=2 * 10**7),
    lambda: fg.anneal(rbm, n_chains=2 * 10**6, sampler=fg.Tempering(n_replicas=10)),
    lambda: fg.Ising.lattice((30000, 30000)),
):
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is that of Linux")
def test_a_refusal_states_the_bytes():
    lines = subprocess.check_output([sys.executable, "-c", CAPPED], text=True).splitlines()
    assert len(lines) == 4
    assert all(" bytes (" in line and "more memory than" in line for line in lines)


def assert_the_limit_is_200_mb():
    _checks.check_memory(2 * 10**8, "this", "ask for less")
    with pytest.raises(ValueError, match="200,000,001 bytes"):
        _checks.check_memory(2 * 10**8 + 1, "this", "ask for less")
    with pytest.raises(ValueError, match="store="):
        fg.sample(fg.RBM([[1.0]]), 10**6, n_chains=201)


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/", {"memory.max": 2 * 10**8}),
        ("0::/job/step", {"job/memory.max": 2 * 10**8, "job/step/memory.max": "max"}),
        ("5:cpu:/a\n4:memory:/docker/hidden\n0::/", {"memory/memory.limit_in_bytes": 2 * 10**8}),
    ],
)
def test_the_limit_of_a_control_group_counts(monkeypatch, tmp_path, own, limits):
    for name, content in (limits | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(_checks, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(_checks, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(_checks, "_CGROUPS", tmp_path)
    assert_the_limit_is_200_mb()


def test_on_macos_the_machines_memory_counts(monkeypatch):
    sizes = {"SC_PHYS_PAGES": 10**5, "SC_PAGE_SIZE": 2000}
    monkeypatch.setattr(_checks, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(_checks, "os", SimpleNamespace(sysconf=sizes.get))
    assert_the_limit_is_200_mb()


def test_a_dense_model_is_coloured_in_place():
    colour_classes(fg.Ising(1 - np.eye(3)))  # compiled first
    model = fg.Ising(1 - np.eye(1000))
    tracemalloc.start()
    n_classes, (_, peak) = len(colour_classes(model)), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert n_classes == 1000
    assert peak < model.couplings.nbytes / 10
