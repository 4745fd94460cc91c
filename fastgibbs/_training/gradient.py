"""One estimate of the likelihood's gradient, for someone else's optimizer."""

from typing import Any

from fastgibbs._chains import Chains, locked_ensemble
from fastgibbs._checks import Seed, check_threads, derive_seed, resolve_seed
from fastgibbs._models import Model, check_model, low_value, n_visible
from fastgibbs._training.dataset import Dataset
from fastgibbs._training.methods import Method, check_method
from fastgibbs._training.phases import SamplerPhases, make_learner, make_phases


def gradient(
    model: Model,
    batch: Any,
    method: Method,
    *,
    chains: Chains | None = None,
    seed: Seed = None,
    threads: int | None = None,
) -> Any:
    """Estimate the gradient of a batch's mean log-likelihood: the plain direction of ascent.

    Parameters
    ----------
    model : RBM, BoltzmannMachine or Ising
    batch : array_like or sparse matrix, shape (n_rows, n_visible)
        Rows in the model's own values. For a 0/1 model, a value between 0 and 1 is a
        probability, from which a bit is drawn.
    method : CD, PCD or LongRun
        How the model's averages are estimated.
    chains : Chains, optional
        The persistent chains, which `PCD` needs and the other methods refuse. They are given
        `model` and advanced, with their own sampler and random streams.
    seed : int, SeedSequence or Generator, optional
        For all that is random outside `chains`.
    threads : int, optional
        A limit on threads. It does not change the result.

    Returns
    -------
    gradient
        An array for each parameter, under the model's own names: `weights`, `visible_bias` and
        `hidden_bias`; `weights` and `bias`; or `couplings` and `field`. For a sparse model the
        matrix is sparse, on the same graph.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> rbm = fg.RBM([[0.1], [-0.1]])
    >>> chains = fg.Chains(rbm, 100, seed=0)
    >>> g = fg.gradient(rbm, [[1, 0], [1, 1]], fg.PCD(5), chains=chains)
    >>> rbm = fg.RBM(rbm.weights + 0.1 * g.weights, 0.1 * g.visible_bias, 0.1 * g.hidden_bias)
    >>> chains.sweeps_done
    5
    """
    model, method, threads = check_model(model), check_method(method), check_threads(threads)
    _check_chains(model, method, chains)
    rows, seed = Dataset(batch, "batch", low_value(model), n_visible(model)), resolve_seed(seed)
    words, live = rows.draw_once(derive_seed(seed, "bits")), make_learner(model, threads)
    if chains is None:
        make_phases(live, model, method, rows.n_rows, seed).add_gradient(words, 0)
        return live.take_gradient()
    if chains.model is not model:
        chains.model = model
    phases = SamplerPhases(live, model, method, chains.n_chains, seed)
    with locked_ensemble(chains) as ensemble:
        phases.ensemble = ensemble
        phases.add_gradient(words, 0)
    return live.take_gradient()


def _check_chains(model: Model, method: Method, chains: object) -> None:
    name = type(method).__name__
    if not method._persistent:
        if chains is not None:
            raise ValueError(f"{name} starts its own chains; leave chains out, or use PCD")
        return
    if chains is None:
        raise ValueError(
            f"{name} needs chains that persist between calls; "
            "make chains = Chains(model, n_chains) once, and pass them each time"
        )
    if not isinstance(chains, Chains):
        raise TypeError(f"chains must be Chains, got {type(chains).__name__}")
    if chains.beta != 1:
        raise ValueError(f"the likelihood is that of beta 1, but chains.beta is {chains.beta:g}")
    if chains.clamp is not None and chains.clamp.any():
        raise ValueError("the model's averages need free chains; set chains.clamp = None")
    if method._n_chains(chains.n_chains) != chains.n_chains:
        raise ValueError(f"{method} does not fit {chains.n_chains} chains; leave n_chains out")
    sampler = getattr(method, "sampler", None)
    if sampler is not None and chains.sampler not in (sampler, method._sampler(model)):
        raise ValueError(
            f"the chains run {chains.sampler}, not {sampler}; "
            f"give the sampler to Chains, and leave it out of {name}"
        )
