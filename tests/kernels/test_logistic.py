import numba
import numpy as np
from scipy import special

from fastgibbs._kernels.base import logistic
from fastgibbs._kernels.base.vectors import load, store


def evaluate(function, values):
    @numba.njit
    def run(values, out):
        for k in range(0, len(values), 16):
            store(out, k, function(load(values, k, 16)))

    out = np.empty(len(values), np.float32)
    run(values, out)
    return out.astype(np.float64)


def test_noise_is_the_logit_of_the_word_in_the_middle_and_in_both_tails():
    rng = np.random.default_rng(0)
    low = np.concatenate([np.arange(1024), 2 ** rng.uniform(0, 31, 2**17)]).astype(np.uint32)
    words = np.concatenate([low, ~low, np.arange(2**31 - 512, 2**31 + 512).astype(np.uint32)])
    r = (words | 1) / 2**32
    noise = evaluate(logistic.logistic_noise, words)
    np.testing.assert_allclose(noise, np.log((1 - r) / r), rtol=2e-7, atol=3e-7)
    np.testing.assert_array_equal(noise[: len(low)], -noise[len(low) : 2 * len(low)])


def test_sigmoid_and_softplus_match_float64_at_any_size():
    sizes = np.geomspace(1e-30, 1e30, 4096)
    x = np.concatenate([np.linspace(-40, 40, 2**16), sizes, -sizes]).astype(np.float32)
    wide = x.astype(np.float64)
    for fast, exact in (
        (logistic.sigmoid, special.expit(wide)),
        (logistic.softplus, np.logaddexp(0, wide)),
    ):
        values = evaluate(fast, x)
        np.testing.assert_allclose(values, exact, rtol=2e-7, atol=2e-7)
        np.testing.assert_allclose(values, exact, rtol=4e-6, atol=1e-18)
