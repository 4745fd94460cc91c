"""Compiled single-spin samplers at a fixed temperature, for `Ising` models without a field.

dwave-samplers and OpenJij minimize ``+sum J s s``, so they get our couplings negated.
"""

import math

import numpy as np
from scipy import sparse

import fastgibbs as fg


def is_plain_torus(model: fg.Ising) -> bool:
    """Tell whether the model is a square torus with J = 1."""
    side = math.isqrt(model.n_units)
    return (
        side**2 == model.n_units
        and sparse.issparse(model.couplings)
        and (model.couplings != fg.Ising.lattice((side, side)).couplings).nnz == 0
    )


def _edges(model: fg.Ising) -> sparse.coo_array:
    if model.field.any():
        raise ValueError("the peers are set up for models without a field")
    return sparse.triu(sparse.coo_array(-model.couplings), 1, format="coo")


class DWave:
    """The annealer of dwave-samplers with one beta: Gibbs updates at random sites, or in turn."""

    def __init__(
        self, model: fg.Ising, init: np.ndarray, beta: float, seed: int, *, at_random: bool
    ) -> None:
        import dimod
        from dwave.samplers import SimulatedAnnealingSampler

        edges = _edges(model)
        self._bqm = dimod.BinaryQuadraticModel.from_numpy_vectors(
            np.zeros(model.n_units), (edges.row, edges.col, edges.data), 0.0, dimod.SPIN
        )
        self._sampler = SimulatedAnnealingSampler()
        self._rng = np.random.default_rng(seed)
        self._beta, self._at_random = beta, at_random
        self.states = init.copy()

    def keywords(self, n_sweeps: int) -> dict[str, object]:
        """Return the keywords of a call. A test checks them, since unknown ones are ignored."""
        return {
            "beta_schedule_type": "custom",
            "beta_schedule": [self._beta],
            "num_sweeps_per_beta": n_sweeps,
            "proposal_acceptance_criteria": "Gibbs",
            "randomize_order": self._at_random,
            "initial_states": self.states,
            "seed": int(self._rng.integers(2**31)),
        }

    def advance(self, n_sweeps: int) -> None:
        self.states = self._sampler.sample(self._bqm, **self.keywords(n_sweeps)).record.sample


class OpenJij:
    """Metropolis updates of the sites in turn, by the C++ core that `openjij.SASampler` calls."""

    def __init__(self, model: fg.Ising, init: np.ndarray, beta: float, seed: int) -> None:
        from openjij import cxxjij

        # A last spin that stays up carries the fields; the matrix is upper triangular.
        upper = sparse.block_diag([_edges(model), [[1.0]]], format="csr")
        if sparse.issparse(model.couplings):
            graph = cxxjij.graph.CSRSparse(sparse.csr_matrix(upper))
        else:
            graph = cxxjij.graph.Dense(model.n_units)
            graph.set_interaction_matrix((upper + sparse.triu(upper, 1).T).toarray())
        self._system = cxxjij.system.make_classical_ising(init[0].tolist(), graph)
        self._run = cxxjij.algorithm.Algorithm_SingleSpinFlip_run
        self._rng, self._beta = np.random.default_rng(seed), beta
        self.states = init.copy()

    def advance(self, n_sweeps: int) -> None:
        for state in self.states:
            self._system.reset_spins(state.tolist())
            self._run(self._system, int(self._rng.integers(2**32)), [(self._beta, n_sweeps)])
            state[:] = self._system.spin[:-1]


class McIsing:
    """Metropolis updates of the sites of a square torus in turn, by the Rust core of mcising."""

    def __init__(self, model: fg.Ising, init: np.ndarray, beta: float, seed: int) -> None:
        from mcising import IsingSimulation

        side, self._temperature = math.isqrt(model.n_units), 1 / beta
        seeds = np.random.default_rng(seed).integers(2**63, size=len(init)).tolist()
        self._lattices = [IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, own) for own in seeds]
        for lattice, state in zip(self._lattices, init, strict=True):
            lattice.set_spins(state.reshape(side, side))

    def advance(self, n_sweeps: int) -> None:
        for lattice in self._lattices:
            lattice.sweep(n_sweeps, temperature=self._temperature)

    @property
    def states(self) -> np.ndarray:
        return np.array([lattice.get_spins().ravel() for lattice in self._lattices])
