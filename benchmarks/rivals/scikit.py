"""scikit-learn's `BernoulliRBM`, in float32, which is its faster precision."""

import numpy as np

import fastgibbs as fg
from benchmarks.rivals.rbm import single_precision
from benchmarks.workloads import LEARNING_RATE, Training


class Gibbs:
    """Chains whose `states` are the visible units. `gibbs` is one block sweep."""

    def __init__(self, model: fg.RBM, init: np.ndarray, beta: float, seed: int) -> None:
        from sklearn.neural_network import BernoulliRBM

        self._rbm = rbm = BernoulliRBM(model.n_hidden, random_state=seed)
        weights, rbm.intercept_visible_, rbm.intercept_hidden_ = single_precision(model, beta)
        rbm.components_ = weights.T
        self.states = init[:, : model.n_visible] > 0

    def advance(self, n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            self.states = self._rbm.gibbs(self.states)


def fit(workload: Training, rows: np.ndarray, threads: int) -> list[np.ndarray]:
    """Fit float32 rows by PCD-1, its only method. The caller limits the BLAS threads."""
    from sklearn.neural_network import BernoulliRBM

    rbm = BernoulliRBM(
        workload.n_hidden,
        learning_rate=LEARNING_RATE,
        batch_size=workload.batch_size,
        n_iter=workload.epochs,
        random_state=0,
    ).fit(rows)
    return [rbm.components_.T, rbm.intercept_visible_, rbm.intercept_hidden_]
