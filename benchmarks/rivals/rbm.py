"""Block Gibbs, CD and PCD on float32 arrays, over any of the libraries in `algebra`."""

import numpy as np

import fastgibbs as fg
from benchmarks.rivals.algebra import NumPy
from benchmarks.workloads import LEARNING_RATE, Training


def single_precision(model: fg.RBM, beta: float) -> list[np.ndarray]:
    """Return the weights, visible bias and hidden bias, times `beta`."""
    parameters = model.weights, model.visible_bias, model.hidden_bias
    return [np.ascontiguousarray(beta * values, np.float32) for values in parameters]


class BlockGibbs:
    """Chains whose `states` are the visible units."""

    def __init__(
        self, library: type[NumPy], model: fg.RBM, init: np.ndarray, beta: float, seed: int
    ) -> None:
        self._library = library(seed, threads=1)
        weights, visible_bias, hidden_bias = single_precision(model, beta)
        self.states = v = init[:, : model.n_visible].astype(np.float32)
        h = np.empty((len(v), model.n_hidden), np.float32)
        self._halves = [
            (v, weights, hidden_bias, np.empty_like(h), h),
            (h, self._library.transposed(weights, often=True), visible_bias, np.empty_like(v), v),
        ]

    def advance(self, n_sweeps: int) -> None:
        with np.errstate(over="ignore"):
            for _ in range(n_sweeps):
                for given, weights, bias, probabilities, drawn in self._halves:
                    self._library.activate(given, weights, bias, probabilities)
                    self._library.draw(probabilities, drawn)


class Trainer:
    """Plain gradient steps. The two phases are stacked, so that one product updates the weights."""

    def __init__(self, library: NumPy, workload: Training, start: list[np.ndarray]) -> None:
        self._library, self._workload = library, workload
        self.parameters = start
        n, (n_visible, n_hidden) = workload.batch_size, start[0].shape
        self._v = np.zeros((2 * n, n_visible), np.float32)
        self._s = np.zeros((2 * n, n_hidden), np.float32)
        self._v_probabilities = np.zeros((n, n_visible), np.float32)
        self._h = np.zeros((n, n_hidden), np.float32)
        self._rates = np.repeat(np.float32([LEARNING_RATE, -LEARNING_RATE]) / n, n)
        self.batch = self._v[:n]  # the caller fills this before each step

    def step(self) -> None:
        library, k, n = self._library, self._workload.k, len(self.batch)
        weights, visible_bias, hidden_bias = self.parameters
        v, s, h = self._v, self._s, self._h
        if not self._workload.persistent:
            library.activate(v[:n], weights, hidden_bias, s[:n])
            library.draw(s[:n], h)
        transposed = library.transposed(weights, often=k > 1)
        for sweep in range(1, k + 1):
            library.activate(h, transposed, visible_bias, self._v_probabilities)
            library.draw(self._v_probabilities, v[n:])
            first = 0 if self._workload.persistent and sweep == k else n  # both phases at once
            library.activate(v[first:], weights, hidden_bias, s[first:])
            if self._workload.persistent or sweep < k:
                library.draw(s[n:], h)
        s *= self._rates[:, None]
        library.add_product(weights, v, s)
        hidden_bias += s.sum(axis=0)
        visible_bias += np.einsum("r,ri->i", self._rates, v)


def fit(
    library: type[NumPy], workload: Training, rows: np.ndarray, threads: int
) -> list[np.ndarray]:
    """Fit float32 rows, which make a whole number of batches, in shuffled order."""
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((rows.shape[1], workload.n_hidden), np.float32)
    weights *= 0.01
    means = rows[:1000].mean(axis=0).clip(1e-3, 1 - 1e-3)
    start = [weights, np.log(means / (1 - means)), np.zeros(workload.n_hidden, np.float32)]
    trainer = Trainer(library(0, threads), workload, start)
    with np.errstate(over="ignore"):
        for _ in range(workload.epochs):
            for chosen in rng.permutation(len(rows)).reshape(-1, workload.batch_size):
                rows.take(chosen, axis=0, out=trainer.batch, mode="clip")  # "raise" would buffer
                trainer.step()
    return trainer.parameters
