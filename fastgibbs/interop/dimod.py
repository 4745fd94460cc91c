"""A dimod sampler on our kernels, and conversions between dimod's models and ours.

dimod's energy is ``+h's + sum J s s + offset``, so every bias changes sign on the way.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastgibbs._chains import Chains
from fastgibbs._checks import Seed, check_beta, check_count, derive_seed, resolve_seed
from fastgibbs._extras import require
from fastgibbs._models import BoltzmannMachine, Ising, Model, check_model, parameters
from fastgibbs._samplers import Sampler
from fastgibbs._sampling import anneal
from fastgibbs._sampling.schedule import check_betas

if TYPE_CHECKING:
    import dimod
else:
    dimod = require("dimod", "dimod")

__all__ = ["GibbsSampler", "from_bqm", "to_bqm"]

_N_SWEEPS = 1000


def from_bqm(
    bqm: dimod.BinaryQuadraticModel, labels: Iterable[Hashable] | None = None
) -> Ising | BoltzmannMachine:
    """Return the sparse model that gives every state the same energy as a dimod model.

    Parameters
    ----------
    bqm : dimod.BinaryQuadraticModel
    labels : iterable of hashables, optional
        The variables in the order of the units, by default ``bqm.variables``.

    Returns
    -------
    Ising or BoltzmannMachine
        The first for SPIN and the second for BINARY.

    Examples
    --------
    >>> import dimod
    >>> from fastgibbs.interop.dimod import from_bqm
    >>> bqm = dimod.BQM({"b": 1}, {("a", "b"): 2}, 0.5, "SPIN")
    >>> float(from_bqm(bqm, ["a", "b"]).energy([-1, 1]))
    -0.5
    """
    n = _check_bqm(bqm).num_variables
    order = list(bqm.variables if labels is None else labels)
    if len(order) != n or set(order) != set(bqm.variables):
        raise ValueError(f"labels must list each of the model's {n} variables once")
    linear, (rows, columns, biases), offset = bqm.to_numpy_vectors(order)[:3]
    ends = np.concatenate([rows, columns]), np.concatenate([columns, rows])
    matrix = sparse.csr_array((-np.tile(biases, 2).astype(np.float64), ends), shape=(n, n))
    kind = Ising if bqm.vartype is dimod.SPIN else BoltzmannMachine
    return kind(matrix, -linear.astype(np.float64), offset=float(offset))


def to_bqm(model: Model, labels: Iterable[Hashable] | None = None) -> dimod.BinaryQuadraticModel:
    """Return the dimod model that gives every state the same energy.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
    labels : iterable of hashables, optional
        A name for each unit, by default its number.

    Returns
    -------
    dimod.BinaryQuadraticModel
        SPIN for an `Ising` model, and BINARY for the others.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> from fastgibbs.interop.dimod import to_bqm
    >>> float(to_bqm(fg.RBM([[2.0]]), ["v", "h"]).energy({"v": 1, "h": 1}))
    -2.0
    """
    spins = isinstance(check_model(model), Ising)
    pairwise = model.to_ising() if spins else model.to_boltzmann()
    names = list(range(model.n_units) if labels is None else labels)
    if not len(names) == len(set(names)) == model.n_units:
        raise ValueError(
            f"labels must give each of the {model.n_units} units a name of its own, "
            f"got {len(names)} of which {len(set(names))} differ"
        )
    matrix, vector, *_ = parameters(pairwise).values()
    upper = sparse.triu(sparse.coo_array(matrix), 1, format="coo")
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        -vector,
        (upper.row, upper.col, -upper.data),
        pairwise.offset,
        dimod.SPIN if spins else dimod.BINARY,
        variable_order=names,
    )


class GibbsSampler(dimod.Sampler, dimod.Initialized):
    """A `dimod.Sampler` that anneals, or with `beta` draws from the Boltzmann distribution.

    Examples
    --------
    >>> from fastgibbs.interop.dimod import GibbsSampler
    >>> best = GibbsSampler().sample_ising({"a": 1}, {("a", "b"): 1}, num_reads=8, seed=0).first
    >>> int(best.sample["a"]), int(best.sample["b"]), float(best.energy)
    (-1, 1, -2.0)
    """

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The keywords of `sample`."""
        return {name: [] for name in GibbsSampler.sample.__kwdefaults__ or ()}

    @property
    def properties(self) -> dict[str, Any]:
        """Nothing: the sampler has no hardware to describe."""
        return {}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        *,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        beta: float | None = None,
        beta_range: tuple[float, float] | None = None,
        beta_schedule: ArrayLike | None = None,
        initial_states: Any = None,
        sampler: Sampler | None = None,
        seed: Seed = None,
        threads: int | None = None,
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Return one state from each of `num_reads` independent chains.

        At one temperature that is the chain's last state. When annealing it is the chain's best.
        Give at most one of `beta`, `beta_range` and `beta_schedule`; with none, the annealing
        schedule follows from the sizes of the biases.

        Parameters
        ----------
        bqm : dimod.BinaryQuadraticModel
            SPIN or BINARY, with any labels.
        num_reads : int, optional
            By default the number of `initial_states`, or 1.
        num_sweeps : int, optional
            The sweeps of each chain: by default one for each of `beta_schedule`, or 1000.
        beta : float, optional
            Sample at this inverse temperature.
        beta_range : (float, float), optional
            Anneal geometrically from the first to the second.
        beta_schedule : array_like, optional
            Anneal through these, interpolated linearly to `num_sweeps`. A range or a schedule
            that is constant means the same as `beta`.
        initial_states : samples-like, optional
            Where the first chains start. The others start at random.
        sampler : sampler, optional
            At one temperature, what moves the chains, such as `fastgibbs.Tempering`.
        seed : int, SeedSequence or Generator, optional
        threads : int, optional
            A limit on threads. It has no bearing on the result.
        **unknown
            Ignored with a warning, as dimod asks.

        Returns
        -------
        dimod.SampleSet
            With ``info["seed"]``, which repeats the run.
        """
        self.remove_unknown_kwargs(**unknown)
        seed = resolve_seed(seed)
        if num_reads is not None:
            num_reads = check_count(num_reads, "num_reads")
        betas, num_sweeps = _schedule(beta, beta_range, beta_schedule, num_sweeps)
        constant = betas[0] if betas is not None and betas.min() == betas.max() else None
        if sampler is not None and constant is None:
            raise ValueError("sampler is for sampling at one temperature, so pass beta too")
        labels, init, n_chains = list(_check_bqm(bqm).variables), None, num_reads or 1
        if initial_states is not None:
            init = self._initial_states(bqm, initial_states, num_reads, seed)
            n_chains = len(init)

        options: dict[str, Any] = {"init": init, "seed": seed, "threads": threads}
        if not labels:
            states = np.empty((n_chains, 0), np.int8)
        elif constant is not None:
            chains = Chains(from_bqm(bqm), n_chains, sampler=sampler, beta=constant, **options)
            chains.advance(num_sweeps)
            states = chains.states
        else:
            options |= {"n_chains": n_chains, "n_sweeps": num_sweeps, "betas": betas}
            states = anneal(from_bqm(bqm), progress=False, **options).states
        return dimod.SampleSet.from_samples_bqm((states, labels), bqm, info={"seed": seed})

    def _initial_states(
        self, bqm: dimod.BinaryQuadraticModel, states: Any, num_reads: int | None, seed: int
    ) -> np.ndarray:
        """Return a row for each read, with the columns in the order of `bqm.variables`."""
        if isinstance(states, list | tuple) and all(isinstance(row, Mapping) for row in states):
            # dimod mixes up the values of mappings that list their keys in different orders.
            states = [{v: row[v] for v in bqm.variables if v in row} | dict(row) for row in states]
        own_seed = derive_seed(seed, "reads") % 2**31
        given = self.parse_initial_states(bqm, states, "random", num_reads, own_seed).initial_states
        return given.record.sample[:, [given.variables.index(label) for label in bqm.variables]]


def _check_bqm(bqm: Any) -> dimod.BinaryQuadraticModel:
    if not isinstance(bqm, dimod.BinaryQuadraticModel):
        raise TypeError(
            f"bqm must be a dimod.BinaryQuadraticModel, got {type(bqm).__name__}; "
            "build one with dimod.BQM.from_ising or dimod.BQM.from_qubo"
        )
    return bqm


def _schedule(
    beta: Any, beta_range: Any, beta_schedule: Any, num_sweeps: int | None
) -> tuple[np.ndarray | None, int]:
    """Return the betas that the keywords stand for, None for the default, and the sweeps."""
    if sum(given is not None for given in (beta, beta_range, beta_schedule)) > 1:
        raise ValueError("give only one of beta, beta_range and beta_schedule")
    betas, default = None, _N_SWEEPS
    if beta is not None:
        betas = np.array([check_beta(beta)])
    elif beta_schedule is not None:
        betas = check_betas(beta_schedule)
        default = len(betas) if len(betas) > 1 else _N_SWEEPS
    elif beta_range is not None:
        ends = check_betas(beta_range)
        if len(ends) != 2 or not ends.all():
            raise ValueError(f"beta_range must be two positive numbers, got {beta_range!r}")
        betas = ends[0] * (ends[1] / ends[0]) ** np.linspace(0, 1, _N_SWEEPS)
    return betas, default if num_sweeps is None else check_count(num_sweeps, "num_sweeps")
