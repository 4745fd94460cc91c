"""What memory cannot hold is refused at once, and set-up takes little beside the model."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs._engines.graphs import colour_classes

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


def test_a_dense_model_is_coloured_in_place():
    colour_classes(fg.Ising(1 - np.eye(3)))  # compiled first
    model = fg.Ising(1 - np.eye(1000))
    tracemalloc.start()
    n_classes, (_, peak) = len(colour_classes(model)), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert n_classes == 1000
    assert peak < model.couplings.nbytes / 10
