"""Users' functions get states in a type that does not wrap."""

import tracemalloc

import numpy as np
import pytest

import fastgibbs as fg

pytestmark = pytest.mark.filterwarnings("ignore::fastgibbs.MixingWarning")


def bonds(s):
    return np.einsum("ni,ni->n", s, np.roll(s, 1, 1)) / 256


def test_sums_over_many_spins_do_not_wrap():
    model = fg.Ising.lattice((16, 16))
    options = {"beta": 0.6, "init": np.ones(256), "burn_in": 20, "seed": 0}
    trace = fg.sample(model, 50, observables={"bonds": bonds}, **options)
    expected = bonds(trace.states.reshape(-1, 256).astype(float)).mean()
    assert expected == pytest.approx(0.954, abs=0.01)
    for given in "bonds", bonds:
        assert trace.expectation(given).value == pytest.approx(expected)
    assert trace.derived(lambda b: b, b=bonds).value == pytest.approx(expected)


def test_codes_serve_as_indices_and_in_products():
    trace = fg.sample(fg.Potts.lattice((2, 3), 20), 20, burn_in=0, beta=0.1, seed=0)
    first, second = trace.states.astype(int).T[:2]
    pair = trace.expectation(lambda s: np.arange(400)[20 * s[:, 0] + s[:, 1]])
    assert pair.value == pytest.approx(np.mean(20 * first + second))


def test_the_wide_states_take_bounded_memory():
    trace = fg.sample(fg.Ising.lattice((64, 64)), 100, burn_in=0, beta=0.1, seed=0)
    trace.window(-4).expectation(lambda s: s[:, 0])  # imports
    tracemalloc.start()
    try:
        trace.expectation(lambda s: s[:, 0])
        assert tracemalloc.get_traced_memory()[1] < 64 * 100 * 4096  # all draws, as int8
    finally:
        tracemalloc.stop()
