import numba
import numpy as np
import pytest
from scipy import stats

from fastgibbs._kernels.base.rng import draw, load_stream, make_key, seed_stream
from fastgibbs._kernels.base.vectors import pointer, store

TOP = 2**64 - 1
PI = [0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D0, 0x082EFA98EC4E6C89]


@numba.njit
def seeded(key, who, when, where, n):
    state, out = np.empty(32, np.uint64), np.empty((n, 8), np.uint64)
    seed_stream(pointer(state, 0), key, who, when, where)
    stream = load_stream(pointer(state, 0))
    for k in range(n):
        bits, stream = draw(stream)
        store(out, (k, 0), bits)
    return state.reshape(4, 8), out


def threefry(counter, key):
    turns = (14, 16), (52, 57), (23, 40), (5, 37), (25, 33), (46, 12), (58, 22), (32, 32)
    key = [*key, key[0] ^ key[1] ^ key[2] ^ key[3] ^ 0x1BD11BDAA9FC1A22]
    x = [(c + k) & TOP for c, k in zip(counter, key, strict=False)]
    for r in range(13):
        for a, b, n in zip((0, 2), (3, 1) if r % 2 else (1, 3), turns[r % 8], strict=True):
            x[a] = (x[a] + x[b]) & TOP
            x[b] = ((x[b] << n | x[b] >> 64 - n) & TOP) ^ x[a]
        if r % 4 == 3:
            s = r // 4 + 1
            x = [(x[i] + key[(s + i) % 5] + s * (i == 3)) & TOP for i in range(4)]
    return x


@pytest.mark.parametrize(
    ("word", "answer"),
    [
        (0, [0x4071FABEE1DC8E05, 0x02ED3113695C9C62, 0x397311B5B89F9D49, 0xE21292C3258024BC]),
        (TOP, [0x7EAED935479722B5, 0x90994358C429F31C, 0x496381083E07A75B, 0x627ED0D746821121]),
    ],
)
def test_the_slow_threefry_gives_the_known_answers_of_random123(word, answer):
    assert threefry([word] * 4, [word] * 4) == answer


def test_each_lane_is_numpys_sfc64_seeded_by_threefry():
    state, words = seeded(np.array(PI, np.uint64), 5, 2**40, 7, 100)
    for lane in range(8):
        # The kernel exchanges words 1 and 3 in each round, and there are 13 rounds.
        assert state[[0, 3, 2, 1], lane].tolist() == threefry([lane, 5, 2**40, 7], PI)
        reference = np.random.SFC64()
        reference.state = reference.state | {"state": {"state": state[:, lane].copy()}}
        np.testing.assert_array_equal(words[:, lane], reference.random_raw(100))


def test_neighbouring_seeds_and_names_share_nothing():
    names = [(s, a, b, c) for s in range(3) for a in range(4) for b in range(4) for c in range(2)]
    words = np.stack([seeded(make_key(s).words, a, b, c, 64)[1].ravel() for s, a, b, c in names])
    assert len(np.unique(words)) == words.size
    first, second = np.triu_indices(len(names), 1)
    agreeing = np.bitwise_count(words[first] ^ words[second]).sum(axis=1)
    n_bits = 64 * words.shape[1]
    limit = stats.norm.isf(1e-6 / 2 / len(first)) * np.sqrt(n_bits / 4)  # false alarms: 1e-6
    assert np.abs(agreeing - n_bits / 2).max() < limit
