"""UAI's ObjectDetection_11, of 60 units with 11 states, against its published answers."""

import numpy as np
import pytest
from scipy import stats

import fastgibbs as fg
from tests.inference.likelihood.test_evaluation import Z


@pytest.fixture(scope="module")
def published(data_dir):
    """Return the model, its log Z and its flat marginals."""
    path = data_dir / "uai" / "ObjectDetection_11.uai"
    log_10, marginals = (path.with_suffix(f".uai.{end}").read_text() for end in ("PR", "MAR"))
    marginals = np.array(marginals.split()[2:], float).reshape(60, -1)[:, 1:]
    return fg.read_model(path), np.log(10) * float(log_10.split()[1]), marginals.ravel()


def test_elimination_has_both_to_the_last_digit(published):
    model, log_z, marginals = published
    assert fg.exact.log_partition(model) == pytest.approx(log_z, abs=np.log(10) * 5e-5)
    np.testing.assert_allclose(fg.exact.marginals(model), marginals, atol=1e-6)


def test_chains_have_the_marginals(published):
    model, _, marginals = published
    chains = fg.Chains(model, 2048, seed=0)
    chains.advance(400)
    counts = (chains.states[..., None] == np.arange(11)).sum(axis=0).ravel()
    low, high = stats.binom.interval(1 - 1e-5 / len(counts), 2048, marginals)
    assert ((low <= counts) & (counts <= high)).all()
    assert not counts[np.isinf(model.field)].any()


def test_ais_has_the_log_z(published):
    model, log_z, _ = published
    result = fg.ais(model, n_steps=2000, seed=0)
    assert abs(result.value - log_z) < Z * result.stderr < 0.2
    assert result.converged


def test_beliefs_and_mean_field_come_near(published):
    model, log_z, marginals = published
    beliefs, bound = fg.belief_propagation(model), fg.mean_field(model)
    assert abs(beliefs.log_z - log_z) < 0.5 < log_z - bound.log_z < 2.5
    assert abs(beliefs.marginals - marginals).max() < 0.05
    assert abs(bound.marginals - marginals).max() < 0.1
