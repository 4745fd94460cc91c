"""Dense products and scaled steps, against their formulas in float64."""

import numpy as np
import pytest

import fastgibbs as fg
from fastgibbs._chains.engines.row_groups import Components
from fastgibbs._kernels.base.bits import to_words
from fastgibbs._kernels.rbm.products import matmul
from fastgibbs._learning.minibatch.learners import RBMLearner
from fastgibbs._learning.minibatch.learners.scaled_steps import ScaledSteps


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 0, 2), (63, 65, 17), (200, 3000, 129)])
def test_a_product_is_right_and_the_same_on_any_threads(shape):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=shape[1::-1]).T, rng.normal(size=shape[1:])
    np.testing.assert_allclose(matmul(left, right), left @ right, atol=1e-3)
    np.testing.assert_array_equal(matmul(left, right, 2), matmul(left, right, 1))


@pytest.mark.parametrize("max_length", [1e9, 0.05])
@pytest.mark.parametrize(
    ("shape", "n_stiff"), [((70, 66), (5, 19)), ((3, 1), (2, 0)), ((129, 20), (0, 3))]
)
def test_a_scaled_step_follows_its_formula(shape, n_stiff, max_length):
    rng = np.random.default_rng(0)
    w, b, c = rng.normal(0, 0.2, shape), rng.normal(size=shape[0]), rng.normal(size=shape[1])
    live, m = RBMLearner(fg.RBM(w, b, c), None), rng.random(shape[0])
    live.center(m)
    stiff = [
        Components(np.linalg.qr(rng.normal(size=(n, k)))[0], np.linspace(9, 1.5, k))
        for n, k in zip(shape, n_stiff, strict=True)
    ]
    left, right = (np.eye(len(u)) - u * (1 - 1 / variances) @ u.T for u, variances in stiff)
    steps = ScaledSteps(live)
    steps.set_stiff(*stiff)
    for _ in range(3):
        for share, chance in (1, 0.3), (-1, 0.6):
            live.add(to_words(rng.random((9, shape[0])) < chance), share / 9)
        live.ascend(0.5, 0.05, 0.01)
        dw, db, dc = (new - old for new, old in zip(live.parameters(), (w, b, c), strict=True))
        steps.rescale(max_length)

        offset, scaled = live.offsets[1][: shape[1]], left @ dw @ right
        factor = min(1, max_length / np.sqrt(np.sum(dw * scaled)))
        b = b + factor * (left @ (db + dw @ offset) - scaled @ offset)
        c = c + factor * (right @ (dc + m @ dw) - m @ scaled)
        w = w + factor * scaled
        for ours, twin in zip(live.parameters(), (w, b, c), strict=True):
            np.testing.assert_allclose(ours, twin, atol=1e-4)
