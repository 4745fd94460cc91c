"""Every kind of unit keeps the contract of `Coding`, judged by listing all its states."""

import itertools

import numpy as np
import pytest
from scipy.special import entr, softmax

from fastgibbs._models import Bits, Categories, Spins, pack

FORBIDDEN = np.array([False, True, False, False, False])
KINDS = {
    "bits": (Bits(3), [[0, 1]] * 3),
    "spins": (Spins(3), [[-1, 1]] * 3),
    "categories": (Categories(np.array([3, 2])), [[0, 1, 2], [0, 1]]),
    "mixed": (Categories(np.array([3, 2]), 2, FORBIDDEN), [[0, 2], [0, 1], [0, 1], [0, 1]]),
}
N_DRAWS = 4000
TOLERANCE = 0.045  # by Hoeffding's bound, a share is further off once in five million times


@pytest.fixture(params=KINDS)
def listed(request):
    coding, values = KINDS[request.param]
    states = np.array(list(itertools.product(*values)))
    return coding, states, coding.to_bits(states, "states")


def test_values_survive_packing(listed):
    coding, states, bits = listed
    np.testing.assert_array_equal(coding.from_bits(bits), states)
    np.testing.assert_array_equal(coding.unpack(pack(bits)), states)
    coding.check_packed(pack(bits), "states")


def test_a_value_out_of_range_is_named(listed):
    coding, states, _ = listed
    with pytest.raises(ValueError, match="7"):
        coding.to_bits(np.full_like(states, 7), "states")


def test_independent_units_have_the_listed_moments(listed):
    coding, _, bits = listed
    log_weights = np.random.default_rng(0).normal(size=coding.n_bits)
    probabilities = softmax(bits @ log_weights)
    on, entropy = coding.independent(log_weights)
    np.testing.assert_allclose(on, probabilities @ bits)
    assert entropy == pytest.approx(entr(probabilities).sum())
    assert coding.entropy(on) == pytest.approx(entropy)
    log_z = np.logaddexp.reduce(bits @ log_weights)
    assert coding.log_normalizer(log_weights) == pytest.approx(log_z)
    np.testing.assert_array_equal(coding.likeliest(log_weights), bits[probabilities.argmax()])
    np.testing.assert_allclose(coding.uniform, bits.mean(axis=0))
    assert coding.log_n_states == pytest.approx(np.log(len(bits)))


def test_log_weights_give_their_probabilities_back(listed):
    coding = listed[0]
    on, entropy = coding.independent(np.random.default_rng(0).normal(size=coding.n_bits))
    positive = on.clip(1e-300)
    np.testing.assert_allclose(coding.independent(coding.log_weights(positive))[0], on)
    assert coding.mean_log_probability(on, positive) == pytest.approx(-entropy)


def test_draws_have_their_probabilities(listed):
    coding, rng = listed[0], np.random.default_rng(0)
    on = coding.independent(rng.normal(size=coding.n_bits))[0]
    one_by_one = pack(np.array([coding.draw(on, rng) for _ in range(N_DRAWS)]))
    for packed, expected in (
        (one_by_one, on),
        (coding.draw_packed(on, N_DRAWS, rng), on),
        (coding.random_packed(N_DRAWS, rng), coding.uniform),
    ):
        coding.check_packed(packed, "draws")
        shares = coding.unpack_bits(packed).mean(axis=0)
        np.testing.assert_allclose(shares, expected, atol=TOLERANCE)
