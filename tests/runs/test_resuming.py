"""A resume brings the same observables and the same user's sampler, or is refused."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fastgibbs as fg

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL = fg.Ising.lattice((3, 3), 0.3)
OPTIONS = {"n_chains": 4, "burn_in": 2, "seed": 0}

pytestmark = pytest.mark.filterwarnings("ignore:resuming .* under another version or CPU")


def squared(s):
    return s.mean(axis=1) ** 2


def size(s):
    return abs(s.mean(axis=1))


def flipper(rule):
    """Return a sampler whose name and settings do not show its rule."""

    class Flip(fg.extend.Sampler):
        def sweep(self, model, states, beta, rng):
            flipped = states.copy()
            flipped[:, rng.integers(model.n_units)] *= -1
            gain = beta * (model.energy(states) - model.energy(flipped))
            return np.where((rule(rng, len(states)) < gain)[:, None], flipped, states)

    return Flip()


def glauber(rng, n):
    return rng.logistic(size=n)


def metropolis(rng, n):
    return np.log(rng.random(n))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep_states": False, "init": np.ones(9)},  # where the two functions start out equal
        {"keep_states": False, "sampler": fg.Tempering([0.5, 1], keep_all=True)},
        {"keep_states": False, "sampler": fg.Tempering([0.5, 1], houdayer=True)},
    ],
)
def test_another_observable_under_the_same_name_is_refused(tmp_path, options):
    def run(n_draws, f, store=tmp_path):
        return fg.sample(MODEL, n_draws, observables={"m": f}, store=store, **OPTIONS | options)

    run(5, squared)
    for n_draws in 5, 9:
        with pytest.raises(ValueError, match="different run: the observable 'm' gave"):
            run(n_draws, size)
    rewritten = run(9, lambda s: s.sum(axis=1) ** 2 / 81)  # which rounds differently
    np.testing.assert_allclose(rewritten.observables["m"], run(9, squared, None).observables["m"])


def test_it_is_refused_among_many_models(tmp_path):
    models = [MODEL, fg.Ising.lattice((4, 4), 0.3)]
    options = OPTIONS | {"store": tmp_path, "keep_states": False, "sampler": flipper(glauber)}
    for n_draws in 2, 3:
        fg.sample_many(models, n_draws, observables={"m": squared}, **options)
    with pytest.raises(ValueError, match="the observable 'm'"):
        fg.sample_many(models, 4, observables={"m": size}, **options)
    options["sampler"] = flipper(metropolis)
    with pytest.raises(ValueError, match="its sampler made other moves"):
        fg.sample_many(models, 4, observables={"m": squared}, **options)


def test_noisy_and_undefined_values_resume(tmp_path):
    rng = np.random.default_rng(0)
    observables = {
        "noisy": lambda s: rng.normal(s[:, 0]),
        "gaps": lambda s: np.where(s[:, 0] > 0, np.nan, np.inf * s[:, 1]),
    }
    sampler = flipper(lambda _, n: rng.logistic(size=n))
    for n_draws in 3, 6:
        options = OPTIONS | {"observables": observables, "sampler": sampler}
        assert fg.sample(MODEL, n_draws, store=tmp_path, **options).n_draws == n_draws


@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: fg.Cycle(own, fg.BlockGibbs())])
def test_another_sampler_under_the_same_name_is_refused(tmp_path, wrap):
    def run(n_draws, rule, store=tmp_path):
        held = {"init": np.ones(9), "clamp": np.arange(9) < 2}
        return fg.sample(MODEL, n_draws, sampler=wrap(flipper(rule)), store=store, **OPTIONS | held)

    run(3, glauber)
    with pytest.raises(ValueError, match="different run: its sampler made other moves"):
        run(6, metropolis)
    assert np.array_equal(run(6, glauber).packed, run(6, glauber, None).packed)


def test_a_sampler_that_failed_at_once_may_be_mended(tmp_path):
    with pytest.raises(ZeroDivisionError):
        fg.sample(MODEL, 3, sampler=flipper(lambda *_: 1 / 0), store=tmp_path, **OPTIONS)
    assert fg.sample(MODEL, 3, sampler=flipper(glauber), store=tmp_path, **OPTIONS).n_draws == 3


def copy_of(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def test_a_stored_trial_of_the_functions_holds_in_later_releases(tmp_path):
    def run(f, rule):
        options = {"observables": {"m": f}, "sampler": flipper(rule), "keep_states": False}
        return fg.sample(MODEL, 8, store=store, **OPTIONS | options)

    store = copy_of("own-functions-1.zarr", tmp_path)
    with pytest.raises(ValueError, match="the observable 'm'"):
        run(size, glauber)
    assert run(squared, glauber).n_draws == 8


def bonds(s):
    return np.einsum("ni,ni->n", s, np.roll(s, 1, 1))


def test_a_store_of_int8_values_is_not_extended_by_wrapped_ones(tmp_path):
    """The chains of this store of an earlier release are still on their way to an ordered state."""
    observables = {"bonds": bonds, "half precision": lambda s: np.exp(s[:, 0])}
    options = {"n_chains": 1, "burn_in": 0, "seed": 0, "keep_states": False}
    options |= {"observables": observables, "store": copy_of("int8-values-1.zarr", tmp_path)}
    model = fg.Ising.lattice((16, 16), 0.6)
    options["sampler"] = fg.RandomScan()
    trace = fg.sample(model, 1, **options)
    assert trace.observables["bonds"].dtype == np.int8
    with pytest.raises(ValueError, match="'bonds' as int8, which has no room for"):
        fg.sample(model, 100, **options)
    observables["bonds"] = lambda s: bonds(s) // 2
    with pytest.raises(ValueError, match="the observable 'bonds' gave"):
        fg.sample(model, 100, **options)
